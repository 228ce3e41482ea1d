//! Finds the values of parameters, buffers and constants.

use rushlight_ir::{DType, MAX_RANK, Storage, Tensor};
use rustc_hash::FxHashMap;

use crate::error::{Result, damaged, unsupported};
use crate::json::{self, PayloadConfig, STRIDED, Symbolic};
use crate::pickle::Saved;
use crate::zip::Zip;
use crate::{ReadError, WeightValue, graph};

/// Which of an archive's two collections of tensors a weight belongs in.
#[derive(Clone, Copy)]
pub(crate) enum Home {
    StateDict,
    Constants,
}

/// The paths at which one collection may be.
pub(crate) struct Shelf {
    /// From torch 2.9: a config, and the folder of the payloads that it names.
    pub(crate) config: String,
    pub(crate) folder: String,
    /// Before that: one pickled dict.
    pub(crate) pickled: String,
}

/// Where a tensor's elements lie in its storage.
pub(crate) struct View {
    pub(crate) dtype: DType,
    pub(crate) shape: Vec<usize>,
    pub(crate) strides: Vec<usize>,
    pub(crate) offset: usize,
}

impl View {
    pub(crate) fn over(&self, storage: Storage, name: &str) -> Result<Tensor> {
        let Self { dtype, shape, strides, offset } = self;
        if shape.len() != strides.len() || shape.len() > MAX_RANK {
            let (sizes, strides) = (shape.len(), strides.len());
            return Err(damaged(format!("`{name}` has {sizes} sizes and {strides} strides")));
        }
        let found = storage.bytes().len();
        Tensor::new(*dtype, shape.clone(), strides.clone(), *offset, storage).ok_or_else(|| {
            let (name, needed) = (name.to_owned(), self.bytes_needed());
            if found == 0 {
                ReadError::WeightWithoutValues { name, meta: false }
            } else if needed > found as u128 {
                ReadError::ShortWeight { name, needed, found }
            } else {
                damaged(format!("`{name}` has too many elements to count"))
            }
        })
    }

    fn bytes_needed(&self) -> u128 {
        (self.shape.iter().zip(&self.strides))
            .map(|(&size, &stride)| size.saturating_sub(1) as u128 * stride as u128)
            .fold(self.offset as u128 + 1, u128::saturating_add)
            .saturating_mul(self.dtype.size() as u128)
    }
}

enum Stored {
    Raw { path: String, view: View },
    Pickled { path: String },
    Read(WeightValue),
}

pub(crate) struct Weights<'z> {
    zip: &'z Zip,
    /// By [`Home`], then by dotted name.
    stored: [FxHashMap<String, Stored>; 2],
    /// By payload path, so that tied weights stay tied.
    storages: FxHashMap<String, Storage>,
    unpickled: FxHashMap<String, WeightValue>,
    shelves: [Shelf; 2],
}

impl<'z> Weights<'z> {
    pub(crate) fn new(zip: &'z Zip, shelves: [Shelf; 2]) -> Result<Self> {
        let stored = [list(zip, &shelves[0])?, list(zip, &shelves[1])?];
        let (storages, unpickled) = Default::default();
        Ok(Self { zip, stored, storages, unpickled, shelves })
    }

    pub(crate) fn value(&mut self, name: &str, home: Home) -> Result<WeightValue> {
        let missing =
            |entry: &str| ReadError::MissingWeight { name: name.into(), entry: entry.into() };
        let payload = |path: &str| self.zip.payload(path)?.ok_or_else(|| missing(path));
        let home = home as usize;
        match [home, 1 - home].into_iter().find_map(|home| self.stored[home].get(name)) {
            None => Err(damaged(format!(
                "the weight `{name}` is in neither `{}` nor `{}`",
                self.shelves[home].config, self.shelves[home].pickled
            ))),
            Some(Stored::Read(value)) => Ok(value.clone()),
            Some(Stored::Raw { path, view }) => {
                let storage = once(&mut self.storages, path, || payload(path)?.into_storage())?;
                view.over(storage, name).map(WeightValue::Plain)
            }
            Some(Stored::Pickled { path }) => once(&mut self.unpickled, path, || {
                Saved::read(payload(path)?, path, |saved| saved.weight(saved.pickle.root, name))
            }),
        }
    }
}

fn once<T: Clone>(
    cache: &mut FxHashMap<String, T>,
    path: &str,
    read: impl FnOnce() -> Result<T>,
) -> Result<T> {
    match cache.get(path) {
        Some(known) => Ok(known.clone()),
        None => Ok(cache.entry(path.to_owned()).or_insert(read()?).clone()),
    }
}

fn list(zip: &Zip, shelf: &Shelf) -> Result<FxHashMap<String, Stored>> {
    if let Some(text) = zip.document(&shelf.config)? {
        let saved: PayloadConfig = json::parse(&text, &format!("`{}`", shelf.config))?;
        let describe = |(name, payload): (String, json::Payload)| {
            let path = format!("{}{}", shelf.folder, payload.path_name);
            let stored = match payload.tensor_meta {
                Some(meta) if !payload.use_pickle => {
                    Stored::Raw { path, view: view(&name, &meta)? }
                }
                _ => Stored::Pickled { path },
            };
            Ok((name, stored))
        };
        return saved.config.0.into_iter().map(describe).collect();
    }
    let Some(dict) = zip.payload(&shelf.pickled)?.filter(|dict| !dict.is_empty()) else {
        return Ok(FxHashMap::default());
    };
    Saved::read(dict, &shelf.pickled, |saved| {
        let items: Vec<_> = saved.pickle.named_items(saved.pickle.root).collect();
        (items.into_iter())
            .map(|(name, id)| Ok((saved.copy(name)?, Stored::Read(saved.weight(id, name)?))))
            .collect()
    })
}

fn view(name: &str, meta: &json::TensorMeta) -> Result<View> {
    if meta.layout != STRIDED {
        return Err(unsupported(format!("the weight `{name}` is sparse; store it dense")));
    }
    let count = |saved: &Symbolic| {
        let value = match saved {
            Symbolic::Int(value) => usize::try_from(*value).ok(),
            _ => None,
        };
        value.ok_or_else(|| damaged(format!("the weight `{name}` has a bad size or stride")))
    };
    let shape: Vec<usize> = meta.sizes.iter().map(count).collect::<Result<_>>()?;
    if meta.device.kind == "meta" && !shape.contains(&0) {
        return Err(ReadError::WeightWithoutValues { name: name.to_owned(), meta: true });
    }
    let strides = meta.strides.iter().map(count).collect::<Result<_>>()?;
    let (dtype, offset) = (graph::dtype(meta.dtype)?, count(&meta.storage_offset)?);
    Ok(View { dtype, shape, strides, offset })
}
