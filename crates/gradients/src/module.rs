//! A whole model, on its way from a saved program to a gradient.

use rushlight_backend::Registry;
use rushlight_compile::prune;
use rushlight_ir::{
    Builder, Expr, Graph, Message, Module, Parameter, ParameterKind, Size, Symbol, Tensor, Type,
    Var,
};
use rushlight_ops::{Arg, Call, History, lower_with};
use rushlight_pt2::Program;

use crate::markers::{self, TURN};
use crate::split::{self, Halves};
use crate::sweep::Sweep;
use crate::weights::{self, Freed, position_of};
use crate::{Result, operators, routines};

/// A module that still knows how its gradients flow.
#[derive(Clone)]
pub struct Differentiable {
    registry: Registry,
    module: Module,
    weights: Vec<Freed>,
}

/// The cotangent of one result.
pub struct Seed {
    pub result: usize,
    /// The name of the new input that gives it. Without one it is all ones.
    pub input: Option<String>,
}

/// `registry` with every built-in rule.
fn with_rules(registry: &Registry) -> Registry {
    let mut registry = registry.clone();
    routines::register(&mut registry);
    operators::register(&mut registry);
    registry
}

impl Differentiable {
    /// Any weight with one of `names` becomes an input of that name, and so do those tied to it.
    pub fn lower(program: &Program, registry: &Registry, names: &[&str]) -> Result<Differentiable> {
        let (mut program, registry) = (program.clone(), with_rules(registry));
        let (weights, arguments) = weights::free(&mut program, names);
        let module = lower_with(&program, &registry, History::Recorded);
        let mut module = module.map_err(|error| error.to_string())?;
        for (position, name) in arguments.into_iter().enumerate() {
            let Some(name) = name else { continue };
            module.parameters[position].name = name;
        }
        for weight in &weights {
            let is_named = |own: &&Parameter| weight.names.contains(&own.name);
            if module.parameters.iter().filter(is_named).count() > weight.names.len() {
                return Err(format!("`{}` names both an input and a weight", weight.names[0]));
            }
            weight.check_writes(&module, &program)?;
        }
        Ok(Differentiable { registry, module, weights })
    }

    /// A module that was built from primitives.
    pub fn new(module: Module, registry: &Registry) -> Differentiable {
        Differentiable { registry: with_rules(registry), module, weights: Vec::new() }
    }

    pub fn module(&self) -> &Module {
        &self.module
    }

    /// The weights that are inputs: the names of each, and its saved value.
    pub fn weights(&self) -> impl Iterator<Item = (&[String], &Tensor)> {
        self.weights.iter().map(|weight| (&weight.names[..], &weight.value))
    }

    /// Puts a new first result in front: an ATen loss of the old first result and a new input.
    /// `target_of` gives that input's type from the result's.
    pub fn add_loss(
        &mut self,
        operator: &str,
        target: &str,
        target_of: impl FnOnce(&Type) -> Type,
    ) -> Result<()> {
        let builder = &Builder::new(self.module.symbol_count);
        let mut extension = Extension::new(builder, &self.module);
        let mut outputs = builder.inline(&self.module.graph, &extension.inputs);
        let first =
            *outputs[..self.module.result_count].first().ok_or("the model has no output")?;
        let target = extension.add_input(target, target_of(&first.ty()));
        let loss =
            Call::lower_named(builder, &self.registry, operator, &[first.into(), target.into()])?;
        outputs.insert(0, loss.first().and_then(Arg::as_tensor).ok_or("a loss must be a tensor")?);
        self.module = extension.finish(&outputs)?;
        Ok(())
    }

    /// Adds the gradient for each tensor argument in `wrt` to the results, or puts those in their
    /// place. The seeded results and these arguments are real or complex floats.
    /// Says, for each gradient, whether anything flows to it.
    pub fn differentiate(
        &mut self,
        wrt: &[&str],
        seeds: &[Seed],
        keeps_results: bool,
    ) -> Result<Vec<bool>> {
        let mut module = self.module.clone();
        remove_turn(&mut module.graph);
        let groups = Vec::from_iter(wrt.iter().map(|name| self.positions(name)));
        let mut varied = vec![false; module.graph.inputs.len()];
        groups.iter().flatten().for_each(|&position| varied[position] = true);

        let builder = &Builder::new(module.symbol_count);
        let mut extension = Extension::new(builder, &module);
        let inputs = extension.inputs.clone();
        let sweep = Sweep::forward(builder, &self.registry, &module.graph, &inputs, &varied);
        let mut outputs = sweep.outputs();
        builder.effect(TURN, &[], &[], Vec::new());
        let mut cotangents = vec![None; module.result_count];
        for Seed { result, input } in seeds {
            let (value, graph) = (module.graph.outputs[*result], &module.graph);
            let maker = graph.nodes.iter().rfind(|node| node.outputs.contains(&value));
            builder.set_origin(maker.map(|node| node.origin.clone()).unwrap_or_default());
            cotangents[*result] = Some(match input {
                Some(name) => extension.add_input(name, graph.ty(value).clone()),
                None => outputs[*result].filled(1),
            });
        }
        let shares = sweep.backward(&cotangents, &[])?;
        let gradients = groups.iter().map(|group| {
            let total = group.iter().filter_map(|&position| shares[position]).reduce(|a, b| a + b);
            total.unwrap_or_else(|| inputs[group[0]].filled(0))
        });
        let kept = if keeps_results { module.result_count } else { 0 };
        outputs.splice(kept..module.result_count, gradients);
        self.module = extension.finish(&outputs)?;
        Ok(groups.iter().map(|group| group.iter().any(|&own| shares[own].is_some())).collect())
    }

