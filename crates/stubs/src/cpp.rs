//! A backend in C++17.

use std::fmt::Write;

use rushlight_schema::{Argument, BaseType, Type};

use crate::Dialect;
use crate::folder::{File, Role};
use crate::identifiers::{Identifier, is_cpp_keyword};
use crate::parameters::{self, Parameter, Source};
use crate::plan::{Kernel, Plan};

const SUPPORT: [(&str, &str); 4] = [
    ("rushlight.h", include_str!("../../capi/include/rushlight.h")),
    ("rushlight_backend.h", include_str!("../support/cpp/rushlight_backend.h")),
    ("rushlight_call.h", include_str!("../support/cpp/rushlight_call.h")),
    ("rushlight_values.h", include_str!("../support/cpp/rushlight_values.h")),
];

pub struct Cpp;

impl Dialect for Cpp {
    fn files(&self, plan: &Plan) -> Vec<File> {
        let fill = |template: &str| {
            template
                .replace("@device@", &plan.device())
                .replace("@namespace@", &namespace(plan))
                .replace("@header@", &header_name(plan))
        };
        let mut files = vec![
            File::new(Role::Generated, &header_name(plan), &header(plan)),
            File::new(Role::Generated, &format!("Register{}.cpp", plan.backend), &entry(plan)),
            File::new(Role::Scaffold, "Makefile", &fill(include_str!("../scaffold/cpp/Makefile"))),
            File::new(
                Role::Scaffold,
                "device.cpp",
                &fill(include_str!("../scaffold/cpp/device.cpp")),
            ),
            File::new(Role::Scaffold, "kernels.cpp", &unwritten_kernels(plan)),
        ];
        if !plan.autograd.is_empty() {
            files.push(File::new(Role::Generated, &self.autograd_file(plan), &autograd(plan)));
        }
        files.extend(SUPPORT.map(|(name, text)| File::new(Role::Support, name, text)));
        files
    }

    fn autograd_file(&self, plan: &Plan) -> String {
        format!("RegisterAutograd{}.cpp", plan.backend)
    }

    fn kernel_name(&self, _: &Plan, kernel: &Kernel) -> String {
        kernel.name.clone()
    }

    fn declaration(&self, plan: &Plan, kernel: &Kernel) -> String {
        format!("void {}::{}({})", plan.class, kernel.name, declared(kernel, &forward(kernel)))
    }

    fn defines(&self, plan: &Plan, name: &str, line: &str) -> bool {
        let start = format!("{}::{name}(", plan.class);
        line.match_indices(&start).any(|(at, _)| !line[..at].ends_with(':'))
    }
}

fn header_name(plan: &Plan) -> String {
    format!("{}NativeFunctions.h", plan.backend)
}

fn namespace(plan: &Plan) -> String {
    Vec::from_iter(plan.namespace.iter().map(Identifier::as_str)).join("::")
}

fn in_namespace(plan: &Plan, preamble: &str, body: &str) -> String {
    let namespace = namespace(plan);
    format!("{preamble}\n\nnamespace {namespace} {{\n\n{body}\n}}  // namespace {namespace}\n")
}

fn include(plan: &Plan) -> String {
    format!("#include \"{}\"", header_name(plan))
}

fn header(plan: &Plan) -> String {
    let mut body = format!(
        "// Yours to define: the device's memory, and whatever else it offers.\n\
         rushlight::Backend make_backend();\n\nstruct {} {{\n",
        plan.class
    );
    for kernel in plan.kernels() {
        let parameters = declared(kernel, &forward(kernel));
        _ = writeln!(body, "  // {}\n  static void {}({parameters});", kernel.schema, kernel.name);
    }
    body += "};\n";
    for kernel in &plan.autograd {
        _ = writeln!(body, "\n{};", backward_declaration(kernel));
    }
    in_namespace(plan, "#pragma once\n\n#include \"rushlight_backend.h\"", &body)
}

fn backward_declaration(kernel: &Kernel) -> String {
    format!("void {}({})", kernel.backward_name(), declared(kernel, &backward(kernel)))
}

/// The plugin's one export, which registers every operator.
fn entry(plan: &Plan) -> String {
    let (mut body, mut steps) = (String::new(), registrations(plan, &plan.supported, false));
    if !plan.autograd.is_empty() {
        body += "void register_autograd(rushlight::Registry& registry);\n\n";
        steps += "  register_autograd(registry);\n";
    }
    _ = write!(
        body,
        "static void register_kernels(rushlight::Registry& registry) {{\n{steps}}}\n\n\
         RUSHLIGHT_EXPORT const RushlightPlugin* rushlight_plugin() {{\n  \
         static const RushlightPlugin plugin = {{\n      \
         RUSHLIGHT_PLUGIN_VERSION, sizeof(RushlightPlugin),\n      \
         [](const RushlightHost* host, RushlightRegistry* registry) {{\n        \
         return rushlight::Registry::load(host, registry, \"{}\", make_backend, register_kernels);\n      \
         }}}};\n  return &plugin;\n}}\n",
        plan.device()
    );
    in_namespace(plan, &include(plan), &body)
}

