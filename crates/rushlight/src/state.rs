//! The storages that a model writes to, which last from one run to the next.

use std::sync::Arc;

use rushlight_ir::{AlignedBytes, Layout, State, layout};

use crate::{DType, Error, Result, Tensor, TensorView};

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
}

/// Where a named weight lies in its storage.
struct Named {
    start: usize,
    shape: Vec<usize>,
    strides: Vec<usize>,
}

impl Entry {
    fn reset(&mut self) {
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
        };
        entry.reset();
        self.entries.push(entry);
        Ok(self.entries.len() - 1)
    }

    #[inline]
    pub fn storages(&mut self) -> impl Iterator<Item = &mut [u8]> {
        self.entries.iter_mut().map(|entry| entry.bytes.as_mut())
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

    pub fn get(&self, name: &str) -> Result<Tensor> {
        let (position, Named { start, shape, strides }) = self.find(name)?;
        let Entry { saved, bytes } = &self.entries[position];
        Tensor::copied_from(TensorView::from_bytes(
            DType::of(saved.initial.dtype()),
            &bytes.as_ref()[start..],
            shape,
            strides,
        )?)
    }

    pub fn set(&mut self, name: &str, value: TensorView<'_>) -> Result<()> {
        let (position, Named { start, shape, strides }) = self.find(name)?;
        let Entry { saved, bytes } = &mut self.entries[position];
        let dtype = DType::of(saved.initial.dtype());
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
            &mut bytes.as_mut()[start..],
        );
        Ok(())
    }
}
