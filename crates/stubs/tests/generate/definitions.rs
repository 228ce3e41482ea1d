//! The missing-kernel check.

use std::fs;

use rushlight_stubs::Language::{self, Cpp, Rust};

use crate::support::{HEAD, Project};

const KEYS: &str = "supported: [add.Tensor, add.Scalar, abs]\nautograd: [where.self]";

fn with_source(language: Language, source: &str) -> Project {
    let mut project = Project::new(language);
    project.definitions = Some(project.path("source"));
    fs::write(project.path("source"), source).unwrap();
    project
}

#[test]
fn one_error_has_every_wrong_count_and_the_declarations() {
    let source = "void XLANativeFunctions::add(A a) {}\n\
                  void XLANativeFunctions::abs(A a) {}\n\
                  void XLANativeFunctions::abs(B b) {}\n\
                  void XLANativeFunctions::where_else(A a) {}\n";
    let words = [
        "`add`: expected 2, found 1",
        "`abs`: expected 1, found 2",
        "`where`: expected 1, found 0",
        "void XLANativeFunctions::abs(const rushlight::Tensor& self, rushlight::Output result)",
        "rushlight::Scalar other",
    ];
    with_source(Cpp, source).refuses(&format!("{HEAD}{KEYS}"), &words);
}

#[test]
fn a_qualified_call_is_not_a_definition() {
    let source = "void XLANativeFunctions::abs(A a) {\n  demo::XLANativeFunctions::abs(a);\n}";
    with_source(Cpp, source).accepts("supported: [abs]");
}

#[test]
fn rust_functions_are_counted_too() {
    let source = "fn add__Tensor(a: A) {}\nfn r#where(a: A) {}\nfn abs(a: A) { abs(a) }";
    let words =
        ["`add__Scalar`: expected 1, found 0", "fn add__Scalar(self_: Tensor, other: Scalar"];
    let error = with_source(Rust, source).refuses(&format!("{HEAD}{KEYS}"), &words);
    assert_eq!(error.matches("expected").count(), 1, "{error}");
}

#[test]
fn a_scaffold_defines_each_kernel() {
    for (language, source) in [(Cpp, "out/kernels.cpp"), (Rust, "out/kernels.rs")] {
        let mut project = Project::new(language);
        project.scaffold = true;
        project.accepts(KEYS);
        project.definitions = Some(project.path(source));
        assert_eq!(project.accepts(KEYS).kernels.len(), 4);
    }
}

#[test]
fn an_unreadable_source_is_an_error() {
    let mut project = Project::new(Cpp);
    project.definitions = Some(project.path("absent.cpp"));
    project.refuses(&format!("{HEAD}{KEYS}"), &["cannot read", "absent.cpp"]);
}
