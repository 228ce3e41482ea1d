//! The only way by which a manifest's own text reaches code or a file's name.

use std::fmt;

use crate::manifest::quoted;

const LONGEST: usize = 64;

/// With the lower-case macros that common compilers and headers define.
const CPP_KEYWORDS: &str = "alignas alignof and and_eq asm assert auto bitand bitor bool break \
    case catch char char16_t char32_t char8_t class co_await co_return co_yield compl concept \
    const const_cast consteval constexpr constinit continue decltype default delete do double \
    dynamic_cast else enum errno explicit export extern false float for friend goto if inline int \
    linux long mutable namespace new noexcept not not_eq nullptr operator or or_eq private \
    protected public register reinterpret_cast requires return short signed sizeof static \
    static_assert static_cast stderr stdin stdout struct switch template this thread_local throw \
    true try typedef typeid typename union unix unsigned using virtual void volatile wchar_t \
    while xor xor_eq";

const RUST_KEYWORDS: &str = "Self abstract as async await become box break const continue crate \
    do dyn else enum extern false final fn for gen if impl in let loop macro match mod move mut \
    override priv pub ref return self static struct super trait true try type typeof unsafe \
    unsized use virtual where while yield";

/// Names that generated code relies on, in either language.
const TAKEN: &str = "Argument Backend Call Compiled DType DeviceGuard Error Gradient Kernel NULL Option \
    Outcome Output Plugin Registry Result Scalar SymInt Tensor TensorMut Value Vec abi f64 i64 \
    backend call declarations int64_t main make_backend register_autograd register_kernels \
    registry results rushlight rushlight_plugin size_t std str values";

fn is_among(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|own| own == word)
}

pub fn is_cpp_keyword(word: &str) -> bool {
    is_among(CPP_KEYWORDS, word)
}

pub fn is_rust_keyword(word: &str) -> bool {
    is_among(RUST_KEYWORDS, word)
}

/// ASCII letters, digits and underscores, starting with a letter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identifier(String);

impl Identifier {
    /// One that is only ever a part of longer names, and so may be a keyword.
    pub fn part(key: &str, text: &str) -> Result<Identifier, String> {
        let is_word = text.starts_with(|first: char| first.is_ascii_alphabetic())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_word || text.len() > LONGEST {
            return Err(format!(
                "{} in `{key}` is not an identifier: it must be a letter and then letters, \
                 digits or underscores, {LONGEST} at most",
                quoted(text)
            ));
        }
        Ok(Identifier(text.into()))
    }

    pub fn whole(key: &str, text: &str) -> Result<Identifier, String> {
        let identifier = Identifier::part(key, text)?;
        if is_cpp_keyword(text) || is_rust_keyword(text) {
            return Err(format!("`{text}` in `{key}` is a keyword of C++ or Rust"));
        }
        if is_among(TAKEN, text) {
            return Err(format!("`{text}` in `{key}` is a name that the generated code uses"));
        }
        Ok(identifier)
    }

    pub fn with_suffix(&self, suffix: &'static str) -> Identifier {
        Identifier(format!("{self}{suffix}"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Identifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
