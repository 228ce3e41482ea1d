//! Finds a node's source line and module in its metadata.

use std::sync::Arc;

use rushlight_ir::{Origin, SourceLine};
use rustc_hash::FxHashMap;
use serde_json::value::RawValue;

use crate::json::Metadata;

/// Results by the escaped text that they came from.
type Cache<'a, T> = FxHashMap<&'a str, Option<Arc<T>>>;

#[derive(Default)]
pub(crate) struct Origins<'a> {
    sources: Cache<'a, SourceLine>,
    modules: Cache<'a, str>,
}

impl<'a> Origins<'a> {
    /// Metadata only serves messages, so what cannot be understood is left out.
    pub(crate) fn of(&mut self, operator: Arc<str>, metadata: &Metadata<'a>) -> Origin {
        Origin {
            operator: Some(operator),
            source: cached(&mut self.sources, metadata.stack_trace, source_line),
            module: cached(&mut self.modules, metadata.nn_module_stack, module_path),
        }
    }
}

fn cached<'a, T: ?Sized>(
    cache: &mut Cache<'a, T>,
    escaped: Option<&'a RawValue>,
    read: fn(&str) -> Option<Arc<T>>,
) -> Option<Arc<T>> {
    let escaped = escaped?.get();
    let first_reading = || read(&serde_json::from_str::<String>(escaped).ok()?);
    cache.entry(escaped).or_insert_with(first_reading).clone()
}

fn source_line(trace: &str) -> Option<Arc<SourceLine>> {
    let mut chosen = None;
    let mut following = "";
    for text in trace.lines().rev().map(str::trim) {
        let Some((file, line)) = frame(text) else {
            following = text;
            continue;
        };
        let (code, users) = (std::mem::take(&mut following), !is_torch_file(file));
        if users || chosen.is_none() {
            chosen = Some(SourceLine { file: file.to_owned(), line, code: code.to_owned() });
        }
        if users {
            break;
        }
    }
    chosen.map(Arc::new)
}

/// Reads `File "model.py", line 12, in forward`.
fn frame(text: &str) -> Option<(&str, u32)> {
    let (file, rest) = text.strip_prefix("File \"")?.rsplit_once("\", line ")?;
    Some((file, rest.split(',').next()?.parse().ok()?))
}

fn is_torch_file(file: &str) -> bool {
    let file = file.replace('\\', "/");
    ["torch/", "<eval_with_key>"].iter().any(|start| file.starts_with(start))
        || ["-packages/torch/", "/torch/nn/", "/torch/_"].iter().any(|part| file.contains(part))
}

/// A stack is `key,path,class` for each module from the outermost, joined by semicolons.
fn module_path(stack: &str) -> Option<Arc<str>> {
    let (key_and_path, _class) = stack.rsplit(';').next()?.rsplit_once(',')?;
    let (_key, path) = key_and_path.rsplit_once(',')?;
    (!path.is_empty()).then(|| path.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    const TORCH_FRAME: &str = "  File \"lib/site-packages/torch/nn/modules/linear.py\", line 9, in \
                               forward\n    return F.linear(input)\n";

    #[test]
    fn the_innermost_frame_outside_torch_is_chosen() {
        let trace = format!(
            "File \"outer.py\", line 1, in f\n  g()\n  File \"net.py\", line 7, in forward\n    \
             y = self.fc(x)\n        ^^^^^^^^^^\n{TORCH_FRAME}"
        );
        assert_eq!(source_line(&trace).unwrap().to_string(), "net.py:7: y = self.fc(x)");
        assert_eq!(source_line(TORCH_FRAME).unwrap().line, 9);
        assert_eq!(source_line("no frames"), None);
    }

    #[test]
    fn the_model_itself_has_no_module_path() {
        assert_eq!(module_path("L__self__,,m.Net"), None);
        assert_eq!(module_path("L__self__,,m.Net;L__a,a.0,m.Block").as_deref(), Some("a.0"));
    }
}
