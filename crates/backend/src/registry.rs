//! The one table of operators: ATen's, the primitives' kernels and anyone else's.

use std::any::{Any, TypeId};
use std::borrow::Cow;
use std::sync::Arc;

use rushlight_schema::{Catalog, Schema};
use rustc_hash::FxHashMap;

use crate::Kernel;

/// What a call carries besides tensors and scalars, such as packed weights.
pub type Attributes = Arc<dyn Any + Send + Sync>;

/// Makes the kernel for one call, or gives `None` if the attributes are not its own.
struct Prepare(Box<PrepareFunction>);
type PrepareFunction = dyn Fn(Attributes) -> Option<Arc<dyn Kernel>> + Send + Sync;

impl Prepare {
    fn from_attributes<K: Kernel>() -> Prepare {
        Prepare(Box::new(|attributes| Some(attributes.downcast::<K>().ok()? as Arc<dyn Kernel>)))
    }
}

/// Schemas, and what is attached to each: a lowering, a kernel, or whatever else has a type.
#[derive(Clone, Default)]
pub struct Registry {
    catalog: Catalog,
    attached: FxHashMap<TypeId, FxHashMap<Cow<'static, str>, Attributes>>,
}

/// The short form of a functional schema, its out variant and any scratch variant.
#[derive(Clone, Copy)]
pub struct KernelSignature<'a> {
    /// A qualified name, such as `cpu::matmul`.
    pub name: &'a str,
    /// As in a schema, such as `Tensor self, Tensor? bias`.
    pub arguments: &'a str,
    pub results: usize,
    pub scratch_buffers: usize,
}

/// The variant that a call becomes.
pub struct PlannedKernel {
    pub schema: Arc<Schema>,
    pub kernel: Arc<dyn Kernel>,
    pub scratch_buffers: usize,
}

impl Registry {
    /// ATen's schemas, with nothing attached.
    pub fn new() -> Registry {
        Registry::default()
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub fn catalog_mut(&mut self) -> &mut Catalog {
        &mut self.catalog
    }

    /// The schema with a full name such as `aten::add.Tensor`.
    pub fn schema(&self, full_name: &str) -> Option<Arc<Schema>> {
        let (name, overload) = full_name.split_once('.').unwrap_or((full_name, ""));
        self.catalog.get(name, overload)
    }

    /// Fills an operator's slot for values of type `T`, and says whether it was empty.
    pub fn attach<T: Any + Send + Sync>(
        &mut self,
        full_name: impl Into<Cow<'static, str>>,
        value: T,
    ) -> bool {
        self.attached
            .entry(TypeId::of::<T>())
            .or_default()
            .insert(full_name.into(), Arc::new(value))
            .is_none()
    }

    /// Empties all of an operator's slots.
    pub fn detach_all(&mut self, full_name: &str) {
        self.attached.values_mut().for_each(|slots| _ = slots.remove(full_name));
    }

    pub fn find<T: Any>(&self, full_name: &str) -> Option<&T> {
        self.attached.get(&TypeId::of::<T>())?.get(full_name)?.downcast_ref()
    }

    /// Defines a built-in operator whose calls carry a `K` as their attributes.
    pub fn define_kernel<K: Kernel>(&mut self, signature: KernelSignature<'_>) {
        self.define_variants(signature, Prepare::from_attributes::<K>());
    }

    /// Defines a built-in operator that has no attributes, as `Op::Kernel` calls.
    pub fn define_routine(&mut self, signature: KernelSignature<'_>, kernel: impl Kernel) {
        let kernel: Arc<dyn Kernel> = Arc::new(kernel);
        self.define_variants(signature, Prepare(Box::new(move |_| Some(kernel.clone()))));
    }

    /// Defines an operator with any number of inputs and results, and one scratch buffer, whose
    /// calls carry a `K`.
    pub fn define_variadic<K: Kernel>(&mut self, name: &str) {
        let outs = "Tensor[] inputs, *, Tensor(a!)[] out";
        for text in [
            format!("{name}(Tensor[] inputs) -> Tensor[]"),
            format!("{name}.out({outs}) -> ()"),
            format!("{name}.scratch({outs}, Tensor(b!) _scratch_0) -> ()"),
        ] {
            self.catalog.define(&text).expect("a built-in schema is valid");
        }
        self.attach(format!("{name}.scratch"), Prepare::from_attributes::<K>());
    }

    fn define_variants(&mut self, signature: KernelSignature<'_>, prepare: Prepare) {
        let KernelSignature { name, arguments, results, scratch_buffers } = signature;
        let marked = |index: usize| format!("Tensor({}!)", char::from(b'a' + index as u8));
        let tuple = |parts: Vec<String>| {
            if parts.len() == 1 { parts.concat() } else { format!("({})", parts.join(", ")) }
        };
        let variant = |overload: &str, scratch_buffers: usize| {
            let outs = (0..results).map(|index| format!("{} out{index}", marked(index)));
            let scratch = (0..scratch_buffers)
                .map(|index| format!("{} _scratch_{index}", marked(results + index)));
            let all = Vec::from_iter(
                [arguments.into(), "*".into()].into_iter().chain(outs).chain(scratch),
            );
            let all = all[usize::from(arguments.is_empty())..].join(", ");
            format!("{name}.{overload}({all}) -> {}", tuple((0..results).map(marked).collect()))
        };
        let mut texts = vec![
            format!("{name}({arguments}) -> {}", tuple(vec!["Tensor".into(); results])),
            variant("out", 0),
        ];
        texts.extend((scratch_buffers > 0).then(|| variant("scratch", scratch_buffers)));
        for text in &texts {
            self.catalog.define(text).expect("a built-in schema is valid and defined once");
        }
        self.attach(
            format!("{name}.{}", if scratch_buffers > 0 { "scratch" } else { "out" }),
            prepare,
        );
    }

    /// Maps a call of a functional operator to its out variant, and on to its scratch variant if
    /// that has a kernel.
    pub fn plan(
        &self,
        operator: &str,
        attributes: Attributes,
        results: usize,
    ) -> Result<PlannedKernel, String> {
        let functional = self
            .schema(operator)
            .ok_or_else(|| format!("the operator {operator} is not defined"))?;
        let out = self.catalog.out_variant(&functional).map_err(|error| error.to_string())?;
        let (schema, prepare) = (self.catalog.scratch_variant(&out).into_iter().chain([out]))
            .find_map(|schema| {
                self.find::<Prepare>(schema.full_name()).map(|prepare| (schema, prepare))
            })
            .ok_or_else(|| format!("no out or scratch variant of {operator} has a kernel"))?;
        let scratch_buffers =
            schema.out_arguments().iter().filter(|argument| argument.is_scratch()).count();
        let fills_list = schema.out_arguments().iter().any(|out| !out.ty.is_tensor());
        if !fills_list && schema.out_arguments().len() != results + scratch_buffers {
            return Err(format!("a call with {results} results does not fit {schema}"));
        }
        let kernel = prepare.0(attributes)
            .ok_or_else(|| format!("{operator} was given another operator's attributes"))?;
        Ok(PlannedKernel { schema, kernel, scratch_buffers })
    }
}
