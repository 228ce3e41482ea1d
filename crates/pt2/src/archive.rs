//! An archive's layout, and the assembly of a program from its entries.

use std::fmt;
use std::path::Path;

use rushlight_ir::Bytes;

use crate::blob::{Blob, copy_of};
use crate::error::{Result, damaged, excerpt, unsupported};
use crate::graph::GraphReader;
use crate::symbolic::{self, Symbols};
use crate::weights::{Shelf, Weights};
use crate::zip::Zip;
use crate::{
    CallSignature, Foreign, Program, ReadError, Sample, checksums, encoding, json, samples,
    signature,
};

/// Where torch 2.6 and 2.7 put their only program.
const FLAT_PROGRAM: &str = "serialized_exported_program.json";
/// The name that `torch.export.save` gives its program.
const DEFAULT_NAME: &str = "model";

/// Past one of these, an archive is refused.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub nodes: usize,
    pub nesting: usize,
    pub inflated_bytes: usize,
}

impl Limits {
    pub const NONE: Limits =
        Limits { nodes: usize::MAX, nesting: usize::MAX, inflated_bytes: usize::MAX };
}

/// An opened .pt2 file. The weights of its programs keep its bytes alive on their own.
pub struct Archive {
    zip: Zip,
    /// The top folder with its final `/`, or nothing.
    root: String,
    flat: bool,
    names: Vec<String>,
    limits: Limits,
}

impl Archive {
    /// Maps a file. While the archive or any weight from it is alive, replace the file only by
    /// renaming another over it: a write to it changes the weights or ends the process.
    pub fn open(path: &Path, limits: Limits) -> Result<Self> {
        Self::new(Blob::open(path)?, limits)
    }

    /// Reads an archive from a copy of `bytes`.
    pub fn from_bytes(bytes: impl AsRef<[u8]>, limits: Limits) -> Result<Self> {
        Self::new(copy_of(bytes.as_ref())?.into(), limits)
    }

    fn new(bytes: Blob, limits: Limits) -> Result<Self> {
        let zip = Zip::new(bytes)?.inflating_to_at_most(limits.inflated_bytes)?;
        let foreign = |zip: &Zip| ReadError::NotAnExport(Foreign::of_entries(zip.paths()));
        let Some(root) = zip.folder_of("archive_format")? else {
            let root = zip.folder_of(FLAT_PROGRAM)?.ok_or_else(|| foreign(&zip))?;
            return Ok(Self {
                zip,
                root,
                flat: true,
                names: vec![DEFAULT_NAME.to_owned()],
                limits,
            });
        };
        let models = format!("{root}models/");
        let mut names: Vec<String> = (zip.paths())
            .filter_map(|path| path.strip_prefix(&models)?.strip_suffix(".json"))
            // macOS leaves `._NAME` files beside the real ones.
            .filter(|name| !name.starts_with("._"))
            .map(str::to_owned)
            .collect();
        names.sort_by_key(|name| (name != DEFAULT_NAME, name.clone()));
        if names.is_empty() {
            return Err(foreign(&zip));
        }
        let archive = Self { zip, root, flat: false, names, limits };
        archive.require("archive_format", "pt2")?;
        archive.require("archive_version", "0")?;
        archive.require("byteorder", "little")?;
        Ok(archive)
    }

    fn require(&self, entry: &str, expected: &str) -> Result<()> {
        match self.zip.document(&format!("{}{entry}", self.root))? {
            Some(found) if found.trim_ascii() != expected.as_bytes() => Err(unsupported(format!(
                "the archive's {entry} is `{}`, and only `{expected}` can be read",
                excerpt(&String::from_utf8_lossy(&found))
            ))),
            _ => Ok(()),
        }
    }

    /// Verifies the checksums of large tensors, which reading a program leaves out, while `work` runs.
    pub fn verify_during<T, E>(
        &self,
        threads: usize,
        work: impl FnOnce() -> Result<T, E>,
    ) -> Result<Result<T, E>> {
        let claims = self.zip.unverified(|path| !path.ends_with(".json"))?;
        checksums::verify_during(&claims, threads, work)
    }

