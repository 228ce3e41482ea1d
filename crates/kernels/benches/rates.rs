//! Prints the rate of each kernel against this machine's measured peak.
//!
//! `cargo bench -p rushlight-kernels -- [threads] [portable|avx2|avx512] [words in a name]`
//!
//! Weights are cold: calls take turns over copies that together exceed the caches. Convolutions are credited with the
//! arithmetic of the direct algorithm, so Winograd's can pass 100%.

use std::hint::black_box;
use std::time::{Duration, Instant};

use rushlight_kernels::*;

const COLD_BYTES: usize = 128 << 20;
const MAX_COPIES: usize = 256;
const TIME_PER_CASE: Duration = Duration::from_millis(150);

struct Bench {
    cpu: Cpu,
    peak: f64,
    filters: Vec<String>,
}

/// Floats between -1 and 1, aligned to a cache line as tensors in an arena are.
struct Tensor {
    storage: Vec<f32>,
    start: usize,
    len: usize,
}

impl Tensor {
    fn new(len: usize) -> Tensor {
        let value =
            |index: usize| (index as u32).wrapping_mul(0x9E37_79B9) as i32 as f32 / i32::MAX as f32;
        let storage: Vec<f32> = (0..len + 16).map(value).collect();
        Tensor { start: storage.as_ptr().align_offset(64), storage, len }
    }

    fn rounded(len: usize, round: fn(f32) -> f32) -> Tensor {
        let mut tensor = Tensor::new(len);
        tensor.iter_mut().for_each(|value| *value = round(*value));
        tensor
    }
}

impl std::ops::Deref for Tensor {
    type Target = [f32];
    fn deref(&self) -> &[f32] {
        &self.storage[self.start..][..self.len]
    }
}

impl std::ops::DerefMut for Tensor {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.storage[self.start..][..self.len]
    }
}

/// The first decile of the seconds per call, which ignores interruptions without trusting one lucky call.
fn seconds(mut call: impl FnMut(usize)) -> f64 {
    let (start, mut times) = (Instant::now(), Vec::new());
    while times.len() < 10 || start.elapsed() < TIME_PER_CASE {
        let before = Instant::now();
        call(times.len());
        times.push(before.elapsed());
    }
    times.sort();
    times[times.len() / 10].as_secs_f64()
}

