//! Runs a model on flat arguments.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use rushlight::unstable::{self, Leaf, RemoteTensor};
use rushlight_foreign::Argument;

use crate::errors::{InputError, detached, raised};
use crate::remote::GpuArray;
use crate::results::{Handed, Results};
use crate::{arrays, capsules, values};

/// How long a loop runs between two looks for Ctrl-C, each of which takes the GIL.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

/// Its callers take turns.
#[pyclass(frozen, module = "rushlight._native")]
pub struct Session {
    model: rushlight::Model,
    memory: Mutex<(rushlight::Session, Results)>,
}

/// A request to stop, for `Session.set_cancel`. Any thread may make it.
#[pyclass(frozen, module = "rushlight")]
pub struct Cancel(rushlight::Cancel);

#[pymethods]
impl Cancel {
    #[new]
    fn new() -> Cancel {
        Cancel(rushlight::Cancel::new())
    }

    /// Stops the calls of every session that has it: those under way, and all later ones.
    fn cancel(&self) {
        self.0.cancel();
    }
}

/// Runs Python's signal handlers now and then, and leaves their exception pending.
pub fn stop_on_signals(session: &mut rushlight::Session) {
    let mut last_look = Instant::now();
    unstable::set_interrupt(session, move || {
        if last_look.elapsed() < SIGNAL_INTERVAL {
            return false;
        }
        last_look = Instant::now();
        Python::try_attach(|py| py.check_signals().map_err(|error| error.restore(py)).is_err())
            .unwrap_or(false)
    });
}

/// A DLPack capsule or a NumPy array.
#[inline]
pub fn wrapped(py: Python<'_>, result: Handed, as_capsule: bool) -> PyResult<Bound<'_, PyAny>> {
    if as_capsule { capsules::owning(py, result) } else { arrays::owning(py, result) }
}

impl Session {
    /// It may wait for the other session's turn, so call it without the GIL.
    pub fn new(model: &rushlight::Model, sharing: Option<&Session>) -> rushlight::Result<Session> {
        let mut session = match sharing {
            Some(other) => model.session_sharing(&other.lock().0),
            None => model.session(),
        }?;
        stop_on_signals(&mut session);
        Ok(Session { model: model.clone(), memory: Mutex::new((session, Results::default())) })
    }

    #[inline]
    fn lock(&self) -> MutexGuard<'_, (rushlight::Session, Results)> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for its turn without the GIL, which the thread whose turn it is may need.
    #[inline]
    fn in_turn<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut rushlight::Session, &mut Results) -> rushlight::Result<T> + Send,
    ) -> PyResult<T> {
        detached(py, || {
            let (session, results) = &mut *self.lock();
            work(session, results)
        })
    }

    /// Tensors stay on the GPU, and numbers come to the host.
    #[cold]
    fn run_on_gpu<'py>(
        &self,
        py: Python<'py>,
        arguments: &mut [Argument],
        as_capsules: bool,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let results = self.in_turn(py, |session, _| {
            unstable::run_on_gpu(
                session,
                rushlight_foreign::inputs(arguments, self.model.inputs())?,
            )
        })?;
        let leaves = unstable::call(&self.model).outputs.iter();
        let mut leaves = leaves.filter(|leaf| matches!(leaf, Leaf::Tensor | Leaf::Scalar));
        let handed = |result: RemoteTensor| match leaves.next() {
            Some(Leaf::Scalar) => {
                wrapped(py, result.downloaded().map_err(raised)?.into(), as_capsules)
            }
            _ => Ok(Bound::new(py, GpuArray(result.into()))?.into_any()),
        };
        results.into_iter().map(handed).collect()
    }
}

#[pymethods]
impl Session {
    fn run<'py>(
        &self,
        py: Python<'py>,
        inputs: Vec<Bound<'py, PyAny>>,
        as_capsules: bool,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let ports = self.model.inputs();
        if inputs.len() != ports.len() {
            return Err(InputError::new_err(format!("the model takes {} inputs", ports.len())));
        }
        // SAFETY: `inputs` outlives the arguments.
        let mut arguments = unsafe { values::arguments(&inputs, ports) }?;
        if arguments.iter().any(Argument::is_on_gpu) {
            return self.run_on_gpu(py, &mut arguments, as_capsules);
        }
        let results = self.in_turn(py, |session, results| {
            let inputs = rushlight_foreign::inputs(&mut arguments, ports)?;
            session.run_into(inputs, results.refilled())?;
            Ok(results.hand_over())
        })?;
        results.into_iter().map(|result| wrapped(py, result, as_capsules)).collect()
    }

    fn state<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        arrays::owning(py, self.in_turn(py, |session, _| session.state(name))?.into())
    }

    fn set_state(&self, py: Python<'_>, name: &str, value: &Bound<'_, PyAny>) -> PyResult<()> {
        let value = values::copied(name, value)?;
        self.in_turn(py, |session, _| session.set_state(name, value.view()))
    }

    fn reset(&self, py: Python<'_>) -> PyResult<()> {
        self.in_turn(py, |session, _| {
            session.reset();
            Ok(())
        })
    }

    fn set_cancel(&self, py: Python<'_>, cancel: &Cancel) -> PyResult<()> {
        self.in_turn(py, |session, _| {
            session.set_cancel(&cancel.0);
            Ok(())
        })
    }

    fn seed(&self, py: Python<'_>, seed: u64) -> PyResult<()> {
        self.in_turn(py, |session, _| {
            session.seed(seed);
            Ok(())
        })
    }
}
