//! Recognises tensors in a pickle by the fixed list of names that torch rebuilds them with.

use rushlight_ir::{DType, Storage};
use rustc_hash::FxHashMap;

use super::{Id, Object, Pickle};
use crate::blob::{Blob, copy_of};
use crate::error::{Result, damaged, unsupported};
use crate::weights::View;
use crate::zip::Zip;
use crate::{ReadError, WeightValue};

/// The most wrappers and inner tensors in one value. It also ends cycles.
const MAX_PIECES: usize = 64;
/// A pickle can refer to one object many times, so what is copied out of it is bounded by this
/// multiple of its size.
const MAX_EXPANSION: usize = 256;
/// Roughly the bytes that describe one tensor in memory.
const PIECE_COST: usize = 256;

/// Each dtype, its name in `torch`, and its storage class if it has one.
const DTYPES: [(DType, &str, Option<&str>); 21] = [
    (DType::Bool, "bool", Some("BoolStorage")),
    (DType::U8, "uint8", Some("ByteStorage")),
    (DType::I8, "int8", Some("CharStorage")),
    (DType::I16, "int16", Some("ShortStorage")),
    (DType::I32, "int32", Some("IntStorage")),
    (DType::I64, "int64", Some("LongStorage")),
    (DType::F16, "float16", Some("HalfStorage")),
    (DType::BF16, "bfloat16", Some("BFloat16Storage")),
    (DType::F32, "float32", Some("FloatStorage")),
    (DType::F64, "float64", Some("DoubleStorage")),
    (DType::C64, "complex64", Some("ComplexFloatStorage")),
    (DType::C128, "complex128", Some("ComplexDoubleStorage")),
    (DType::C32, "complex32", None),
    (DType::U16, "uint16", None),
    (DType::U32, "uint32", None),
    (DType::U64, "uint64", None),
    (DType::F8E4M3Fn, "float8_e4m3fn", None),
    (DType::F8E5M2, "float8_e5m2", None),
    (DType::F8E4M3Fnuz, "float8_e4m3fnuz", None),
    (DType::F8E5M2Fnuz, "float8_e5m2fnuz", None),
    (DType::F8E8M0Fnu, "float8_e8m0fnu", None),
];

/// Changes of sign that a tensor has yet to apply to its storage.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Signs {
    conjugated: bool,
    negated: bool,
}

/// An opened `torch.save` zip.
pub(crate) struct Saved<'a> {
    pub(crate) pickle: &'a Pickle<'a>,
    zip: &'a Zip,
    root: &'a str,
    storages: FxHashMap<&'a str, Storage>,
    signed_storages: FxHashMap<(Storage, DType, Signs), Storage>,
    pieces_left: usize,
    allowance: usize,
}

impl<'a> Saved<'a> {
    pub(crate) fn read<T>(
        bytes: Blob,
        path: &str,
        take: impl FnOnce(&mut Saved) -> Result<T>,
    ) -> Result<T> {
        let zip = &Zip::nested(bytes, path)?;
        let no_pickle = || damaged(format!("`{path}` holds no pickle"));
        let root = &zip.folder_of("data.pkl")?.ok_or_else(no_pickle)?;
        if zip.document(&format!("{root}byteorder"))?.is_some_and(|order| *order != *b"little") {
            return Err(unsupported(format!("`{path}` was saved on a big-endian machine")));
        }
        let bytes = zip.document(&format!("{root}data.pkl"))?.ok_or_else(no_pickle)?;
        let pickle = &Pickle::read(&bytes)?;
        let (storages, signed_storages) = Default::default();
        let allowance = bytes.len().saturating_mul(MAX_EXPANSION);
        take(&mut Saved { pickle, zip, root, storages, signed_storages, pieces_left: 0, allowance })
    }

    /// Counts bytes copied out of the pickle.
    fn spend(&mut self, bytes: usize) -> Result<()> {
        let left = self.allowance.checked_sub(bytes);
        self.allowance = left.ok_or_else(|| unsupported("a pickle repeats itself too often"))?;
        Ok(())
    }

