//! Joins neighbouring convolutions whose intermediate images would not fit the second-level cache.

use rushlight_backend::{Buffer, Call, Schedule, Step};
use rushlight_ir::Size;
use rushlight_kernels::MAX_LINKS;

use crate::calls::{Chain, Convolution, Operator};

/// Smaller images stay in the threads' caches as it is.
const FEWEST_FLOATS: i64 = 192 << 10;
/// Every band reads all the weights.
const MOST_WEIGHT_BYTES: usize = 640 << 10;

pub fn join_convolutions(schedule: &mut Schedule) {
    if schedule.steps.iter().all(|step| link(step).is_none()) {
        return;
    }
    let mut accesses = vec![0; schedule.buffers.len()];
    let all = schedule.steps.iter().flat_map(|step| [step.read(), step.written()].concat());
    all.chain(schedule.outputs.iter().copied()).for_each(|buffer| accesses[buffer] += 1);

    let mut runs: Vec<Vec<Step>> = Vec::new();
    for step in std::mem::take(&mut schedule.steps) {
        let continues = |run: &Vec<Step>| {
            let ((earlier, own), (later, _)) = (link(run.last()?)?, link(&step)?);
            let image = &earlier.results[0];
            let bytes: usize =
                run.iter().filter_map(link).map(|(call, _)| call.attribute_bytes).sum();
            Some(
                run.len() < MAX_LINKS
                    && !own.finish.has_residual
                    && accesses[image.buffer] == 2
                    && later.inputs[0] == *image
                    && [image, &earlier.inputs[0]]
                        .iter()
                        .all(|x| x.shape()[1..].iter().all(|size| size.bounds().0 > 0))
                    && image.layout.count().hint() >= FEWEST_FLOATS
                    && bytes + later.attribute_bytes <= MOST_WEIGHT_BYTES,
            )
        };
        match runs.last_mut().filter(|run| continues(run) == Some(true)) {
            Some(run) => run.push(step),
            None => runs.push(vec![step]),
        }
    }
    for mut run in runs {
        let step = if run.len() == 1 { run.remove(0) } else { chained(&run, schedule) };
        schedule.steps.push(step);
    }
}

fn link(step: &Step) -> Option<(&Call, &Convolution)> {
    let Step::Call(call) = step else { return None };
    let kernel = call.attributes.downcast_ref::<Convolution>()?;
    kernel.weights.works_in_bands().then_some((call, kernel))
}

fn chained(run: &[Step], schedule: &mut Schedule) -> Step {
    let (calls, links): (Vec<_>, Vec<_>) = run.iter().filter_map(link).unzip();
    let (last, inner) = calls.split_last().expect("a run is not empty");
    let images = inner.iter().map(|call| &call.results[0]);
    // The kernel learns each inner image's sizes from a view of the input that repeats one element.
    let input = &calls[0].inputs[0];
    let sizes = images.clone().map(|image| {
        let mut layout = image.layout.clone();
        (layout.strides, layout.offset) = (vec![Size::ZERO; 4], input.layout.offset.clone());
        input.with_layout(layout)
    });
    let inputs = [input.clone()].into_iter().chain(sizes).chain(last.inputs.get(1).cloned());
    let call = Chain(links.into_iter().cloned().collect()).call(
        inputs.collect(),
        last.results.clone(),
        &last.origin,
    );
    images
        .for_each(|image| schedule.buffers[image.buffer] = Buffer::Temporary { bytes: Size::ZERO });
    Step::Call(Call {
        fused: calls.iter().flat_map(|call| call.fused.clone()).collect(),
        flops: calls.iter().map(|call| call.flops.clone()).sum(),
        attribute_bytes: calls.iter().map(|call| call.attribute_bytes).sum(),
        ..call
    })
}
