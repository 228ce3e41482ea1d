//! An operator, and the slots that hold its functions.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use rushlight_schema::{BaseType, Kind, Schema, Type};

use crate::{Call, Result};

type Body = dyn Fn(&Call<'_>) -> Result<()> + Send + Sync;

/// What fills a slot.
#[derive(Clone)]
pub struct Function {
    run: Arc<Body>,
    /// A file and a line.
    pub source: Arc<str>,
}

impl Function {
    pub fn new(
        source: &str,
        run: impl Fn(&Call<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Function {
        Function { run: Arc::new(run), source: source.into() }
    }

    /// Runs it and then `check`. A failure or a panic says whose it was.
    #[inline]
    pub fn call(
        &self,
        slot: &str,
        call: &Call<'_>,
        check: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let fault = match panic::catch_unwind(AssertUnwindSafe(|| (self.run)(call))) {
            Ok(Ok(())) => match check() {
                Ok(()) => return Ok(()),
                Err(fault) => fault,
            },
            Ok(Err(fault)) => fault,
            Err(payload) => {
                let text = payload.downcast_ref::<String>().map(String::as_str);
                let text = text.or(payload.downcast_ref::<&str>().copied());
                format!("it panicked: {}", text.unwrap_or("no message"))
            }
        };
        let name = call.site.schema.full_name();
        Err(format!("the {slot} of {name}, registered at {}, failed: {fault}", self.source))
    }
}

/// How a kernel's tensor arguments are laid out.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    RowMajor,
    Traced,
}

/// How one device runs an operator.
#[derive(Clone)]
pub struct Implementation {
    pub device: Arc<str>,
    /// Without one, calls go into the backend's subgraphs.
    pub kernel: Option<Function>,
    /// It runs on the device too.
    pub backward: Option<Function>,
    /// Whether it runs on the kernel of the functional form instead.
    pub is_derived: bool,
    pub source: Arc<str>,
}

#[derive(Clone)]
pub struct Definition {
    pub schema: Arc<Schema>,
    pub order: Order,
    pub source: Arc<str>,
    /// Whether it keeps a lowering that is built in.
    pub(crate) is_built_in: bool,
    pub(crate) implementations: Vec<Implementation>,
    pub(crate) factory: Option<Function>,
    pub(crate) shapes: Option<Function>,
    pub(crate) save: Option<Function>,
    pub(crate) backward: Option<Function>,
    /// For each return, whether it has a gradient.
    pub(crate) differentiable: Option<Vec<bool>>,
}

impl Definition {
    pub(crate) fn new(schema: Arc<Schema>, order: Order, source: &str) -> Definition {
        Definition {
            schema,
            order,
            source: source.into(),
            is_built_in: false,
            implementations: Vec::new(),
            factory: None,
            shapes: None,
            save: None,
            backward: None,
            differentiable: None,
        }
    }

    pub fn name(&self) -> &str {
        self.schema.full_name()
    }

    pub fn on(&self, device: &str) -> Option<&Implementation> {
        self.implementations.iter().find(|own| *own.device == *device)
    }

    pub(crate) fn check_vacant(&self, device: &str) -> Result<()> {
        if device == "cpu" {
            self.check_own("cpu kernel")?;
        }
        let first = self.on(device).map(|first| &*first.source);
        self.check_first(&format!("{device} kernel"), first)
    }

    fn check_own(&self, slot: &str) -> Result<()> {
        match self.is_built_in {
            true => Err(format!(
                "the {slot} of {} cannot be set: it is built in, and decomposes into other operators",
                self.name()
            )),
            false => Ok(()),
        }
    }

    fn check_first(&self, slot: &str, first: Option<&str>) -> Result<()> {
        first.map_or(Ok(()), |source| {
            Err(format!("the {slot} of {} is registered already, at {source}", self.name()))
        })
    }

    fn check_empty(&self, slot: &str, first: &Option<Function>) -> Result<()> {
        self.check_own(slot)?;
        self.check_first(slot, first.as_ref().map(|first| &*first.source))
    }

    pub fn set_factory(&mut self, function: Function) -> Result<()> {
        self.check_empty("factory kernel", &self.factory)?;
        self.factory = Some(function);
        Ok(())
    }

    pub fn set_abstract(&mut self, function: Function) -> Result<()> {
        self.check_empty("abstract kernel", &self.shapes)?;
        self.shapes = Some(function);
        Ok(())
    }

    pub fn set_save(&mut self, function: Function) -> Result<()> {
        self.check_empty("save-for-backward function", &self.save)?;
        self.check_differentiable()?;
        self.save = Some(function);
        Ok(())
    }

    pub fn set_backward(
        &mut self,
        function: Function,
        differentiable: Option<&[bool]>,
    ) -> Result<()> {
        self.check_empty("backward function", &self.backward)?;
        self.check_differentiable()?;
        let (name, returns) = (self.name(), self.schema.returns());
        if let Some(flags) = differentiable {
            if flags.len() != returns.len() {
                return Err(format!(
                    "{name} has {} returns, but output differentiability is given for {}",
                    returns.len(),
                    flags.len()
                ));
            }
            let is_wrong = |&at: &usize| flags[at] && *returns[at].ty.base() != BaseType::Tensor;
            if let Some(index) = (0..flags.len()).find(is_wrong) {
                let ty = &returns[index].ty;
                return Err(format!(
                    "output {index} of {name} is {ty}, so it is not differentiable"
                ));
            }
        }
        (self.backward, self.differentiable) = (Some(function), differentiable.map(Vec::from));
        Ok(())
    }

    pub(crate) fn check_differentiable(&self) -> Result<()> {
        let schema = &self.schema;
        let is_allowed = |ty: &Type| match ty {
            Type::Base(base) => {
                use BaseType::*;
                matches!(base, Tensor | Int | SymInt | Bool | Float)
            }
            Type::List(item, _) => item.is_tensor(),
            Type::Optional(_) => false,
        };
        let writes = schema.arguments().iter().any(|own| own.is_written());
        let fault = if writes || schema.kind() != Kind::Functional {
            "is not functional".into()
        } else if schema.returns().is_empty() {
            "returns nothing".into()
        } else if schema.returns().iter().any(|own| own.alias.is_some()) {
            "returns a view".into()
        } else if let Some(own) = schema.returns().iter().find(|own| !is_allowed(&own.ty)) {
            format!("returns {}", own.ty)
        } else {
            return Ok(());
        };
        Err(format!("`{schema}` cannot be given a gradient, because it {fault}"))
    }

    /// Refuses to run with just one of the two gradient slots.
    pub(crate) fn check_gradient_slots(&self) -> Result<()> {
        let (found, source, absent) = match (&self.save, &self.backward) {
            (Some(save), None) => ("save-for-backward", &save.source, "backward"),
            (None, Some(backward)) => ("backward", &backward.source, "save-for-backward"),
            _ => return Ok(()),
        };
        let name = self.name();
        Err(format!(
            "{name} has a {found} function, registered at {source}, but no {absent} function"
        ))
    }
}