    /// A copy of a string in the pickle.
    pub(crate) fn copy(&mut self, text: &str) -> Result<String> {
        self.spend(text.len() + 1).map(|()| text.to_owned())
    }

    /// Reads an object as a tensor or a tensor subclass. `name` is for messages.
    pub(crate) fn weight(&mut self, id: Id, name: &str) -> Result<WeightValue> {
        self.pieces_left = MAX_PIECES;
        self.value(id, name)
    }

    fn value(&mut self, id: Id, name: &str) -> Result<WeightValue> {
        match *self.pickle.get(id) {
            Object::Call { callee, arguments, .. } => self.rebuild(callee, arguments, None, name),
            _ => Err(unsupported(format!("`{name}` is not a tensor"))),
        }
    }

    fn rebuild(
        &mut self,
        function: Id,
        arguments: Id,
        state: Option<Id>,
        name: &str,
    ) -> Result<WeightValue> {
        self.pieces_left = (self.pieces_left.checked_sub(1))
            .ok_or_else(|| unsupported(format!("`{name}` has over {MAX_PIECES} parts")))?;
        self.spend(PIECE_COST)?;
        let (module, function) = self.global(function).ok_or_else(|| malformed(name))?;
        let arguments = self.pickle.sequence(arguments).ok_or_else(|| malformed(name))?;
        let no_values = |meta| Err(ReadError::WeightWithoutValues { name: name.into(), meta });
        match (module, function, arguments) {
            (
                "torch._utils",
                "_rebuild_tensor_v2",
                &[storage, offset, shape, strides, _, _, ref rest @ ..],
            ) => self.plain(storage, None, [offset, shape, strides], rest.first(), name),
            (
                "torch._utils",
                "_rebuild_tensor_v3",
                &[storage, offset, shape, strides, _, _, dtype, ref rest @ ..],
            ) => self.plain(storage, Some(dtype), [offset, shape, strides], rest.first(), name),
            (
                "torch._utils",
                "_rebuild_parameter"
                | "_rebuild_parameter_with_state"
                | "_rebuild_device_tensor_from_cpu_tensor",
                &[data, ..],
            ) => self.value(data, name),
            ("torch._tensor", "_rebuild_from_type_v2", &[function, _, arguments, state]) => {
                self.rebuild(function, arguments, Some(state), name)
            }
            ("torch._utils", "_rebuild_wrapper_subclass", &[class, ..]) => {
                self.subclass(class, state.ok_or_else(|| malformed(name))?, name)
            }
            (_, "_rebuild_meta_tensor_no_storage", _) => no_values(true),
            (_, "_reconstruct_fake_tensor", _) => no_values(false),
            (_, "_rebuild_sparse_tensor", _) => {
                Err(unsupported(format!("`{name}` is sparse; store it dense")))
            }
            _ => Err(unsupported(format!(
                "`{name}` is pickled as a call to `{module}.{function}`, which is not a known \
                 form of tensor. Code in a pickle is never run"
            ))),
        }
    }

    /// A subclass inside a subclass gives parts with dotted names.
    fn subclass(&mut self, class: Id, state: Id, name: &str) -> Result<WeightValue> {
        let (module, class) = self.global(class).ok_or_else(|| malformed(name))?;
        let (pickle, mut parts) = (self.pickle, Vec::new());
        for (attribute, id) in pickle.attributes(state) {
            let attribute = self.copy(attribute)?;
            let Object::Call { callee, .. } = *pickle.get(id) else { continue };
            // Other attributes, such as quantization settings, are already traced into the graph.
            if !self.global(callee).is_some_and(|(_, function)| function.starts_with("_rebuild_")) {
                continue;
            }
            match self.value(id, &format!("{name}.{attribute}"))? {
                WeightValue::Plain(tensor) => parts.push((attribute, tensor)),
                WeightValue::Subclass { parts: inner, .. } => parts.extend(
                    inner.into_iter().map(|(part, tensor)| (format!("{attribute}.{part}"), tensor)),
                ),
            }
        }
        Ok(WeightValue::Subclass { class: self.copy(&format!("{module}.{class}"))?, parts })
    }

