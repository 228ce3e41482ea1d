use rushlight_kernels::*;

use crate::support::*;

fn square(size: usize, stride: usize, padding: usize) -> Window {
    Window { size: [size; 2], stride: [stride; 2], dilation: [1; 2], padding: [padding; 2] }
}

fn random_window(random: &mut Random) -> Window {
    let mut pair = |choices: &[usize]| [random.pick(choices), random.pick(choices)];
    Window {
        size: pair(&[1, 1, 2, 3, 3, 5, 7]),
        stride: pair(&[1, 1, 2, 3]),
        dilation: pair(&[1, 1, 1, 2]),
        padding: pair(&[0, 0, 1, 3]),
    }
}

fn random_image(random: &mut Random, channels: usize) -> ImageShape {
    let (height, width) = (random.pick(&[0, 1, 1, 4, 7, 10]), random.pick(&[1, 2, 7, 9, 20]));
    ImageShape { batch: random.pick(&[0, 1, 1, 1, 1, 2]), height, width, channels }
}

/// The output for symmetric padding, grown by `extra` as a ceiling mode would.
fn output_shape(window: Window, input: ImageShape, channels: usize, extra: usize) -> ImageShape {
    let outputs = |axis: usize, extent: usize| {
        let room = (extent + 2 * window.padding[axis])
            .checked_sub((window.size[axis] - 1) * window.dilation[axis] + 1);
        room.map_or(0, |room| room / window.stride[axis] + 1) + extra
    };
    ImageShape {
        height: outputs(0, input.height),
        width: outputs(1, input.width),
        channels,
        ..input
    }
}

/// The number of each tap that falls inside the image, and the offset of its pixel.
fn taps(window: Window, shape: ImageShape, [image, y, x]: [usize; 3]) -> Vec<(usize, usize)> {
    let inside = |[row, column]: [usize; 2]| {
        let y = (y * window.stride[0] + row * window.dilation[0]).checked_sub(window.padding[0])?;
        let x =
            (x * window.stride[1] + column * window.dilation[1]).checked_sub(window.padding[1])?;
        let offset = ((image * shape.height + y) * shape.width + x) * shape.channels;
        (y < shape.height && x < shape.width).then_some((row * window.size[1] + column, offset))
    };
    indices(window.size).filter_map(inside).collect()
}

fn elements(shape: ImageShape) -> usize {
    shape.batch * shape.height * shape.width * shape.channels
}

/// Returns the packed bytes per weight.
fn check(random: &mut Random, spec: ConvolutionSpec, shape: ImageShape) -> f64 {
    let output = output_shape(spec.window, shape, spec.out_channels, random.pick(&[0, 0, 0, 1]));
    let (inputs, outputs) = (spec.in_channels / spec.groups, spec.out_channels / spec.groups);
    let tap_count = spec.window.size[0] * spec.window.size[1];
    let (input, mut weights) =
        (random.values(elements(shape)), random.values(spec.out_channels * inputs * tap_count));
    weights.iter_mut().for_each(|weight| *weight /= ((inputs * tap_count) as f32).sqrt());
    let epilogue =
        OwnedEpilogue::random(random, output.batch * output.height * output.width, output.channels);
    let mut expected = Vec::new();
    for (row, pixel) in indices([output.batch, output.height, output.width]).enumerate() {
        let taps = taps(spec.window, shape, pixel);
        expected.extend((0..output.channels).map(|channel| {
            let term = |&(tap, offset): &(usize, usize)| {
                dot(
                    inputs,
                    (&input, offset + channel / outputs * inputs, 1),
                    (&weights, channel * inputs * tap_count + tap, tap_count),
                )
            };
            epilogue.apply(taps.iter().map(term).sum(), row, channel)
        }));
    }
    let mut bytes = 0;
    for cpu in &cpus() {
        let packed = PackedConvolution::new(cpu, spec, &weights);
        let (mut out, mut scratch) =
            (garbage(expected.len()), garbage(convolve_scratch(cpu, &packed, shape, output)));
        let pixels = RowsMut { data: &mut out, stride: output.channels };
        convolve(cpu, &packed, &input, shape, epilogue.borrow(), pixels, output, &mut scratch);
        assert_close(&out, &expected, 1e-5, (cpu, spec, shape, output));
        bytes = packed.bytes();

        if !weights.is_empty() {
            let order = indices([tap_count, inputs, spec.out_channels]);
            let by_tap = order
                .map(|[tap, input, output]| weights[(output * inputs + input) * tap_count + tap]);
            let (by_tap, mut out) = (Vec::from_iter(by_tap), garbage(expected.len()));
            let pixels = RowsMut { data: &mut out, stride: output.channels };
            let scratch = &mut garbage(convolve_unpacked_scratch(cpu, &spec, shape, output));
            convolve_unpacked(
                cpu,
                &spec,
                &by_tap,
                &input,
                shape,
                epilogue.borrow(),
                pixels,
                output,
                scratch,
            );
            assert_close(&out, &expected, 1e-5, (cpu, spec, shape, output));
        }
    }
    bytes as f64 / weights.len() as f64
}

