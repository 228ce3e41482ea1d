//! Holds the simplifier and the CPU backend against the reference evaluator, on random graphs.

mod flex;
mod graphs;
mod run;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rushlight_backend::{Backend, Schedule};
use rushlight_cpu::{Cpu, CpuBackend, Isa};
use rushlight_ir::{Graph, Op, Type};
use rushlight_reference::Reference;

use graphs::Sample;
use run::{assert_close, compile, run};

/// The CPU backend, made to leave everything but products to another.
struct OnlyProducts(CpuBackend);

impl Backend for OnlyProducts {
    fn name(&self) -> &str {
        "products"
    }

    fn takes(&self, op: &Op, inputs: &[Type], results: &[Type]) -> bool {
        matches!(op, Op::MatMul | Op::Convolution { .. }) && self.0.takes(op, inputs, results)
    }

    fn schedule(&self, graph: &Graph) -> Result<Schedule, String> {
        self.0.schedule(graph)
    }
}

fn check(sample: &Sample, backends: &[&dyn Backend]) -> String {
    let (plain, fast) =
        (compile(&sample.module, &[&Reference], false), compile(&sample.module, backends, true));
    let text = fast.to_string();
    let expected = run(plain, &sample.calls);
    for (actual, expected) in run(fast, &sample.calls).iter().zip(&expected) {
        assert_close(actual, expected, || format!("{}\n{text}", sample.module.graph));
    }
    text
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_cpu_agrees_with_the_reference(
        seed: u64,
        steps in 1..14_usize,
        isa in prop::sample::select(&[None, Some(Isa::Avx2), Some(Isa::Portable)][..]),
        threads in 1..4_usize,
    ) {
        check(&Sample::new(seed, steps), &[&CpuBackend::new(Cpu::new(isa, threads), true)]);
    }

    #[test]
    fn flex_attention_agrees_with_it_written_out(
        seed: u64,
        isa in prop::sample::select(&[None, Some(Isa::Avx2), Some(Isa::Portable)][..]),
        threads in 1..4_usize,
    ) {
        let cpu = &CpuBackend::new(Cpu::new(isa, threads), true);
        prop_assert!(flex::check_attention(seed, cpu).contains("cpu::flex_attention"));
        prop_assert!(flex::check_block_counts(seed, cpu).contains("cpu::block_counts"));
    }
}

#[test]
fn flex_attention_decomposes() {
    for seed in 0..30 {
        flex::check_attention(seed, &Reference);
        flex::check_block_counts(seed, &Reference);
    }
}

#[test]
fn a_model_split_across_two_backends_gives_the_same_answers() {
    let products = OnlyProducts(CpuBackend::new(Cpu::new(None, 2), true));
    let programs = (0..40).map(|seed| check(&Sample::new(seed, 12), &[&products, &Reference]));
    let uses_both = |text: &String| text.contains("cpu::") && text.contains("reference::");
    assert!(programs.filter(uses_both).count() >= 20);
}