    /// The graph inputs that stand for one tensor.
    fn positions(&self, name: &str) -> Vec<usize> {
        match self.weights.iter().find(|weight| weight.names.iter().any(|own| own == name)) {
            Some(weight) => weight.positions(&self.module),
            None => Vec::from_iter(position_of(&self.module, name)),
        }
    }

    /// Gives the weights their saved values for good.
    pub fn bind_weights(&mut self) {
        self.weights.drain(..).for_each(|weight| weight.bind(&mut self.module));
    }

    /// The module in plain primitives.
    pub fn finish(mut self) -> Module {
        markers::strip(&mut self.module.graph);
        remove_turn(&mut self.module.graph);
        self.module
    }

    /// The module cut at the last differentiation, which added this many inputs and results.
    pub fn finish_in_halves(mut self, cotangents: usize, gradients: usize) -> Halves {
        markers::strip(&mut self.module.graph);
        prune(&mut self.module.graph);
        split::split(self.module, cotangents, gradients)
    }
}

fn remove_turn(graph: &mut Graph) {
    graph.nodes.retain(|node| !markers::calls(&node.op, TURN));
}

/// A new graph for a module, which may take more arguments.
struct Extension<'m, 'b> {
    builder: &'b Builder,
    old: &'m Module,
    /// The old graph's inputs.
    inputs: Vec<Var<'b>>,
    added: Vec<String>,
}

impl<'m, 'b> Extension<'m, 'b> {
    fn new(builder: &'b Builder, old: &'m Module) -> Extension<'m, 'b> {
        let inputs = old.graph.types(&old.graph.inputs).into_iter().map(|ty| builder.input(ty));
        Extension { builder, old, inputs: inputs.collect(), added: Vec::new() }
    }

    /// A size that depends on data gets a symbol of its own, and is compared once it is known.
    fn add_input(&mut self, name: &str, ty: Type) -> Var<'b> {
        let is_late = |symbol: &Symbol| {
            self.old.graph.nodes.iter().any(|node| node.op.defines().contains(symbol))
        };
        let given = |size: &Size| {
            let mut depends_on_data = false;
            size.for_each_symbol(&mut |symbol| depends_on_data |= is_late(symbol));
            match depends_on_data {
                true => self.builder.integer_symbol(0..=i64::MAX, size.hint()).into(),
                false => size.clone(),
            }
        };
        let input = self.builder.input(Type::new(ty.dtype, ty.shape.iter().map(given)));
        for (axis, (own, size)) in input.shape().iter().zip(&ty.shape).enumerate() {
            let text = format!("axis {axis} of `{name}` is not as long as that of its output");
            self.builder.check(Expr::equal(own, size), Message::text(text));
        }
        self.added.push(name.into());
        input.conform(&ty.shape)
    }

    /// `outputs` end with the new values of what the module writes.
    fn finish(self, outputs: &[Var<'b>]) -> Result<Module> {
        let Extension { builder, old, inputs, added } = self;
        builder.take_fault().map_or(Ok(()), Err)?;
        if let Some(taken) = old.parameters.iter().find(|own| added.contains(&own.name)) {
            return Err(format!("the model has an input named `{}` already", taken.name));
        }
        let (mut graph, first_state) = (builder.finish(outputs), inputs.len() - old.state.len());
        graph.inputs[first_state..].rotate_right(added.len());
        let moved = |&own: &usize| if own < first_state { own } else { own + added.len() };
        let written = Vec::from_iter(old.written.iter().map(moved));
        let new = (first_state..).zip(added);
        let new = new.map(|(at, name)| Parameter { name, kind: ParameterKind::Tensor(at) });
        Ok(Module {
            graph,
            parameters: old.parameters.iter().cloned().chain(new).collect(),
            state: old.state.clone(),
            result_count: outputs.len() - written.len(),
            written,
            symbol_count: builder.symbol_count(),
        })
    }
}
