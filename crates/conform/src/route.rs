//! Compiles and runs a program, with or without the device.

use std::sync::Arc;

use rushlight_backend::{Backend, Registry};
use rushlight_compile::Folder;
use rushlight_custom::{Device, Library};
use rushlight_ir::{AlignedBytes, DType, Module, Storage, Tensor};
use rushlight_pt2::Program;
use rushlight_reference::Reference;
use rushlight_runtime::{Data, Fault, Given, Machine, Owned};

use crate::Result;

#[derive(Clone)]
pub struct Route {
    pub registry: Registry,
    /// The reference evaluator is the last.
    backends: Vec<Arc<dyn Backend>>,
}

impl Route {
    pub fn to_reference(library: &Library) -> Route {
        Route { registry: library.install("reference"), backends: vec![Arc::new(Reference)] }
    }

    pub fn to_device(library: &Library, device: Arc<dyn Device>) -> Route {
        let mut registry = library.install(device.name());
        rushlight_plugin::register(&mut registry);
        Route { registry, backends: vec![device, Arc::new(Reference)] }
    }

    pub fn lower(&self, program: &Program) -> Result<Module> {
        rushlight_ops::lower(program, &self.registry).map_err(|error| error.to_string())
    }

    pub fn run_program(
        &self,
        program: &Program,
        inputs: &[(String, Tensor)],
    ) -> Result<Vec<Tensor>> {
        self.run(self.lower(program)?, inputs)
    }

    /// Gives the results, and then each input and state as the run left it.
    pub fn run(&self, mut module: Module, inputs: &[(String, Tensor)]) -> Result<Vec<Tensor>> {
        let backends = Vec::from_iter(self.backends.iter().map(|backend| &**backend));
        rushlight_compile::simplify(&mut module, &Folder::new(&self.registry, usize::MAX))
            .map_err(text)?;
        rushlight_compile::decompose(
            &mut module,
            &backends,
            &Folder::new(&self.registry, usize::MAX),
        )
        .map_err(text)?;
        let program = rushlight_runtime::Program::compile(&module, &backends, &self.registry);
        let mut machine = Machine::new(program.map_err(text)?.into());

        let tensors = inputs.iter().map(|(_, tensor)| tensor);
        let tensors = tensors.chain(module.state.iter().map(|state| &state.initial));
        let tensors = tensors.map(|own| own.to_contiguous().ok_or("there is not enough memory"));
        let tensors = tensors.collect::<std::result::Result<Vec<_>, _>>()?;
        let mut copies =
            Vec::from_iter(tensors.iter().map(|own| AlignedBytes::copied_from(own.bytes())));
        let (input_copies, state_copies) = copies.split_at_mut(inputs.len());
        let mut run = machine.start();
        for (((name, _), tensor), copy) in inputs.iter().zip(&tensors).zip(input_copies) {
            let position = module.parameters.iter().position(|own| own.name == *name);
            let position = position.ok_or_else(|| format!("`{name}` is not an input"))?;
            let (dtype, shape, strides) = (tensor.dtype(), tensor.shape(), tensor.strides());
            let data = Data::Exclusive(copy.as_mut());
            run.give(position, Given::Tensor { dtype, shape, strides, data }).map_err(describe)?;
        }
        let first_state = module.graph.inputs.len() - module.state.len();
        for (position, copy) in (first_state..).zip(state_copies) {
            run.give_state(position, copy.as_mut());
        }
        let empty = Owned { dtype: DType::F32, shape: vec![0], bytes: AlignedBytes::default() };
        let mut results = vec![empty; module.result_count];
        run.finish(&mut results, |result| result).map_err(describe)?;

        let written = tensors.iter().zip(copies).map(|(tensor, bytes)| Owned {
            dtype: tensor.dtype(),
            shape: tensor.shape().to_vec(),
            bytes,
        });
        let tensor = |own: Owned| Tensor::contiguous(own.dtype, own.shape, Storage::new(own.bytes));
        let all: Option<_> = results.into_iter().chain(written).map(tensor).collect();
        Ok(all.ok_or("a result does not fill its shape")?)
    }
}

fn text(error: impl ToString) -> String {
    error.to_string()
}

fn describe(fault: Fault) -> String {
    match fault {
        Fault::Input(message)
        | Fault::Memory(message)
        | Fault::Stopped(message)
        | Fault::Model { message, .. } => message,
    }
}
