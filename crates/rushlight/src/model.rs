//! A loaded model.

use std::collections::HashSet;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use rushlight_ir::{Module, State};
use rushlight_pt2::{Archive, WeightRole};
use rushlight_runtime::Program;

use crate::call::Call;
use crate::state::declared_names;
use crate::toolchain::Toolchain;
use crate::weights::weights_of;
use crate::{Gradient, Options, Port, Result, Session, load};

/// A compiled model. It never changes, is cheap to clone, and can be shared between threads.
///
/// The file stays mapped. While the model or a session of it lives, replace the file only by
/// renaming another over it, and never by writing to it.
#[derive(Clone)]
pub struct Model(pub(crate) Arc<Compiled>);

#[derive(Clone)]
pub(crate) struct Compiled {
    pub program: Arc<Program>,
    pub inputs: Vec<Port>,
    pub outputs: Arc<[Port]>,
    pub state: Vec<State>,
    pub call: Call,
    /// The names of the weights that are not state, and so may have been folded or packed.
    pub constants: Arc<[String]>,
    /// With the options, all that compiling it again takes.
    pub archive: Arc<Archive>,
    pub options: Options,
    pub toolchain: Toolchain,
    pub parameters: Arc<[String]>,
    /// How it was derived from the saved program, in order.
    pub gradients: Vec<Gradient>,
}

impl Compiled {
    /// Compiles a module that was derived from this one, and names its first outputs.
    pub fn sibling(&self, mut module: Module, names: &[String]) -> Result<Compiled> {
        let program = self.toolchain.plan(&mut module)?;
        let (inputs, mut outputs) = (Port::inputs(&module), Port::outputs(&module));
        outputs.iter_mut().zip(names).for_each(|(port, name)| port.rename(name));
        Ok(Compiled {
            program,
            inputs,
            outputs: outputs.into(),
            state: module.state,
            ..self.clone()
        })
    }
}

impl Model {
    /// Loads a file that `torch.export.save` wrote. Every operator that cannot run is named now.
    pub fn load(path: impl AsRef<Path>) -> Result<Model> {
        Model::load_with(path, Options::new())
    }

    /// As [`Model::load`], with choices.
    pub fn load_with(path: impl AsRef<Path>, options: Options) -> Result<Model> {
        let path = path.as_ref();
        let model = load::open(path, &options).and_then(|own| Model::verified(&own, &options));
        model.map_err(|error| error.in_file(path))
    }

    /// Loads a copy of a file's bytes.
    pub fn from_bytes(bytes: &[u8], options: Options) -> Result<Model> {
        Model::verified(&load::copy(bytes, &options)?, &options)
    }

    /// Loads several programs of one archive, in the order of `names`. Equal weights are held once,
    /// and what any of the programs writes is state in all of them, ready for
    /// [`Model::session_sharing`]. [`Options::program`] is not used.
    pub fn load_programs<N: AsRef<str>>(
        path: impl AsRef<Path>,
        names: impl IntoIterator<Item = N>,
        options: Options,
    ) -> Result<Vec<Model>> {
        let (path, names) = (path.as_ref(), Vec::from_iter(names));
        let names = Vec::from_iter(names.iter().map(N::as_ref));
        let models = load::open(path, &options).and_then(|archive| {
            load::verified(&archive, &options, || Model::compile_all(&archive, &names, &options))
        });
        models.map_err(|error| error.in_file(path))
    }

    fn verified(archive: &Arc<Archive>, options: &Options) -> Result<Model> {
        load::verified(archive, options, || Model::compile(archive.clone(), options.clone()))
    }

    pub(crate) fn compile(archive: Arc<Archive>, options: Options) -> Result<Model> {
        let toolchain = Toolchain::of(&options)?;
        Model::build(load::read(&archive, &options)?, toolchain, archive, options)
    }

    fn compile_all(
        archive: &Arc<Archive>,
        names: &[&str],
        options: &Options,
    ) -> Result<Vec<Model>> {
        let toolchain = Toolchain::of(options)?;
        let programs = load::read_all(archive, names, options)?;
        let mut written = HashSet::new();
        for saved in &programs {
            let state = load::lower(saved, toolchain.registry())?.state;
            written.extend(state.iter().flat_map(declared_names).map(String::from));
        }
        let compile = |(mut saved, name)| {
            weights_of(&mut saved)
                .for_each(|weight| weight.is_state = written.contains(&weight.name));
            Model::build(saved, toolchain.clone(), archive.clone(), options.clone().program(name))
        };
        programs.into_iter().zip(names.iter().copied()).map(compile).collect()
    }

    fn build(
        mut saved: rushlight_pt2::Program,
        toolchain: Toolchain,
        archive: Arc<Archive>,
        options: Options,
    ) -> Result<Model> {
        let (mut module, call) = (load::lower(&saved, toolchain.registry())?, Call::of(&saved));
        let state_names = module.state.iter().flat_map(|state| &state.names);
        let state_names = HashSet::<&String>::from_iter(state_names.map(|(name, _)| name));
        let constants = weights_of(&mut saved).map(|weight| weight.name.clone());
        let constants = constants.filter(|name| !state_names.contains(name)).collect();
        let parameters = weights_of(&mut saved).filter(|own| own.role == WeightRole::Parameter);
        let parameters = parameters.map(|weight| weight.name.clone()).collect();
        drop(saved);
        let program = toolchain.plan(&mut module)?;
        let (inputs, outputs) = (Port::inputs(&module), Port::outputs(&module).into());
        Ok(Model(Arc::new(Compiled {
            program,
            inputs,
            outputs,
            state: module.state,
            call,
            constants,
            archive,
            options,
            toolchain,
            parameters,
            gradients: Vec::new(),
        })))
    }

    /// The inputs, flattened, in the order that [`Session::run_into`] takes them.
    pub fn inputs(&self) -> &[Port] {
        &self.0.inputs
    }

    /// The outputs, flattened.
    pub fn outputs(&self) -> &[Port] {
        &self.0.outputs
    }

    /// The dotted names of the parameters.
    pub fn parameter_names(&self) -> impl Iterator<Item = &str> {
        self.0.parameters.iter().map(String::as_str)
    }

    /// The dotted names of the buffers, parameters and constants that the model writes to.
    pub fn state_names(&self) -> impl Iterator<Item = &str> {
        self.0.state.iter().flat_map(|state| &state.names).map(|(name, _)| &**name)
    }

    /// Memory for one caller, with state that starts from the saved values.
    pub fn session(&self) -> Result<Session> {
        Session::new(self, Default::default())
    }

    /// A session that shares with `other` all state that has the same name, as the programs of one
    /// archive may: see [`Model::load_programs`]. Sessions that share state take turns to run.
    pub fn session_sharing(&self, other: &Session) -> Result<Session> {
        Session::new(self, other.store())
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model")
            .field("inputs", &self.inputs())
            .field("outputs", &self.outputs())
            .finish_non_exhaustive()
    }
}