/// GFLOP/s of one core on independent multiply-adds in registers.
fn core_peak(isa: Isa) -> f64 {
    const TURNS: usize = 50_000;
    const CHAINS: usize = if cfg!(target_arch = "aarch64") { 24 } else { 12 };
    macro_rules! rate {
        ($lanes:literal, $splat:expr, $multiply_add:expr $(, $features:literal)?) => {{
            $(#[target_feature(enable = $features)])?
            unsafe fn spin() {
                let (mut sums, factor) = (black_box([$splat(1.0); CHAINS]), black_box($splat(0.5)));
                for _ in 0..TURNS {
                    for sum in &mut sums {
                        *sum = $multiply_add(*sum, factor, factor);
                    }
                }
                black_box(sums);
            }
            // SAFETY: `isa` comes from a `Cpu`, so the machine has its instructions.
            (2 * $lanes * CHAINS * TURNS) as f64 / seconds(|_| unsafe { spin() }) / 1e9
        }};
    }
    #[cfg(target_arch = "aarch64")]
    use std::arch::aarch64::*;
    #[cfg(target_arch = "x86_64")]
    use std::arch::x86_64::*;
    fn multiply_add(a: [f32; 4], b: [f32; 4], c: [f32; 4]) -> [f32; 4] {
        std::array::from_fn(|lane| a[lane] * b[lane] + c[lane])
    }
    match isa {
        #[cfg(target_arch = "x86_64")]
        Isa::Avx512 => rate!(16, _mm512_set1_ps, _mm512_fmadd_ps, "avx512f"),
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2 => rate!(8, _mm256_set1_ps, _mm256_fmadd_ps, "avx2,fma"),
        #[cfg(target_arch = "aarch64")]
        Isa::Neon => rate!(4, vdupq_n_f32, |sum, a, b| vfmaq_f32(sum, a, b), "neon"),
        _ => rate!(4, |value: f32| [value; 4], multiply_add),
    }
}

fn cold_copies<T>(pack: impl Fn() -> T, bytes: impl Fn(&T) -> usize) -> Vec<T> {
    let mut copies = vec![pack()];
    let count = COLD_BYTES.div_ceil(bytes(&copies[0])).min(MAX_COPIES);
    copies.extend((1..count).map(|_| pack()));
    copies
}

impl Bench {
    fn wants(&self, name: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| name.contains(filter))
    }

    fn report(&self, name: &str, multiply_adds: usize, bytes: usize, call: impl FnMut(usize)) {
        if self.wants(name) {
            let time = seconds(call);
            let (rate, bandwidth) =
                (2.0 * multiply_adds as f64 / time / 1e9, bytes as f64 / time / 1e9);
            let share = 100.0 * rate / self.peak;
            println!(
                "{name:36} {:9.2} us {rate:7.1} GFLOP/s {share:4.0}% {bandwidth:6.1} GB/s",
                time * 1e6
            );
        }
    }

    fn linear(&self, [m, k, n]: [usize; 3], format: &str, activation: Activation) {
        let name = format!(
            "linear {m}x{k}x{n} {format}{}",
            if activation == Activation::None { "" } else { " gelu" }
        );
        if !self.wants(&name) {
            return;
        }
        let round = match format {
            "bf16" => |value| half::bf16::from_f32(value).to_f32(),
            "f16" => |value| half::f16::from_f32(value).to_f32(),
            _ => |value| value,
        };
        let (cpu, weights) = (&self.cpu, Tensor::rounded(n * k, round));
        let copies = cold_copies(
            || PackedMatrix::with_winograd(cpu, Matrix::dense(&weights, n, k).transposed(), m),
            PackedMatrix::bytes,
        );
        let [a, bias, mut out, mut scratch] =
            [m * k, n, m * n, matmul_packed_scratch(cpu, m, &copies[0])].map(Tensor::new);
        let (a, epilogue) = (
            Rows { data: &a, stride: k },
            Epilogue { bias: Some(&bias), residual: None, activation },
        );
        self.report(&name, m * n * k, copies[0].bytes(), |turn| {
            let out = RowsMut { data: &mut out, stride: n };
            matmul_packed(cpu, m, a, &copies[turn % copies.len()], epilogue, out, &mut scratch);
        });
    }

    fn convolution(
        &self,
        [side, in_channels, out_channels, size, stride]: [usize; 5],
        groups: usize,
    ) {
        let kind = if groups == 1 { "conv" } else { "depthwise" };
        let name = format!("{kind} {size}x{size}/{stride} {side}² {in_channels}>{out_channels}");
        if !self.wants(&name) {
            return;
        }
        let padding = if size == stride { 0 } else { size / 2 };
        let window = Window {
            size: [size; 2],
            stride: [stride; 2],
            dilation: [1; 2],
            padding: [padding; 2],
        };
        let image = |side, channels| ImageShape { batch: 1, height: side, width: side, channels };
        let (from, to) = (image(side, in_channels), image(side / stride, out_channels));
        let spec = ConvolutionSpec {
            window,
            groups,
            in_channels,
            out_channels,
            expected_output: [to.height; 2],
            winograd: true,
        };
        let (cpu, weights) =
            (&self.cpu, Tensor::new(out_channels * in_channels / groups * size * size));
        let copies =
            cold_copies(|| PackedConvolution::new(cpu, spec, &weights), PackedConvolution::bytes);
        let (pixels, scratch) = (to.height * to.width, convolve_scratch(cpu, &copies[0], from, to));
        let [input, bias, mut out, mut scratch] =
            [side * side * in_channels, out_channels, pixels * out_channels, scratch]
                .map(Tensor::new);
        let activation = Activation::Clamp { min: 0.0, max: f32::INFINITY };
        let epilogue = Epilogue { bias: Some(&bias), residual: None, activation };
        self.report(
            &name,
            pixels * weights.len(),
            copies[0].bytes() + 4 * (input.len() + out.len()),
            |turn| {
                convolve(
                    cpu,
                    &copies[turn % copies.len()],
                    &input,
                    from,
                    epilogue,
                    RowsMut { data: &mut out, stride: to.channels },
                    to,
                    &mut scratch,
                );
            },
        );
    }

    fn attention(&self, [heads, key_heads, queries, keys, features]: [usize; 5], masked: bool) {
        let name = format!(
            "attention {heads}x{queries}x{keys}x{features}{}",
            if masked { " masked" } else { "" }
        );
        let shape = AttentionShape {
            batch: 1,
            heads,
            key_heads,
            queries,
            keys,
            features,
            value_features: features,
        };
        let width = heads * features;
        let [qkv, mut out, mut scratch] =
            [3 * keys * width, queries * width, attend_scratch(&self.cpu, shape)].map(Tensor::new);
        let [q, k, v] = [0, 1, 2]
            .map(|part| Heads { data: &qkv[part * width..], strides: [0, features, 3 * width] });
        let keep: Vec<u8> =
            (0..queries * keys).map(|at| u8::from(at % keys <= at / keys)).collect();
        let mask =
            if masked { Mask::Keep { data: &keep, strides: [0, 0, keys, 1] } } else { Mask::None };
        self.report(&name, 2 * queries * keys * width, 8 * keys * key_heads * features, |_| {
            attend(&self.cpu, shape, q, k, v, mask, false, 0.125, &mut out, &mut scratch);
        });
    }

    fn lstm(&self, steps: usize, size: usize) {
        let weights = Tensor::rounded(4 * size * size, |value| value / 16.0);
        let packed = PackedRecurrence::new(
            &self.cpu,
            Cell::Lstm,
            Matrix::dense(&weights, 4 * size, size),
            None,
        );
        let lens =
            [steps * 4 * size, size, size, steps * size, recur_scratch(&self.cpu, &packed, 1)];
        let [projected, mut hidden, mut cell, mut out, mut scratch] = lens.map(Tensor::new);
        self.report(
            &format!("lstm {steps}x{size}"),
            steps * weights.len(),
            steps * packed.bytes(),
            |_| {
                recur(
                    &self.cpu,
                    &packed,
                    steps,
                    1,
                    &projected,
                    false,
                    &mut hidden,
                    &mut cell,
                    &mut out,
                    &mut scratch,
                );
            },
        );
    }

    fn others(&self) {
        let cpu = &self.cpu;
        let [input, mut out, mut scratch] =
            [1 << 22, 1 << 20, matmul_scratch(cpu, [1, 12], 128, 128, 64)].map(Tensor::new);
        let rows = |stride| Rows { data: &input, stride };
        let batch = |first| Batch { first, strides: [0, 128 * 64] };
        let a = Matrix::dense(&input, 128, 64);
        self.report("matmul 12x128x64x128", 12 * 128 * 64 * 128, 0, |_| {
            matmul(
                cpu,
                [1, 12],
                batch(a),
                batch(a.transposed()),
                Epilogue::default(),
                &mut out,
                &mut scratch,
            );
        });
        for [count, columns] in [[128, 768], [3136, 96]] {
            self.report(&format!("layer norm {count}x{columns}"), 0, 8 * count * columns, |_| {
                normalize(
                    cpu,
                    Norm::Layer,
                    count,
                    columns,
                    rows(columns),
                    1e-5,
                    Some(&input),
                    Some(&input),
                    &mut out,
                );
            });
        }
        self.report("softmax 1536x128", 0, 8 * 1536 * 128, |_| {
            softmax(cpu, false, 1536, 128, rows(128), &mut out)
        });
        self.report("sum 784x120", 0, 4 * 784 * 120, |_| {
            reduce(cpu, Reduction::Sum, [1, 784, 120], &input, &mut out)
        });
        let window = Window { size: [3; 2], stride: [2; 2], dilation: [1; 2], padding: [1; 2] };
        let image = |side| ImageShape { batch: 1, height: side, width: side, channels: 64 };
        self.report("max pool 3x3/2 112² 64", 0, 5 * 112 * 112 * 64, |_| {
            pool(cpu, Pooling::Max, window, &input, image(112), &mut out, image(56));
        });
        for [count, columns] in [[3, 224 * 224], [224 * 224, 3], [384, 1500]] {
            self.report(&format!("transpose {count}x{columns}"), 0, 8 * count * columns, |_| {
                transpose(
                    cpu,
                    1,
                    count,
                    columns,
                    bytemuck::cast_slice(&input),
                    bytemuck::cast_slice_mut(&mut out),
                );
            });
        }
        for (name, activation) in [("gelu", Activation::Gelu), ("silu", Activation::Silu)] {
            self.report(&format!("{name} 1000 times 1024"), 0, 8 * 1024 * 1000, |_| {
                (0..1000).for_each(|_| {
                    unary(cpu, Unary::Activation(activation), &input, &mut out[..1024])
                });
            });
        }
        self.report("add 1000 times 1024", 0, 12 * 1024 * 1000, |_| {
            (0..1000).for_each(|_| {
                binary(
                    cpu,
                    Binary::Add,
                    Lanes::Each(&input),
                    Lanes::Each(&input[1024..]),
                    &mut out[..1024],
                )
            });
        });
        let small = PackedMatrix::new(cpu, Matrix::dense(&input, 64, 64));
        self.report("warm 1000 times 1x64x64", 1000 * 64 * 64, 1000 * small.bytes(), |_| {
            for _ in 0..1000 {
                matmul_packed(
                    cpu,
                    1,
                    rows(64),
                    &small,
                    Epilogue::default(),
                    RowsMut { data: &mut out, stride: 64 },
                    &mut [],
                );
            }
        });
        let large = Matrix::dense(&input, 3072, 768).transposed();
        self.report("pack 768x3072", 0, 4 * 768 * 3072, |_| {
            drop(black_box(PackedMatrix::with_winograd(cpu, large, 128)))
        });
    }
}

