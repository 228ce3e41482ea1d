//! Holds the simplifier and the CPU backend against the reference evaluator, on random graphs.

mod control;
mod flex;
mod graphs;
mod run;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rushlight_backend::{Backend, Schedule};
use rushlight_cpu::{Cpu, CpuBackend, Isa};
use rushlight_ir::{Graph, Module, Op, Type};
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

/// Gives the program that the backends run, as text.
fn check(sample: &Sample, backends: &[&dyn Backend]) -> String {
    check_against(sample, &sample.module, backends)
}

fn check_flex(seed: u64, backend: &dyn Backend) -> [String; 2] {
    let [fused, counts] = [flex::attention(seed, false), flex::block_counts(seed)]
        .map(|module| Sample { module, calls: vec![Vec::new()] });
    [check_against(&fused, &flex::attention(seed, true), &[backend]), check(&counts, &[backend])]
}

fn check_against(sample: &Sample, plain: &Module, backends: &[&dyn Backend]) -> String {
    let fast = compile(&sample.module, backends, true);
    let text = fast.to_string();
    let expected = run(compile(plain, &[&Reference], false), &sample.calls);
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
    fn programs_with_control_flow_and_writes_agree_with_the_reference(
        seed: u64,
        steps in 1..12_usize,
        threads in 1..3_usize,
    ) {
        check(&control::sample(seed, steps), &[&CpuBackend::new(Cpu::new(None, threads), true)]);
    }

    #[test]
    fn flex_attention_agrees_with_it_written_out(
        seed: u64,
        isa in prop::sample::select(&[None, Some(Isa::Avx2), Some(Isa::Portable)][..]),
        threads in 1..4_usize,
    ) {
        let [attention, counts] = check_flex(seed, &CpuBackend::new(Cpu::new(isa, threads), true));
        prop_assert!(attention.contains("cpu::flex_attention"));
        prop_assert!(counts.contains("cpu::block_counts"));
    }
}

#[test]
fn flex_attention_decomposes() {
    for seed in 0..30 {
        check_flex(seed, &Reference);
    }
}

#[test]
fn a_model_split_across_two_backends_gives_the_same_answers() {
    let products = OnlyProducts(CpuBackend::new(Cpu::new(None, 2), true));
    let programs = (0..40).map(|seed| check(&Sample::new(seed, 12), &[&products, &Reference]));
    let uses_both = |text: &String| text.contains("cpu::") && text.contains("reference::");
    assert!(programs.filter(uses_both).count() >= 20);
}
