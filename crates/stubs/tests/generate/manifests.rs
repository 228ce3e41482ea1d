//! Each key's meaning, and each error.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rushlight_stubs::Language::{Cpp, Rust};

use crate::support::{HEAD, Project, assert_mentions};

#[track_caller]
fn refused(keys: &str, words: &[&str]) -> String {
    Project::new(Cpp).refuses(&format!("{HEAD}{keys}"), words)
}

#[test]
fn a_manifest_is_one_mapping_without_repeats() {
    for manifest in ["- abs", "abs", ""] {
        Project::new(Cpp).refuses(manifest, &["manifest.yaml", "mapping"]);
    }
    refused("backend: Lazy", &["duplicate", "backend"]);
    refused("supported: [abs", &["invalid YAML"]);
    refused("---\nbackend: Lazy", &["invalid YAML"]);
}

#[test]
fn a_manifest_may_have_been_saved_on_windows() {
    let manifest = format!("\u{feff}{HEAD}supported:\n  - abs  # first\n").replace('\n', "\r\n");
    assert_eq!(Project::new(Cpp).generate(&manifest).unwrap().kernels, ["abs"]);
}

#[test]
fn two_keys_are_required() {
    Project::new(Cpp).refuses("cpp_namespace: demo", &["`backend` is required"]);
    Project::new(Cpp).refuses("backend:\ncpp_namespace: demo", &["`backend` is required"]);
    Project::new(Cpp).refuses("backend: XLA", &["`cpp_namespace` is required"]);
}

#[test]
fn each_key_has_a_type() {
    Project::new(Cpp).refuses("backend: [XLA]", &["`backend` must be a name"]);
    Project::new(Cpp)
        .refuses("backend: XLA\ncpp_namespace: 3", &["`cpp_namespace` must be a name"]);
    refused("class_name: {a: b}", &["`class_name` must be a name"]);
    for key in ["use_out_as_primary", "device_guard"] {
        for value in ["1", "sometimes", "null", "'true'"] {
            refused(&format!("{key}: {value}"), &[key, "must be a boolean"]);
        }
    }
    for key in ["supported", "symint", "autograd", "full_codegen"] {
        refused(&format!("{key}: abs"), &[key, "must be a list"]);
        refused(&format!("{key}: [[abs]]"), &[key, "must list names"]);
    }
}

#[test]
fn the_first_fault_in_the_order_of_the_keys_is_reported() {
    refused("colour: red\nsupported: abs\ndevice_guard: 1", &["device_guard"]);
    refused("supported: [nothing]\ncolour: red", &["unknown key"]);
    refused("autograd: [neither]\nsupported: [nothing]", &["`nothing` in `supported`"]);
}

#[test]
fn unknown_keys_are_listed_with_the_known_ones() {
    let words = ["manifest.yaml", "`colour`, `extra_headers`", "device_guard", "ir_gen"];
    let error = refused("extra_headers: a.h\ncolour: red", &words);
    assert_eq!(error.matches("extra_headers").count(), 1);
}

#[test]
fn an_operator_must_exist() {
    refused("supported: [add.Nothing]", &["`add.Nothing`", "add.Tensor, add.Scalar"]);
    refused("supported: [abs.default]", &["`abs.default`", "abs, abs.out"]);
    refused("supported: [aten::abs]", &["`aten::abs`", "no namespace"]);
    refused("supported: [convolutoin]", &["did you mean `convolution`"]);
    refused("supported: [add.int]", &["`add.int`"]);
    refused("full_codegen: [nothing]", &["`nothing`"]);
    refused("autograd: [nothing]", &["`nothing` in `autograd`"]);
}

#[test]
fn a_built_in_device_takes_no_kernels() {
    for (backend, key) in [("CPU", "supported"), ("cuda", "autograd"), ("Reference", "supported")] {
        let manifest = format!("backend: {backend}\ncpp_namespace: demo\n{key}: [abs]");
        Project::new(Cpp).refuses(&manifest, &[backend, "built-in kernels"]);
    }
}

#[test]
fn the_forms_of_an_operator_stay_in_one_list() {
    refused("supported: [add.Tensor]\nautograd: [add.out]", &["`add`", "`add_out`"]);
    refused("supported: [add_.Tensor]\nautograd: [add.out]", &["`add_`", "`add_out`"]);
    refused("supported: [abs]\nautograd: [abs]", &["one list"]);
    let mutable = "supported: [_native_batch_norm_legit]";
    refused(&format!("{mutable}\nautograd: [_native_batch_norm_legit_functional]"), &["one list"]);
    Project::new(Cpp).accepts("supported: [add.Tensor]\nautograd: [add.Scalar]");
}

#[test]
fn nothing_is_generated_without_a_supported_operator() {
    for keys in ["", "supported:", "supported: []\nautograd: [abs]"] {
        let project = Project::new(Cpp);
        assert_eq!(project.accepts(keys), Default::default());
        assert!(!project.path("out").exists());
    }
}

