//! A backend in Rust: the output folder is a module, whose trait the author implements.

use std::fmt::Write;

use rushlight_schema::{Argument, BaseType, Type};

use crate::Dialect;
use crate::folder::{File, Role};
use crate::identifiers::is_rust_keyword;
use crate::parameters::{self, Parameter, Source};
use crate::plan::{Kernel, Plan, backward_name};

const SUPPORT: [(&str, &str); 6] = [
    ("abi.rs", include_str!("../../plugin/src/abi.rs")),
    ("backend.rs", include_str!("../support/rust/backend.rs")),
    ("call.rs", include_str!("../support/rust/call.rs")),
    ("registry.rs", include_str!("../support/rust/registry.rs")),
    ("results.rs", include_str!("../support/rust/results.rs")),
    ("values.rs", include_str!("../support/rust/values.rs")),
];

const SCAFFOLD: [(&str, &str); 3] = [
    ("Cargo.toml", include_str!("../scaffold/rust/Cargo.toml.in")),
    ("device.rs", include_str!("../scaffold/rust/device.rs")),
    ("lib.rs", include_str!("../scaffold/rust/lib.rs")),
];

pub struct Rust;

impl Dialect for Rust {
    fn files(&self, plan: &Plan) -> Vec<File> {
        let registration = registration(plan, &plan.supported, false);
        let mut files = vec![
            File::new(Role::Generated, &trait_file(plan), &declarations(plan)),
            File::new(Role::Generated, &registration_file(plan), &registration),
            File::new(Role::Support, "mod.rs", &root(plan)),
            File::new(Role::Scaffold, "kernels.rs", &unwritten_kernels(plan)),
        ];
        if !plan.autograd.is_empty() {
            let text = self::registration(plan, &plan.autograd, true);
            files.push(File::new(Role::Generated, &self.autograd_file(plan), &text));
        }
        files.extend(SUPPORT.map(|(name, text)| File::new(Role::Support, name, text)));
        files.extend(SCAFFOLD.map(|(name, text)| {
            File::new(Role::Scaffold, name, &text.replace("@device@", &plan.device()))
        }));
        files
    }

    fn autograd_file(&self, plan: &Plan) -> String {
        format!("RegisterAutograd{}.rs", plan.backend)
    }

    /// Rust has no overloading, so kernels that would share a name also carry their overload's.
    fn kernel_name(&self, plan: &Plan, kernel: &Kernel) -> String {
        let is_shared = plan.kernels().filter(|other| other.name == kernel.name).nth(1).is_some();
        match kernel.schema.overload() {
            overload if is_shared && !overload.is_empty() => format!("{}__{overload}", kernel.name),
            _ => kernel.name.clone(),
        }
    }

    fn declaration(&self, plan: &Plan, kernel: &Kernel) -> String {
        declared(kernel, &self.kernel_name(plan, kernel), &forward(kernel))
    }

    fn defines(&self, _: &Plan, name: &str, line: &str) -> bool {
        line.contains(&format!("fn {}(", spelt(name)))
    }
}

fn spelt(name: &str) -> String {
    if is_rust_keyword(name) { format!("r#{name}") } else { name.into() }
}

fn trait_file(plan: &Plan) -> String {
    format!("{}NativeFunctions.rs", plan.backend)
}

fn registration_file(plan: &Plan) -> String {
    format!("Register{}.rs", plan.backend)
}

fn root(plan: &Plan) -> String {
    let mut modules =
        vec![("declarations", trait_file(plan)), ("register", registration_file(plan))];
    let mut steps = String::from("register::register");
    if !plan.autograd.is_empty() {
        modules.push(("register_autograd", Rust.autograd_file(plan)));
        steps += ", register_autograd::register";
    }
    let declare = |(name, file)| format!("#[rustfmt::skip]\n#[path = \"{file}\"]\nmod {name};\n");
    include_str!("../support/rust/mod.rs.in")
        .replace("@modules@\n", &String::from_iter(modules.into_iter().map(declare)))
        .replace("@class@", plan.class.as_str())
        .replace("@device@", &plan.device())
        .replace("@steps@", &steps)
}

fn declarations(plan: &Plan) -> String {
    let mut text = format!(
        "use super::*;\n\n/// Yours to implement, for [`Plugin`].\npub trait {} {{\n    \
         /// The device's memory, and whatever else it offers.\n    \
         fn make_backend() -> Backend;\n",
        plan.class
    );
    for kernel in plan.kernels() {
        _ = writeln!(
            text,
            "\n    /// `{}`\n    {};",
            kernel.schema,
            Rust.declaration(plan, kernel)
        );
    }
    for kernel in &plan.autograd {
        _ = writeln!(text, "\n    {};", backward_declaration(plan, kernel));
    }
    text + "}\n"
}

fn backward_declaration(plan: &Plan, kernel: &Kernel) -> String {
    declared(kernel, &backward_name(&Rust.kernel_name(plan, kernel)), &backward(kernel))
}

