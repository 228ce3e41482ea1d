//! A loaded model.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use rushlight_ir::State;
use rushlight_pt2::Archive;
use rushlight_runtime::Program;

use crate::call::Call;
use crate::{Error, Options, Port, Result, Session, load};

/// A compiled model. It never changes, is cheap to clone, and can be shared between threads.
///
/// The file stays mapped. While the model or a session of it lives, replace the file only by
/// renaming another over it, and never by writing to it.
#[derive(Clone)]
pub struct Model(pub(crate) Arc<Compiled>);

pub(crate) struct Compiled {
    pub program: Arc<Program>,
    pub inputs: Vec<Port>,
    pub outputs: Arc<[Port]>,
    pub state: Vec<State>,
    pub call: Call,
    /// With the options, all that compiling it again takes.
    pub archive: Arc<Archive>,
    pub options: Options,
}

impl Model {
    /// Loads a file that `torch.export.save` wrote. Every operator that cannot run is named now.
    pub fn load(path: impl AsRef<Path>) -> Result<Model> {
        Model::load_with(path, Options::new())
    }

    /// As [`Model::load`], with choices.
    pub fn load_with(path: impl AsRef<Path>, options: Options) -> Result<Model> {
        let path = path.as_ref();
        let model = Archive::open(path)
            .map_err(load::read_error)
            .and_then(|archive| Model::compile(archive.into(), options));
        model.map_err(|error| error.in_file(path))
    }

    /// Loads a copy of a file's bytes.
    pub fn from_bytes(bytes: &[u8], options: Options) -> Result<Model> {
        Model::compile(Archive::from_bytes(bytes).map_err(load::read_error)?.into(), options)
    }

    pub(crate) fn compile(archive: Arc<Archive>, options: Options) -> Result<Model> {
        let backend = load::backend(&options)?;
        let saved = load::read(&archive, &options)?;
        let (mut module, call) = (load::lower(&saved)?, Call::of(&saved));
        drop(saved);
        load::simplify(&mut module, &*backend)?;
        let program = Program::compile(&module, &[&*backend], load::registry())
            .map_err(Error::unsupported)?;
        let (inputs, outputs) = (Port::inputs(&module), Port::outputs(&module).into());
        Ok(Model(Arc::new(Compiled {
            program: program.into(),
            inputs,
            outputs,
            state: module.state,
            call,
            archive,
            options,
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

    /// The dotted names of the buffers, parameters and constants that the model writes to.
    pub fn state_names(&self) -> impl Iterator<Item = &str> {
        self.0.state.iter().flat_map(|state| &state.names).map(|(name, _)| &**name)
    }

    /// Memory for one caller, with state that starts from the saved values.
    pub fn session(&self) -> Result<Session> {
        Session::new(self, Default::default())
    }

    /// A session that shares with `other` all state that has the same name, as the programs of one
    /// archive may. Sessions that share state take turns to run.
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
