//! What the variants of one operator share.

use std::fmt;

use crate::argument::write_prototype;
use crate::{Argument, Return, Schema};

/// A schema less its overload name, affixes, marks, return names, out arguments and tensor
/// options, and with a return for each written argument.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Signature {
    pub qualified_name: String,
    pub arguments: Vec<Argument>,
    pub returns: Vec<Return>,
}

impl Signature {
    pub(crate) fn of(schema: &Schema) -> Self {
        let options = schema.tensor_options().unwrap_or_default();
        let mut arguments: Vec<Argument> = (schema.arguments().iter().enumerate())
            .filter(|(position, argument)| !argument.is_out() && !options.contains(position))
            .map(|(_, argument)| Argument { alias: None, ..argument.clone() })
            .collect();
        // Its siblings have this default, which `bernoulli.p` omits to differ from `bernoulli`.
        if (schema.name(), schema.overload()) == ("bernoulli", "p") {
            for probability in arguments.iter_mut().filter(|argument| argument.name == "p") {
                probability.default = Some("0.5".to_owned());
            }
        }

        let is_returned = |argument: &Argument| {
            schema.returns().iter().any(|returned| returned.alias == argument.alias)
        };
        // A functional twin returns `self`, then the results, then other written arguments.
        let rank = |argument: &&Argument| (argument.name != "self", !argument.is_out());
        let mut unreturned: Vec<&Argument> = (schema.arguments().iter())
            .filter(|argument| argument.is_written() && !is_returned(argument))
            .collect();
        unreturned.sort_by_key(rank);
        let returns = (schema.returns().iter().map(|returned| &returned.ty))
            .chain(unreturned.iter().map(|argument| &argument.ty))
            .map(|ty| Return { name: None, ty: ty.clone(), alias: None })
            .collect();
        Self { qualified_name: schema.name.qualified_stem(), arguments, returns }
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.qualified_name)?;
        write_prototype(&self.arguments, &self.returns, f)
    }
}