fn direct(
    window: Window,
    groups: usize,
    in_channels: usize,
    out_channels: usize,
) -> ConvolutionSpec {
    ConvolutionSpec {
        window,
        groups,
        in_channels,
        out_channels,
        expected_output: [8, 8],
        winograd: false,
    }
}

#[test]
fn any_window_and_groups() {
    let random = &mut Random(10);
    for _ in 0..300 {
        let groups = random.pick(&[1, 1, 1, 2, 3]);
        let (inputs, outputs) =
            (random.pick(&[0, 1, 1, 3, 4, 17]), random.pick(&[0, 1, 2, 9, 16, 35]));
        let (spec, shape) = (
            direct(random_window(random), groups, groups * inputs, groups * outputs),
            random_image(random, groups * inputs),
        );
        check(random, spec, shape);
    }
}

#[test]
fn layers_that_span_blocks() {
    let random = &mut Random(11);
    let line = Window { size: [1, 3], padding: [0, 1], ..square(1, 1, 0) };
    for (window, [batch, height, width, channels], outputs) in [
        (square(7, 2, 3), [1, 45, 50, 3], 20),
        (square(16, 16, 0), [2, 48, 32, 3], 70),
        (square(1, 1, 0), [2, 17, 19, 24], 72),
        (square(1, 1, 0), [1, 1, 1, 500], 130),
        (square(1, 2, 0), [1, 14, 14, 40], 200),
        (square(3, 2, 1), [1, 9, 9, 150], 100),
        (line, [1, 1, 700, 20], 24),
        (line, [1, 3, 300, 8], 24),
    ] {
        check(
            random,
            direct(window, 1, channels, outputs),
            ImageShape { batch, height, width, channels },
        );
    }
}

#[test]
fn depthwise() {
    let random = &mut Random(12);
    for _ in 0..200 {
        let channels = random.pick(&[2, 8, 19, 48]);
        let (window, shape) = (random_window(random), random_image(random, channels));
        check(random, direct(window, channels, channels, channels), shape);
    }
    for [size, stride] in indices([3, 2]) {
        for [height, width] in [[19, 33], [1, 400]] {
            let window = square(2 * size + 3, stride + 1, size + 1);
            check(
                random,
                direct(window, 40, 40, 40),
                ImageShape { batch: 1, height, width, channels: 40 },
            );
        }
    }
}

#[test]
fn winograd_at_any_size() {
    let random = &mut Random(13);
    for (expected_output, growth) in [([56, 56], 36.0 / 9.0), ([2, 200], 16.0 / 9.0)] {
        let spec = |padding, inputs, outputs| ConvolutionSpec {
            expected_output,
            winograd: true,
            ..direct(square(3, 1, padding), 1, inputs, outputs)
        };
        let shape = ImageShape { batch: 1, height: 30, width: 27, channels: 48 };
        assert_eq!(
            check(random, spec(1, 48, 48), shape),
            4.0 * growth,
            "another algorithm was chosen"
        );
        for _ in 0..25 {
            let spec = spec(random.below(3), random.pick(&[32, 37]), random.pick(&[33, 64, 100]));
            let shape = random_image(random, spec.in_channels);
            check(random, spec, shape);
        }
    }
}

