//! Turns a model's calls into cases while it runs.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use rushlight_backend::{Arguments, Kernel, KernelError, View};
use rushlight_ir::{Expr, ExternalCall, Op, Tensor, Type, Var};
use rushlight_ops::{Arg, Call, Lowering, lowering_of};

use crate::case::{Case, Given, Returned};
use crate::route::Route;
use crate::trial::{Subject, Trials};
use crate::{Findings, Suite};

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

/// An argument or a result, apart from what only a run knows.
enum Template {
    Fixed(Given),
    /// A position among the step's inputs.
    Tensor(usize),
    /// A position among the step's scalars.
    Scalar(usize),
    List(Vec<Template>),
}

impl Template {
    fn filled(&self, operands: &Arguments<'_>) -> Given {
        match self {
            Template::Fixed(given) => given.clone(),
            Template::Tensor(index) => {
                let View { shape, bytes } = operands.input(*index);
                let bytes = &bytes[..shape.count() * shape.dtype.size()];
                Given::Tensor(Tensor::from_values(shape.dtype, shape.sizes, bytes))
            }
            Template::Scalar(index) => Given::Number(operands.scalar(*index)),
            Template::List(items) => {
                Given::List(items.iter().map(|own| own.filled(operands)).collect())
            }
        }
    }
}

#[derive(Default)]
struct Operands<'b> {
    tensors: Vec<Var<'b>>,
    scalars: Vec<Expr>,
}

impl<'b> Operands<'b> {
    fn add(&mut self, value: &Arg<'b>) -> Template {
        match value {
            Arg::None => Template::Fixed(Given::None),
            Arg::Tensor(tensor) => {
                self.tensors.push(*tensor);
                Template::Tensor(self.tensors.len() - 1)
            }
            Arg::Scalar(number) => {
                self.scalars.push(number.clone());
                Template::Scalar(self.scalars.len() - 1)
            }
            Arg::String(text) => Template::Fixed(Given::Text(text.clone())),
            Arg::List(items) => Template::List(items.iter().map(|item| self.add(item)).collect()),
            Arg::DType(dtype) => Template::Fixed(Given::DType(*dtype)),
            Arg::MemoryFormat(format) => Template::Fixed(Given::MemoryFormat(*format)),
        }
    }
}

struct Watch {
    judge: Arc<Judge>,
    arguments: Vec<Template>,
    /// Only their types are read.
    results: Vec<Template>,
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

impl Kernel for Watch {
    fn run(&self, operands: &Arguments<'_>) -> Result<(), KernelError> {
        let Judge { subject, trials, findings } = &*self.judge;
        let arguments = self.arguments.iter().map(|own| Some(own.filled(operands)));
        let results = self.results.iter().map(|result| match result {
            Template::Tensor(index) => {
                let shape = operands.input(*index).shape;
                Returned::Tensor(Type::new(shape.dtype, shape.sizes.iter().copied()))
            }
            Template::Scalar(_) => Returned::Number,
            _ => Returned::None,
        });
        let (arguments, results) = (arguments.collect(), results.collect());
        let case = Case { schema: subject.schema.clone(), arguments, results };
        let mut findings = findings.lock().unwrap_or_else(PoisonError::into_inner);
        trials.try_case(subject, &case, findings.entry(subject.owner.clone()).or_default());
        Ok(())
    }
}