fn autograd(plan: &Plan) -> String {
    let steps = registrations(plan, &plan.autograd, true);
    let body = format!("void register_autograd(rushlight::Registry& registry) {{\n{steps}}}\n");
    in_namespace(plan, &include(plan), &body)
}

fn registrations(plan: &Plan, kernels: &[Kernel], with_backward: bool) -> String {
    let mut text = String::new();
    let scope = format!("::{}", namespace(plan));
    for kernel in kernels {
        let function = format!("{scope}::{}::{}", plan.class, kernel.name);
        let mut wrappers = wrapper(kernel, &function, &forward(kernel));
        if with_backward {
            let function = format!("{scope}::{}", kernel.backward_name());
            _ = write!(wrappers, ", {}", wrapper(kernel, &function, &backward(kernel)));
        }
        _ = writeln!(text, "  registry.implement(\"{}\", {wrappers});", kernel.schema.full_name());
        for form in &kernel.derived {
            _ = writeln!(text, "  registry.derive(\"{}\");", form.full_name());
        }
    }
    text
}

fn wrapper(kernel: &Kernel, function: &str, parameters: &[Parameter]) -> String {
    let is_used = kernel.guarded.is_some() || !parameters.is_empty();
    let mut text = format!("[](const rushlight::Call&{}) {{\n", if is_used { " call" } else { "" });
    if let Some(positions) = &kernel.guarded {
        let positions = Vec::from_iter(positions.iter().map(usize::to_string)).join(", ");
        _ = writeln!(text, "    const rushlight::DeviceGuard guard(call, {{{positions}}});");
    }
    let values = parameters.iter().map(|parameter| match parameter.source {
        Source::Argument(at, argument) => {
            format!("call.argument<{}>({at})", type_of(kernel, argument, &argument.ty))
        }
        Source::Output(index) => format!("call.output({index})"),
        Source::Outputs => "call.outputs()".into(),
        Source::Outcome(index) => format!("call.outcome({index})"),
        Source::Outcomes => "call.outcomes()".into(),
        Source::Gradient(at) => format!("call.gradient({at})"),
        Source::Gradients(at) => format!("call.gradients({at})"),
    });
    let values = Vec::from_iter(values.map(|value| format!("\n        {value}")));
    format!("{text}    {function}({});\n  }}", values.join(","))
}

fn unwritten_kernels(plan: &Plan) -> String {
    let definition = |declaration: String, name: &str| {
        format!(
            "{declaration} {{\n  \
             throw std::runtime_error(\"the kernel `{name}` is not written yet\");\n}}\n"
        )
    };
    let forwards = plan.kernels().map(|kernel| {
        format!("// {}\n{}", kernel.schema, definition(Cpp.declaration(plan, kernel), &kernel.name))
    });
    let backwards = (plan.autograd.iter())
        .map(|kernel| definition(backward_declaration(kernel), &kernel.backward_name()));
    in_namespace(plan, &include(plan), &Vec::from_iter(forwards.chain(backwards)).join("\n"))
}

fn forward(kernel: &Kernel) -> Vec<Parameter<'_>> {
    parameters::forward(&kernel.schema, is_cpp_keyword)
}

fn backward(kernel: &Kernel) -> Vec<Parameter<'_>> {
    parameters::backward(&kernel.schema, is_cpp_keyword)
}

fn declared(kernel: &Kernel, parameters: &[Parameter]) -> String {
    let declare = |Parameter { name, source }: &Parameter| {
        let ty = match source {
            Source::Argument(_, argument) => type_of(kernel, argument, &argument.ty),
            Source::Output(_) => "rushlight::Output".into(),
            Source::Outputs => "std::vector<rushlight::Output>".into(),
            Source::Outcome(_) => "rushlight::Outcome".into(),
            Source::Outcomes => "std::vector<rushlight::Outcome>".into(),
            Source::Gradient(_) => "rushlight::Gradient".into(),
            Source::Gradients(_) => "std::vector<rushlight::Gradient>".into(),
        };
        let is_large = ty.contains("Tensor") || ty.contains("vector");
        if is_large { format!("const {ty}& {name}") } else { format!("{ty} {name}") }
    };
    Vec::from_iter(parameters.iter().map(declare)).join(", ")
}

fn type_of(kernel: &Kernel, argument: &Argument, ty: &Type) -> String {
    let base = match ty {
        Type::Optional(inner) => {
            return format!("std::optional<{}>", type_of(kernel, argument, inner));
        }
        Type::List(item, _) => return format!("std::vector<{}>", type_of(kernel, argument, item)),
        Type::Base(base) => base,
    };
    String::from(match base {
        BaseType::Tensor if argument.is_written() => "rushlight::TensorMut",
        BaseType::Tensor => "rushlight::Tensor",
        BaseType::SymInt if kernel.takes_symint => "rushlight::SymInt",
        BaseType::Int | BaseType::SymInt | BaseType::DeviceIndex | BaseType::MemoryFormat => {
            "int64_t"
        }
        BaseType::Float => "double",
        BaseType::Bool | BaseType::SymBool => "bool",
        BaseType::Str | BaseType::Device => "std::string_view",
        BaseType::Scalar | BaseType::Complex => "rushlight::Scalar",
        BaseType::ScalarType => "rushlight::DType",
        _ => "rushlight::Value",
    })
}
