//! Where PyTorch's record of how a tensor was made differs from how its elements were made.

use rushlight_ir::Var;

use super::alias::Alias;
use super::scope::Named;

/// `(value, source?)` gives the value, whose gradient goes to the source or nowhere. It has no
/// kernel: differentiation removes it.
pub const REDIRECT: &str = "gradients::redirect";

/// Gives its input, and makes it an error for a gradient to pass. It has no kernel either.
pub const DEAD_END: &str = "gradients::dead_end";

/// What lowering makes of `detach` and of no-grad regions.
#[derive(Clone, Copy, PartialEq)]
pub enum History {
    Ignored,
    Recorded,
    /// Inside a no-grad region.
    Paused,
}

pub fn redirect<'b>(value: Var<'b>, source: Option<Var<'b>>) -> Var<'b> {
    let inputs = Vec::from_iter([value].into_iter().chain(source));
    value.builder.kernel(REDIRECT, &inputs, &[], vec![value.ty()])[0]
}

impl History {
    /// Inside `torch.set_grad_enabled`.
    pub fn enabled(self, is_enabled: bool) -> History {
        match self {
            History::Ignored => self,
            _ if is_enabled => History::Recorded,
            _ => History::Paused,
        }
    }

    /// A result of an operator for which PyTorch's backward pass raises.
    pub fn without_gradient(self, value: Var<'_>) -> Var<'_> {
        match self {
            History::Ignored => value,
            History::Paused => redirect(value, None),
            History::Recorded => value.builder.kernel(DEAD_END, &[value], &[], vec![value.ty()])[0],
        }
    }

    /// What to write to `target`. A write that is not recorded leaves its history as it was.
    pub fn of_write<'b>(self, target: &Alias<'b>, value: Var<'b>) -> super::Result<Var<'b>> {
        let old = target.read()?;
        let is_hidden = self == History::Paused && value != old && !old.count().is(0);
        Ok(match is_hidden {
            true => redirect(value.cast(old.dtype()).conform(&old.shape()), Some(old)),
            false => value,
        })
    }

    /// A result of the operator with this name. `is_argument` says that PyTorch returns the very
    /// tensor that it was given.
    pub fn of_result<'b>(self, name: &str, result: Alias<'b>, is_argument: bool) -> Named<'b> {
        let detaches = matches!(name, "detach" | "detach_" | "detach_copy" | "data");
        let is_cut = match self {
            History::Ignored => false,
            History::Recorded => detaches,
            History::Paused => detaches || !is_argument,
        };
        Named::Tensor(if is_cut { result.detached() } else { result })
    }
}