fn main() {
    let (mut threads, mut isa, mut filters) = (2, None, Vec::new());
    for argument in std::env::args().skip(1).filter(|argument| !argument.starts_with("--")) {
        match (argument.parse(), argument.parse()) {
            (Ok(count), _) => threads = count,
            (_, Ok(name)) => isa = Some(name),
            _ => filters.push(argument),
        }
    }
    let cpu = Cpu::new(isa, threads);
    let bench = Bench { peak: core_peak(cpu.isa()) * cpu.threads() as f64, cpu, filters };
    println!(
        "{} on {} threads: peak {:.0} GFLOP/s",
        bench.cpu.isa(),
        bench.cpu.threads(),
        bench.peak
    );

    for sizes in [
        [128, 768, 768],
        [128, 3072, 768],
        [197, 768, 2304],
        [128, 384, 384],
        [64, 768, 50257],
        [16, 768, 3072],
    ] {
        bench.linear(sizes, "f32", Activation::None);
    }
    for sizes in [[128, 768, 3072], [3136, 96, 384]] {
        bench.linear(sizes, "f32", Activation::Gelu);
    }
    for sizes in [[1500, 384, 1536], [1500, 1536, 384], [64, 768, 3072], [4, 768, 3072]] {
        bench.linear(sizes, "f16", Activation::None);
    }
    for sizes in [[1, 576, 192], [1, 576, 576], [1, 576, 1536], [1, 576, 49152]] {
        bench.linear(sizes, "bf16", Activation::None);
    }
    bench.linear([1, 2048, 1000], "f32", Activation::None);
    for sizes in CONVOLUTIONS {
        bench.convolution(sizes, 1);
    }
    for [side, channels, size, stride] in DEPTHWISE {
        bench.convolution([side, channels, channels, size, stride], channels);
    }
    for sizes in [
        [12, 12, 128, 128, 64],
        [12, 12, 128, 128, 32],
        [12, 12, 197, 197, 64],
        [6, 6, 1500, 1500, 64],
        [9, 3, 1, 129, 64],
    ] {
        bench.attention(sizes, false);
    }
    bench.attention([12, 12, 64, 64, 64], true);
    bench.lstm(100, 256);
    bench.others();
}

