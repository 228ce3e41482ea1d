//! The steps that the backend emits.

use rushlight_backend::{
    Arguments, Backend, Call, Kernel, KernelError, KernelSignature, Schedule, Step,
};
use rushlight_ir::DType::*;
use rushlight_ir::{Builder, KernelCall, Op, Size, Symbol, Tensor, Type, Var};
use rushlight_reference::{Reference, evaluate};

use crate::support::*;

fn rows() -> Size {
    Symbol::integer(0, "rows", 0..=100, 8).into()
}

/// Schedules a function of a `[rows, 4]` input.
fn schedule(build: impl for<'b> FnOnce(Var<'b>) -> Var<'b>) -> Result<Schedule, String> {
    let builder = Builder::new(1);
    let output = build(builder.input(Type::new(F32, [rows(), 4.into()])));
    assert_eq!(builder.take_fault(), None);
    Reference.schedule(&builder.finish(&[output]))
}

fn names(schedule: &Schedule) -> Vec<&str> {
    let names = schedule.steps.iter().map(|step| match step {
        Step::Call(call) => call.operator.as_str(),
        Step::Copy { .. } => "droppable copy",
    });
    names.collect()
}

#[test]
fn a_view_is_copied_only_to_become_a_whole_output() {
    let reshaped = schedule(|x| x.flatten()).unwrap();
    assert_eq!((names(&reshaped).len(), &reshaped.outputs[..]), (0, &[0][..]));
    assert_eq!(names(&schedule(|x| x.transposed()).unwrap()), ["reference::copy"]);
    assert_eq!(names(&schedule(|x| x.narrow(1, 0, 2)).unwrap()), ["reference::copy"]);
}

#[test]
fn an_update_of_a_whole_buffer_starts_with_a_copy_that_can_be_dropped() {
    let whole = schedule(|x| x.update_slice(1, 0, 1, x.narrow(1, 3, 1))).unwrap();
    assert_eq!(names(&whole), ["droppable copy", "reference::copy"]);
    let part = schedule(|x| x.narrow(1, 0, 2).update_slice(1, 0, 1, x.narrow(1, 3, 1))).unwrap();
    assert_eq!(names(&part), ["reference::copy", "reference::copy"]);
}

#[test]
fn a_product_counts_its_operations() {
    let schedule = schedule(|x| x.transposed().matmul(x)).unwrap();
    assert!(
        matches!(&schedule.steps[..], [Step::Call(Call { flops, .. })] if *flops == rows() * 32)
    );
}

#[test]
fn a_primitive_that_decomposes_is_refused() {
    assert!(schedule(|x| x.softmax(false, 1)).is_err());
}

struct AddScalar;

impl Kernel for AddScalar {
    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let amount = arguments.scalar(0).as_int().ok_or("not an integer")?;
        let pairs =
            arguments.output(0).dense::<i64>().iter_mut().zip(arguments.input(0).dense::<i64>());
        pairs.for_each(|(sum, value)| *sum = value + amount);
        Ok(())
    }
}

#[test]
fn a_registered_kernel_gets_row_major_inputs_and_its_scalars() {
    let mut registry = REGISTRY.clone();
    let (name, arguments) = ("test::add", "Tensor self, int amount");
    let signature = KernelSignature { name, arguments, results: 1, scratch_buffers: 0 };
    registry.define_routine(signature, AddScalar);
    let input = run(&[&Tensor::from_values(I64, &[2, 2], &[0i64, 1, 2, 3])], |x| x[0].transposed());
    let call = KernelCall { operator: name.into(), scalars: vec![10.into()], has_effect: false };
    let results = evaluate(&registry, &Op::Kernel(call), &[input], &[Type::new(I64, [2, 2])]);
    assert_eq!(integers(&results.unwrap()[0]), [10, 12, 11, 13]);
}
