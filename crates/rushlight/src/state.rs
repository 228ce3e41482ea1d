//! The storages that a model writes to, which last from one run to the next.

use std::sync::Arc;

use rushlight_backend::{Allocation, Memory};
use rushlight_ir::{AlignedBytes, Layout, State, layout};
use rushlight_runtime::Run;

use crate::{DType, Error, ErrorKind, Result, Tensor, TensorView};

/// The state of one session, or of several that share it.
#[derive(Default)]
pub struct Store {
    entries: Vec<Entry>,
    /// For each model that has joined, the names of its weights that are not state.
    constants: Vec<Arc<[String]>>,
}

/// The names that the model's author gave. Export numbers the other constants of each program anew.
pub fn declared_names(state: &State) -> impl Iterator<Item = &str> {
    let names = state.names.iter().map(|(name, _)| &**name);
    names.filter(|name| !name.split('.').any(|part| part.starts_with("lifted_tensor_")))
}

struct Entry {
    saved: State,
    bytes: AlignedBytes,
    /// While there is one, it holds the state, and `bytes` is out of date.
    remote: Option<Allocation>,
}

/// Where a named weight lies in its storage.
struct Named {
    start: usize,
    shape: Vec<usize>,
    strides: Vec<usize>,
}

impl Entry {
    #[inline]
    fn on_host(&mut self) -> Result<&mut [u8]> {
        if let Some(remote) = &mut self.remote {
            let memory = remote.memory().clone();
            let outcome = remote.lend().download(&*memory, self.bytes.as_mut());
            outcome.map_err(|message| Error::new(ErrorKind::Run, message))?;
            self.remote = None;
        }
        Ok(self.bytes.as_mut())
    }

    fn on_device(&mut self, memory: &Arc<dyn Memory>) -> Result<&mut Allocation> {
        let remote = match self.remote.take_if(|own| own.memory().location() == memory.location()) {
            Some(remote) => remote,
            None => Allocation::of(memory.clone(), self.on_host()?)
                .map_err(|message| Error::new(ErrorKind::Memory, message))?,
        };
        Ok(self.remote.insert(remote))
    }

    fn reset(&mut self) {
        self.remote = None;
        let initial = &self.saved.initial;
        layout::gather(
            initial.bytes(),
            initial.dtype().size(),
            initial.shape(),
            initial.strides(),
            self.bytes.as_mut(),
        );
    }

    fn find(&self, name: &str) -> Option<Named> {
        let (_, Layout { shape, strides, offset }) =
            self.saved.names.iter().find(|(own, _)| own == name)?;
        let start = offset.known_usize()? * self.saved.initial.dtype().size();
        Some(Named { start, shape: layout::known(shape)?, strides: layout::known(strides)? })
    }
}

impl Store {
    /// Refuses a model that would miss writes of those that have joined, or whose writes they would.
    pub fn admit(&mut self, state: &[State], constants: &Arc<[String]>) -> Result<()> {
        let held = || self.entries.iter().map(|entry| &entry.saved);
        let is_among = |name: &str, names: &[String]| names.iter().any(|own| own == name);
        let stale = held().flat_map(declared_names).find(|name| is_among(name, constants));
        let mut given = state.iter().flat_map(declared_names);
        if let Some(name) =
            stale.or(given.find(|name| self.constants.iter().any(|own| is_among(name, own))))
        {
            return Err(Error::input(format!(
                "`{name}` cannot be shared: it is a constant in one of the models; load them \
                 together with load_programs"
            )));
        }
        let is_nameless = |state: &&State| declared_names(state).next().is_none();
        if let Some(nameless) = held().find(is_nameless).and(state.iter().find(is_nameless)) {
            return Err(Error::input(format!(
                "`{}` cannot be shared: export made its name up; register it as a buffer",
                nameless.names[0].0
            )));
        }
        if !self.constants.iter().any(|own| Arc::ptr_eq(own, constants)) {
            self.constants.push(constants.clone());
        }
        Ok(())
    }

    /// The position of a storage, which is added unless one with any of its names is here.
    pub fn join(&mut self, state: &State) -> Result<usize> {
        for (position, entry) in self.entries.iter().enumerate() {
            let Some(name) = declared_names(state).find(|name| entry.find(name).is_some()) else {
                continue;
            };
            let [own, other] = [&entry.saved, state].map(|State { initial, names }| {
                (initial.dtype(), initial.count(), names.iter().find(|(own, _)| own == name))
            });
            if own != other {
                return Err(Error::input(format!(
                    "`{name}` cannot be shared: the two models give it different dtypes or shapes"
                )));
            }
            return Ok(position);
        }
        let length = state.initial.count() * state.initial.dtype().size();
        let mut entry = Entry {
            saved: state.clone(),
            bytes: AlignedBytes::zeroed(length).ok_or_else(|| Error::memory(length))?,
            remote: None,
        };
        entry.reset();
        self.entries.push(entry);
        Ok(self.entries.len() - 1)
    }

    /// Lends each storage as its graph input, if it has one, from where the program wants it.
    #[inline]
    pub fn lend<'a>(&'a mut self, inputs: &[Option<usize>], run: &mut Run<'a>) -> Result<()> {
        for (entry, &input) in self.entries.iter_mut().zip(inputs) {
            let Some(input) = input else { continue };
            match run.device_for_state(input) {
                Some(memory) => run.give_remote_state(input, entry.on_device(memory)?.lend()),
                None => run.give_state(input, entry.on_host()?),
            }
        }
        Ok(())
    }

    pub fn reset(&mut self) {
        self.entries.iter_mut().for_each(Entry::reset);
    }

    pub fn reset_one(&mut self, name: &str) -> Result<()> {
        let mut fresh = Store::default();
        fresh.join(&self.entries[self.find(name)?.0].saved)?;
        self.set(name, fresh.get(name)?.view())
    }

    fn find(&self, name: &str) -> Result<(usize, Named)> {
        let found = self
            .entries
            .iter()
            .enumerate()
            .find_map(|(position, entry)| Some((position, entry.find(name)?)));
        let names =
            self.entries.iter().flat_map(|entry| &entry.saved.names).map(|(name, _)| &**name);
        found.ok_or_else(|| Error::unknown("state", name, names))
    }

    pub fn get(&mut self, name: &str) -> Result<Tensor> {
        let (position, Named { start, shape, strides }) = self.find(name)?;
        let entry = &mut self.entries[position];
        Tensor::copied_from(TensorView::from_bytes(
            DType::of(entry.saved.initial.dtype()),
            &entry.on_host()?[start..],
            shape,
            strides,
        )?)
    }

    pub fn set(&mut self, name: &str, value: TensorView<'_>) -> Result<()> {
        let (position, Named { start, shape, strides }) = self.find(name)?;
        let entry = &mut self.entries[position];
        let dtype = DType::of(entry.saved.initial.dtype());
        if (value.dtype(), value.shape()) != (dtype, &shape) {
            return Err(Error::input(format!(
                "`{name}` is given as {}{:?}, but it must be {dtype}{shape:?}",
                value.dtype(),
                value.shape()
            )));
        }
        layout::scatter(
            Tensor::copied_from(value)?.as_bytes(),
            dtype.size(),
            &shape,
            &strides,
            &mut entry.on_host()?[start..],
        );
        Ok(())
    }
}