    /// The whole file.
    pub fn bytes(&self) -> &[u8] {
        self.zip.bytes()
    }

    /// The programs' names, of which there is at least one: `model` first, then the rest sorted.
    pub fn program_names(&self) -> &[String] {
        &self.names
    }

    pub fn program(&self, name: &str) -> Result<Program> {
        let text = self.program_text(name)?;
        encoding::check_version(self.extra_file(encoding::EXTRA_FILE)?.as_deref())?;
        let saved = json::program(&text)?;
        let module = saved.graph_module;
        let call =
            CallSignature::read(&module.module_call_graph, &module.treespec_namedtuple_fields)?;
        let mut symbols = Symbols::new(&saved.range_constraints, &module.graph)?;
        let graph = GraphReader::new(&mut symbols, saved.schema_version, self.limits)
            .graph(module.graph)?;

        let mut weights = Weights::new(&self.zip, self.shelves(name))?;
        let inputs = signature::inputs(module.signature.input_specs, &graph, &mut weights)?;
        let outputs = signature::outputs(module.signature.output_specs, &graph, &inputs)?;

        let mut guards = symbols.derived_ranges()?;
        guards.extend(symbolic::guards(&saved.guards_code, &call, &graph, &inputs)?);
        let (symbols, torch_version) = (symbols.into_list(), saved.torch_version);
        text.release();
        Ok(Program { graph, inputs, outputs, symbols, guards, call, torch_version })
    }

    /// The inputs that the program was exported with, one for each of its graph's inputs of kind
    /// `User` or `Fixed`, in order; `None` if they were not saved.
    pub fn sample_inputs(&self, name: &str) -> Result<Option<Vec<Sample>>> {
        let text = self.program_text(name)?;
        let path = match self.flat {
            true => format!("{}serialized_example_inputs.pt", self.root),
            false => format!("{}data/sample_inputs/{name}.pt", self.root),
        };
        let Some(saved) = self.zip.payload(&path)?.filter(|saved| !saved.is_empty()) else {
            return Ok(None);
        };
        let module = json::parse::<json::CallOnly>(&text, "the program")?.graph_module;
        let call =
            CallSignature::read(&module.module_call_graph, &module.treespec_namedtuple_fields)?;
        samples::read(saved, &path, &call.inputs)
    }

    /// One of the `extra_files` given to `torch.export.save`.
    pub fn extra_file(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let folder = if self.flat { "extra_files" } else { "extra" };
        let entry = self.zip.document(&format!("{}{folder}/{name}", self.root))?;
        Ok(entry.map(|bytes| bytes.to_vec()))
    }

    fn program_text(&self, name: &str) -> Result<Blob> {
        if !self.names.iter().any(|known| known == name) {
            let available = self.names.clone();
            return Err(ReadError::NoSuchProgram { name: name.to_owned(), available });
        }
        let path = match self.flat {
            true => format!("{}{FLAT_PROGRAM}", self.root),
            false => format!("{}models/{name}.json", self.root),
        };
        let text =
            self.zip.document(&path)?.ok_or_else(|| damaged(format!("it lacks `{path}`")))?;
        if self.flat { Ok(copy_of(&json::quote_non_finite(&text))?.into()) } else { Ok(text) }
    }

    /// Where the state dict and the constants may be.
    fn shelves(&self, name: &str) -> [Shelf; 2] {
        [("weights", "state_dict"), ("constants", "constants")].map(|(kind, flat_name)| {
            let folder = format!("{}data/{kind}/", self.root);
            let pickled = match self.flat {
                true => format!("{}serialized_{flat_name}.pt", self.root),
                false => format!("{folder}{name}.pt"),
            };
            Shelf { config: format!("{folder}{name}_{kind}_config.json"), folder, pickled }
        })
    }
}

impl fmt::Debug for Archive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Archive").field("programs", &self.names).finish_non_exhaustive()
    }
}