fn registration(plan: &Plan, kernels: &[Kernel], with_backward: bool) -> String {
    let mut text =
        String::from("use super::*;\n\npub fn register(registry: &Registry) -> Result {\n");
    for kernel in kernels {
        let name = Rust.kernel_name(plan, kernel);
        let forward = wrapper(kernel, &name, &forward(kernel));
        let backward = match with_backward {
            true => format!("Some({})", wrapper(kernel, &backward_name(&name), &backward(kernel))),
            false => "None".into(),
        };
        let operator = kernel.schema.full_name();
        _ = writeln!(text, "    registry.implement(c\"{operator}\", {forward}, {backward})?;");
        for form in &kernel.derived {
            _ = writeln!(text, "    registry.derive(c\"{}\")?;", form.full_name());
        }
    }
    text + "    Ok(())\n}\n"
}

fn wrapper(kernel: &Kernel, name: &str, parameters: &[Parameter]) -> String {
    let is_used = kernel.guarded.is_some() || !parameters.is_empty();
    let mut text = format!("|{}| {{\n", if is_used { "call" } else { "_" });
    if let Some(positions) = &kernel.guarded {
        _ = writeln!(text, "        let _guard = DeviceGuard::new(call, &{positions:?})?;");
    }
    let values = parameters.iter().map(|parameter| match parameter.source {
        Source::Argument(at, _) => format!("call.argument({at})?"),
        Source::Output(index) => format!("call.output({index})"),
        Source::Outputs => "call.outputs()".into(),
        Source::Outcome(index) => format!("call.outcome({index})"),
        Source::Outcomes => "call.outcomes()".into(),
        Source::Gradient(at) => format!("call.gradient({at})?"),
        Source::Gradients(at) => format!("call.gradients({at})?"),
    });
    format!("{text}        Plugin::{}({})\n    }}", spelt(name), Vec::from_iter(values).join(", "))
}

fn unwritten_kernels(plan: &Plan) -> String {
    let mut text = format!(
        "#![allow(unused_variables, non_snake_case, clippy::too_many_arguments)]\n\n\
         use crate::generated::*;\n\nimpl {} for Plugin {{\n    \
         fn make_backend() -> Backend {{\n        crate::device::backend()\n    }}\n",
        plan.class
    );
    let body = |name| {
        format!("{{\n        Err(\"the kernel `{name}` is not written yet\".into())\n    }}")
    };
    for kernel in plan.kernels() {
        let (declaration, name) = (Rust.declaration(plan, kernel), Rust.kernel_name(plan, kernel));
        _ = writeln!(text, "\n    // {}\n    {declaration} {}", kernel.schema, body(name));
    }
    for kernel in &plan.autograd {
        let name = backward_name(&Rust.kernel_name(plan, kernel));
        _ = writeln!(text, "\n    {} {}", backward_declaration(plan, kernel), body(name));
    }
    text + "}\n"
}

fn forward(kernel: &Kernel) -> Vec<Parameter<'_>> {
    parameters::forward(&kernel.schema, is_rust_keyword)
}

fn backward(kernel: &Kernel) -> Vec<Parameter<'_>> {
    parameters::backward(&kernel.schema, is_rust_keyword)
}

fn declared(kernel: &Kernel, name: &str, parameters: &[Parameter]) -> String {
    let declare = |Parameter { name, source }: &Parameter| {
        let ty = match source {
            Source::Argument(_, argument) => &type_of(kernel, argument, &argument.ty),
            Source::Output(_) => "Output",
            Source::Outputs => "Vec<Output>",
            Source::Outcome(_) => "Outcome",
            Source::Outcomes => "Vec<Outcome>",
            Source::Gradient(_) => "Gradient",
            Source::Gradients(_) => "Vec<Gradient>",
        };
        format!("{name}: {ty}")
    };
    let parameters = Vec::from_iter(parameters.iter().map(declare));
    format!("fn {}({}) -> Result", spelt(name), parameters.join(", "))
}

fn type_of(kernel: &Kernel, argument: &Argument, ty: &Type) -> String {
    let base = match ty {
        Type::Optional(inner) => return format!("Option<{}>", type_of(kernel, argument, inner)),
        Type::List(item, _) => return format!("Vec<{}>", type_of(kernel, argument, item)),
        Type::Base(base) => base,
    };
    String::from(match base {
        BaseType::Tensor if argument.is_written() => "TensorMut",
        BaseType::Tensor => "Tensor",
        BaseType::SymInt if kernel.takes_symint => "SymInt",
        BaseType::Int | BaseType::SymInt | BaseType::DeviceIndex | BaseType::MemoryFormat => "i64",
        BaseType::Float => "f64",
        BaseType::Bool | BaseType::SymBool => "bool",
        BaseType::Str | BaseType::Device => "&str",
        BaseType::Scalar | BaseType::Complex => "Scalar",
        BaseType::ScalarType => "DType",
        _ => "Value",
    })
}
