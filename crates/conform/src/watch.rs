//! Turns a model's calls into cases while it runs.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use rushlight_backend::{Arguments, Kernel, KernelError};
use rushlight_ir::{Expr, ExternalCall, Op, Tensor, Type, Var};
use rushlight_ops::{Arg, Call, Lowering, lowering_of};

use crate::case::{Case, Given, Returned};
use crate::route::Route;
use crate::trial::{Subject, Trials};
use crate::{Findings, Result, Suite};

const WATCH: &str = "conform::watch";

/// The device's route, so that composites reach its operators as they would. But each of those is
/// then run by the reference evaluator, and so one wrong kernel spoils the data of no other.
pub fn route(suite: &Suite) -> Route {
    let mut route = suite.trials.device.clone();
    route.registry.define_variadic::<Watch>(WATCH);
    for (name, subject) in &suite.subjects {
        let plain = lowering_of(&suite.trials.reference.registry, &subject.schema).cloned();
        let Some(plain) = plain else { continue };
        let judge = Arc::new(Judge {
            subject: subject.clone(),
            trials: suite.trials.clone(),
            findings: suite.findings.clone(),
        });
        let watched = Lowering(Arc::new(move |call| {
            let results = plain.0(call)?;
            // Forms without a lowering of their own come here too.
            if call.schema == judge.subject.schema {
                add_watch(call, &results, judge.clone());
            }
            Ok(results)
        }));
        route.registry.attach(name.clone(), watched);
    }
    route
}

struct Judge {
    subject: Subject,
    trials: Arc<Trials>,
    findings: Arc<Mutex<BTreeMap<String, Findings>>>,
}

/// Where a value is among a step's operands.
enum Operand {
    Input(usize),
    Scalar(usize),
}

#[derive(Default)]
struct Operands<'b> {
    tensors: Vec<Var<'b>>,
    scalars: Vec<Expr>,
}

impl<'b> Operands<'b> {
    fn add(&mut self, value: &Arg<'b>) -> Given<Operand> {
        match value {
            Arg::None => Given::None,
            Arg::Tensor(tensor) => {
                self.tensors.push(*tensor);
                Given::Tensor(Operand::Input(self.tensors.len() - 1))
            }
            Arg::Scalar(number) => {
                self.scalars.push(number.clone());
                Given::Tensor(Operand::Scalar(self.scalars.len() - 1))
            }
            Arg::String(text) => Given::Text(text.clone()),
            Arg::List(items) => Given::List(items.iter().map(|item| self.add(item)).collect()),
            Arg::DType(dtype) => Given::DType(*dtype),
            Arg::MemoryFormat(format) => Given::MemoryFormat(*format),
        }
    }
}

struct Watch {
    judge: Arc<Judge>,
    arguments: Vec<Given<Operand>>,
    /// Only their types are read.
    results: Vec<Given<Operand>>,
}

fn add_watch<'b>(call: &Call<'b>, results: &[Arg<'b>], judge: Arc<Judge>) {
    let mut operands = Operands::default();
    let arguments = (0..call.schema.arguments().len()).map(|at| operands.add(call.peek(at)));
    let arguments = arguments.collect();
    let results = results.iter().map(|result| operands.add(result)).collect();
    let Operands { tensors, scalars } = operands;
    let watch = ExternalCall {
        name: WATCH.into(),
        kernel: WATCH,
        attributes: Arc::new(Watch { judge, arguments, results }),
        device: None,
        scalars,
        orders: tensors.iter().map(|tensor| Vec::from_iter(0..tensor.rank())).collect(),
        written: Vec::new(),
        has_effect: true,
    };
    call.builder.node(Op::External(watch.into()), &tensors, Vec::new());
}

fn filled(given: &Given<Operand>, operands: &Arguments<'_>) -> Result<Given<Tensor>> {
    match given {
        Given::Tensor(Operand::Scalar(index)) => Ok(Given::Number(operands.scalar(*index))),
        Given::Tensor(Operand::Input(index)) => {
            let view = operands.input(*index);
            let bytes = &view.bytes[..view.shape.count() * view.shape.dtype.size()];
            Ok(Given::Tensor(Tensor::from_values(view.shape.dtype, view.shape.sizes, bytes)))
        }
        Given::List(items) => {
            items.iter().map(|item| filled(item, operands)).collect::<Result<_>>().map(Given::List)
        }
        fixed => fixed.try_map(&mut |_| Err("a fixed value has no operand".into())),
    }
}

impl Kernel for Watch {
    fn run(&self, operands: &Arguments<'_>) -> std::result::Result<(), KernelError> {
        let Judge { subject, trials, findings } = &*self.judge;
        let arguments = self.arguments.iter().map(|given| filled(given, operands).map(Some));
        let results = self.results.iter().map(|result| match result {
            Given::Tensor(Operand::Input(index)) => {
                let shape = operands.input(*index).shape;
                Returned::Tensor(Type::new(shape.dtype, shape.sizes.iter().copied()))
            }
            Given::Tensor(Operand::Scalar(_)) => Returned::Number,
            _ => Returned::None,
        });
        let (arguments, results) = (arguments.collect::<Result<_>>()?, results.collect());
        let case = Case { schema: subject.schema.clone(), arguments, results };
        let mut findings = findings.lock().unwrap_or_else(PoisonError::into_inner);
        trials.try_case(subject, &case, findings.entry(subject.owner.clone()).or_default());
        Ok(())
    }
}