    fn plain(
        &mut self,
        storage: Id,
        dtype: Option<Id>,
        geometry: [Id; 3],
        flags: Option<&Id>,
        name: &str,
    ) -> Result<WeightValue> {
        let (class, key) = self.storage_reference(storage).ok_or_else(|| malformed(name))?;
        let (_, spelling) = self.global(dtype.unwrap_or(class)).ok_or_else(|| malformed(name))?;
        let &(dtype, ..) = (DTYPES.iter())
            .find(|(_, own, storage)| *own == spelling || *storage == Some(spelling))
            .ok_or_else(|| unsupported(format!("`{name}` has an unknown dtype, `{spelling}`")))?;
        let view = self.view(dtype, geometry).ok_or_else(|| malformed(name))?;
        let storage = self.storage(key, name)?;
        let signs = flags.map(|&flags| self.signs(flags)).unwrap_or_default();
        view.over(self.signed(storage, dtype, signs, name)?, name).map(WeightValue::Plain)
    }

    fn global(&self, id: Id) -> Option<(&'a str, &'a str)> {
        match *self.pickle.get(id) {
            Object::Global(module, name) => Some((module, name)),
            _ => None,
        }
    }

    /// The class and key in `("storage", class, key, device, length)`.
    fn storage_reference(&self, id: Id) -> Option<(Id, &'a str)> {
        let Object::Persistent(reference) = *self.pickle.get(id) else { return None };
        let &[_, class, key, _, _] = self.pickle.sequence(reference)? else { return None };
        let Object::Str(key) = *self.pickle.get(key) else { return None };
        Some((class, key))
    }

    fn view(&self, dtype: DType, [offset, shape, strides]: [Id; 3]) -> Option<View> {
        let count = |&id: &Id| match *self.pickle.get(id) {
            Object::Int(value) => usize::try_from(value).ok(),
            _ => None,
        };
        let counts = |id| self.pickle.sequence(id)?.iter().map(count).collect::<Option<_>>();
        Some(View {
            dtype,
            shape: counts(shape)?,
            strides: counts(strides)?,
            offset: count(&offset)?,
        })
    }

    fn storage(&mut self, key: &'a str, name: &str) -> Result<Storage> {
        if let Some(known) = self.storages.get(key) {
            return Ok(known.clone());
        }
        let entry = format!("{}data/{key}", self.root);
        let payload = self.zip.payload(&entry)?;
        let payload =
            payload.ok_or_else(|| ReadError::MissingWeight { name: name.into(), entry })?;
        Ok(self.storages.entry(key).or_insert(payload.into_storage()?).clone())
    }

    fn signs(&self, flags: Id) -> Signs {
        let is_set = |flag| {
            (self.pickle.named_items(flags))
                .any(|(name, id)| name == flag && matches!(self.pickle.get(id), Object::Bool(true)))
        };
        Signs { conjugated: is_set("conj"), negated: is_set("neg") }
    }

    /// The storage with its pending changes of sign made, in a copy if there are any.
    fn signed(
        &mut self,
        storage: Storage,
        dtype: DType,
        signs: Signs,
        name: &str,
    ) -> Result<Storage> {
        if signs == Signs::default() {
            return Ok(storage);
        }
        if dtype.is_integral() || dtype.is_float8() {
            return Err(unsupported(format!("`{name}` is a lazily negated {dtype} tensor")));
        }
        let key = (storage, dtype, signs);
        if let Some(known) = self.signed_storages.get(&key) {
            return Ok(known.clone());
        }
        let mut copy = copy_of(key.0.bytes())?;
        let width = dtype.real().size();
        for (index, part) in copy.as_mut().chunks_exact_mut(width).enumerate() {
            let imaginary = dtype.is_complex() && index % 2 == 1;
            part[width - 1] ^= u8::from(signs.negated != (signs.conjugated && imaginary)) << 7;
        }
        Ok(self.signed_storages.entry(key).or_insert(Storage::new(copy)).clone())
    }
}

fn malformed(name: &str) -> ReadError {
    damaged(format!("`{name}` is not pickled as torch pickles a tensor"))
}
