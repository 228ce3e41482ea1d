//! Recognises files that are often mistaken for an export, so that the error can offer a remedy.

use std::fmt;

/// What a file turned out to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Foreign {
    Empty,
    GitLfsPointer,
    Html,
    TorchSave,
    TorchScript,
    AotInductor,
    ExecuTorch,
    Onnx,
    Safetensors,
    Gguf,
    /// A zip around one or more .pt2 files.
    Wrapped,
    OtherZip,
    Unknown,
}

/// The pickled magic number that starts a file in `torch.save`'s older format.
const LEGACY_TORCH_MAGIC: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

impl Foreign {
    /// Judges a file that is not a zip by its first bytes.
    pub(crate) fn of_bytes(bytes: &[u8]) -> Self {
        let head = &bytes[..bytes.len().min(512)];
        let text = head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head).trim_ascii_start();
        let holds = |haystack: &[u8], needle: &[u8]| {
            haystack.windows(needle.len()).any(|window| window.eq_ignore_ascii_case(needle))
        };
        match head {
            [] => Self::Empty,
            _ if head.starts_with(b"version https://git-lfs") => Self::GitLfsPointer,
            _ if text.starts_with(b"<") && holds(text, b"html") => Self::Html,
            [0x80, ..] if holds(head, LEGACY_TORCH_MAGIC) => Self::TorchSave,
            [b'G', b'G', b'U', b'F', ..] => Self::Gguf,
            [_, _, _, _, b'E', b'T', b'0'..=b'9', b'0'..=b'9', ..] => Self::ExecuTorch,
            // A 64-bit header length, then the JSON header.
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] => Self::Safetensors,
            // A protobuf's `ir_version`, then the tag of another field of `ModelProto`.
            [0x08, 1..=0x20, 0x12 | 0x1a | 0x22 | 0x28 | 0x32 | 0x3a | 0x42, ..] => Self::Onnx,
            _ => Self::Unknown,
        }
    }

    /// Judges a zip that holds no program by its entries' paths.
    pub(crate) fn of_entries<'a>(paths: impl Iterator<Item = &'a str> + Clone) -> Self {
        let any = |test: fn(&str) -> bool| paths.clone().any(test);
        if any(|path| path.contains("data/aotinductor/")) {
            Self::AotInductor
        } else if any(|path| path.ends_with("/constants.pkl")) {
            Self::TorchScript
        } else if any(|path| path.ends_with("/data.pkl")) {
            Self::TorchSave
        } else if any(|path| path.ends_with(".pt2")) {
            Self::Wrapped
        } else {
            Self::OtherZip
        }
    }
}

impl fmt::Display for Foreign {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const EXPORT: &str = "Export the PyTorch model with \
            `torch.export.save(torch.export.export(model, example_inputs), \"model.pt2\")`";
        const AGAIN: &str = "Download or copy it again";
        let (what, remedy) = match self {
            Self::Empty => ("is empty", AGAIN),
            Self::GitLfsPointer => {
                ("is a Git LFS pointer, not the model", "Fetch the model with `git lfs pull`")
            }
            Self::Html => (
                "is an HTML page, not a model",
                "Download it again from the file's direct address, signing in if the site asks",
            ),
            Self::TorchSave => ("was written by torch.save, which stores no graph", EXPORT),
            Self::TorchScript => ("is a TorchScript module, written by torch.jit.save", EXPORT),
            Self::AotInductor => {
                ("is an AOTInductor package: compiled code with no exported program", EXPORT)
            }
            Self::ExecuTorch => ("is an ExecuTorch program", EXPORT),
            Self::Onnx => ("is an ONNX model", EXPORT),
            Self::Safetensors => ("is in safetensors format: weights with no graph", EXPORT),
            Self::Gguf => ("is in GGUF format: weights with no graph", EXPORT),
            Self::Wrapped => ("is a zip with a .pt2 file inside", "Unpack it first"),
            Self::OtherZip => ("is a zip with no exported program in it", EXPORT),
            Self::Unknown => ("is not a .pt2 archive", EXPORT),
        };
        write!(f, "the file {what}. {remedy}")
    }
}