/// The side of the input, its channels, those of the output, the side of the window, and its stride.
const CONVOLUTIONS: [[usize; 5]; 19] = [
    [224, 3, 64, 7, 2],
    [224, 3, 16, 3, 2],
    [224, 3, 96, 4, 4],
    [56, 64, 64, 3, 1],
    [28, 128, 128, 3, 1],
    [14, 256, 256, 3, 1],
    [7, 512, 512, 3, 1],
    [56, 64, 128, 3, 2],
    [28, 256, 256, 3, 2],
    [14, 256, 512, 3, 2],
    [56, 64, 256, 1, 1],
    [56, 256, 64, 1, 1],
    [14, 1024, 256, 1, 1],
    [7, 512, 2048, 1, 1],
    [112, 16, 64, 1, 1],
    [56, 72, 24, 1, 1],
    [28, 40, 120, 1, 1],
    [14, 480, 112, 1, 1],
    [7, 960, 160, 1, 1],
];

/// The side of the input, its channels, the side of the window, and its stride.
const DEPTHWISE: [[usize; 4]; 9] = [
    [112, 16, 3, 1],
    [112, 64, 3, 2],
    [56, 72, 3, 1],
    [56, 72, 5, 2],
    [28, 120, 5, 1],
    [14, 672, 3, 1],
    [7, 960, 5, 1],
    [56, 96, 7, 1],
    [14, 384, 7, 1],
];