#[test]
fn unlisted_forms_are_derived_unless_out_is_primary() {
    let registered = |keys| Project::new(Cpp).accepts(keys).registered.join(" ");
    assert_eq!(registered("supported: [abs, abs]"), "abs abs.out abs_");
    assert_eq!(registered("supported: [abs, abs.out]"), "abs abs.out abs_");
    assert_eq!(registered("supported: [abs.out]"), "abs.out");
    assert_eq!(registered("supported: [__lshift__.Tensor]").matches("__ilshift__").count(), 1);
    assert_eq!(
        registered("supported: [topk]\nautograd: [tanh]"),
        "tanh tanh.out tanh_ topk topk.values"
    );
    assert_eq!(registered("supported: [abs, add.out]\nuse_out_as_primary: yes"), "abs add.out");
}

#[test]
fn kernels_are_named_by_operator_form_and_symint() {
    let keys = "supported: [add.Tensor, add.Scalar, add_.Tensor, empty.out, where.self]\n\
                symint: [empty.out, nothing]";
    let kernels = |language| Project::new(language).accepts(keys).kernels.join(" ");
    assert_eq!(kernels(Cpp), "add add add_ empty_out_symint where");
    assert_eq!(kernels(Rust), "add_ add__Scalar add__Tensor empty_out_symint where");
}

#[test]
fn a_guard_looks_at_self_then_out_arguments_unless_the_operator_opts_out() {
    let guards = |keys: &str| {
        let project = Project::new(Cpp);
        project.accepts(keys);
        let text = project.read("RegisterXLA.cpp");
        let guards = text.lines().filter_map(|line| line.split_once("guard(call, "));
        Vec::from_iter(guards.map(|(_, positions)| positions)).join(" ")
    };
    assert_eq!(guards("supported: [where.self_out]"), "");
    assert_eq!(guards("device_guard: true\nsupported: [where.self_out]"), "{1, 3, 0, 2});");
    assert_eq!(guards("device_guard: true\nsupported: [zeros, isnan]"), "{});");
}

#[test]
fn names_must_be_identifiers_that_the_generated_code_can_use() {
    let refuses = |keys: &str, words: &[&str]| {
        Project::new(Cpp).refuses(&format!("supported: [abs]\n{keys}"), words)
    };
    for backend in ["../up", "/tmp/x", "a b", "'a\"b'", "\"a\\nb\"", "_a", "Ä", &"a".repeat(65)] {
        refuses(&format!("cpp_namespace: demo\nbackend: {backend}"), &["`backend`", "identifier"]);
    }
    for namespace in ["'a { int x; } namespace b'", "'a::'", "'::a'", "a:b", "''"] {
        let keys = format!("backend: XLA\ncpp_namespace: {namespace}");
        refuses(&keys, &["`cpp_namespace`", "identifier"]);
    }
    refuses("backend: XLA\ncpp_namespace: a::class", &["`class`", "keyword"]);
    refuses("backend: XLA\ncpp_namespace: a::std", &["`std`", "generated code uses"]);
    refuses(&format!("{HEAD}class_name: impl"), &["`impl`", "keyword"]);
    refuses(&format!("{HEAD}class_name: Tensor"), &["`Tensor`", "generated code uses"]);
    refuses(&format!("{HEAD}class_name: abs"), &["`abs`", "name of a kernel"]);
}

#[test]
fn the_class_and_any_depth_of_namespace_are_used() {
    let project = Project::new(Cpp);
    let manifest = "backend: Npu\ncpp_namespace: a::b::c\nclass_name: Own\nsupported: [abs]";
    assert_eq!(project.generate(manifest).unwrap().device.as_deref(), Some("npu"));
    let words = ["Do not edit", "namespace a::b::c {", "struct Own {"];
    assert_mentions(&project.read("NpuNativeFunctions.h"), &words);
}

proptest! {
    #![proptest_config(Config { cases: 96, rng_seed: RngSeed::Fixed(6), ..Config::default() })]

    #[test]
    fn text_is_refused_or_is_an_identifier_or_is_left_out(
        key in prop::sample::select(&["backend", "class_name", "cpp_namespace", "symint", "ir_gen"][..]),
        text in "Zq[a-c_/.;\"*\\\\\n{ ]{0,4}",
        language in prop::sample::select(&[Cpp, Rust][..]),
    ) {
        let mut manifest =
            serde_json::json!({"backend": "XLA", "cpp_namespace": "demo", "supported": ["abs"]});
        let is_list = matches!(key, "symint" | "ir_gen");
        manifest[key] = if is_list { vec![text.clone()].into() } else { text.clone().into() };
        let mut project = Project::new(language);
        project.scaffold = true;
        let is_word = text.chars().all(|c| c.is_ascii_alphabetic() || c == '_');
        prop_assert_eq!(project.generate(&manifest.to_string()).is_ok(), is_word || is_list);
        prop_assert!(project.listing("").iter().all(|name| name == "manifest.yaml" || name == "out"));
        for name in project.listing("out") {
            prop_assert!(!is_list || !project.read(&name).contains("Zq"));
        }
    }
}