#[test]
fn pooling_ignores_padding_and_passes_nan_on() {
    let random = &mut Random(14);
    for _ in 0..200 {
        let channels = random.pick(&[0, 1, 3, 16, 70]);
        let (window, shape) = (random_window(random), random_image(random, channels));
        let output = output_shape(window, shape, channels, random.below(2));
        let mut input = random.values(elements(shape));
        input.iter_mut().skip(5).step_by(101).for_each(|value| *value = f32::NAN);
        let pooling = random.pick(&[Pooling::Max, Pooling::Sum]);
        let mut expected = Vec::new();
        for pixel in indices([output.batch, output.height, output.width]) {
            let taps = taps(window, shape, pixel);
            expected.extend((0..channels).map(|channel| {
                let values = taps.iter().map(|(_, offset)| f64::from(input[offset + channel]));
                match pooling {
                    Pooling::Sum => values.sum(),
                    Pooling::Max => values
                        .fold(f64::NEG_INFINITY, |a, b| if b > a || b.is_nan() { b } else { a }),
                }
            }));
        }
        for cpu in &cpus() {
            let mut out = vec![123.0; expected.len()];
            pool(cpu, pooling, window, &input, shape, &mut out, output);
            assert_close(&out, &expected, 1e-5, (cpu, pooling, window, shape));
        }
    }
}

#[test]
fn a_chain_gives_what_its_links_give_in_turn() {
    let random = &mut Random(9);
    for case in 0..40 {
        let (height, width) = (random.pick(&[1, 9, 40, 90]), random.pick(&[8, 50]));
        let first = ImageShape { batch: random.pick(&[1, 2]), height, width, channels: 3 };
        let (mut shape, mut layers) = (first, Vec::new());
        while layers.len() < 2 + case % 3 {
            let (groups, channels) =
                random.pick(&[(shape.channels, shape.channels), (1, 5), (1, 40)]);
            let window = if groups == 1 && shape.channels > 5 {
                square(1, 1, 0)
            } else {
                random_window(random)
            };
            let output = output_shape(window, shape, channels, random.pick(&[0, 0, 0, 1]));
            if elements(output) > 0 {
                let weights = random
                    .values(channels * shape.channels / groups * window.size[0] * window.size[1]);
                let spec = ConvolutionSpec {
                    winograd: false,
                    ..direct(window, groups, shape.channels, channels)
                };
                layers.push((spec, weights, random.values(channels), output));
                shape = output;
            }
        }
        let (input, residual) = (random.values(elements(first)), random.values(elements(shape)));
        let cpu = &cpus()[case % cpus().len()];
        let packed = Vec::from_iter(
            layers.iter().map(|(spec, weights, ..)| PackedConvolution::new(cpu, *spec, weights)),
        );
        let mut links =
            Vec::from_iter(layers.iter().zip(&packed).map(|((.., bias, output), weights)| {
                let epilogue =
                    Epilogue { bias: Some(bias), residual: None, activation: Activation::Tanh };
                Link { weights, epilogue, output: *output }
            }));
        links.last_mut().unwrap().epilogue.residual =
            Some(Rows { data: &residual, stride: shape.channels });

        let (expected, _) = links.iter().fold((input.clone(), first), |(input, from), link| {
            let (mut data, to) = (garbage(elements(link.output)), link.output);
            let scratch = &mut garbage(convolve_scratch(cpu, link.weights, from, to));
            let out = RowsMut { data: &mut data, stride: to.channels };
            convolve(cpu, link.weights, &input, from, link.epilogue, out, to, scratch);
            (data, to)
        });
        let (mut data, mut scratch) =
            (garbage(expected.len()), garbage(convolve_chain_scratch(cpu, &links, first)));
        let out = RowsMut { data: &mut data, stride: shape.channels };
        convolve_chain(cpu, &links, &input, first, out, &mut scratch);
        assert_close(
            &data,
            &Vec::from_iter(expected.into_iter().map(f64::from)),
            1e-4,
            (cpu, case),
        );
    }
}
