//! Parsing, printing, validity, kinds and signatures.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rushlight_schema::{Catalog, Kind, Literal, Schema};

fn parse(text: &str) -> Schema {
    Schema::parse(text).unwrap()
}

#[test]
fn names_split_into_their_parts() {
    let schema = parse("aten::add_.Tensor(Tensor(a!) self, Tensor other) -> Tensor(a!)");
    assert_eq!(
        [schema.namespace(), schema.name(), schema.qualified_name(), schema.overload()],
        ["aten", "add_", "aten::add_", "Tensor"]
    );
    let bare = parse("f() -> ()");
    assert_eq!([bare.namespace(), bare.name(), bare.overload()], ["", "f", ""]);
}

#[test]
fn kinds() {
    for (text, kind) in [
        ("f(Tensor(a -> *) self) -> Tensor(a)[]", Kind::Functional),
        ("f(Tensor(a!) self) -> Tensor(a!)", Kind::Functional),
        ("f(__torch__.torch.classes.a.B b) -> (int x, Tensor(a|b))", Kind::Functional),
        ("f_(Tensor(a!)[] self) -> ()", Kind::Inplace),
        ("__ior__(Tensor(a!) self) -> Tensor(a!)", Kind::Inplace),
        ("f(Tensor(a0!) x, Tensor(a1!)?[] y) -> ()", Kind::Mutable),
        ("f.out(*, Tensor(a!) out) -> Tensor(a!)", Kind::Out),
        ("f.s(*, Tensor(a!) out, Tensor(b!) _scratch_t) -> Tensor(a!)", Kind::Scratch),
    ] {
        assert_eq!(parse(text).kind(), kind, "{text}");
        assert_eq!(parse(text).to_string(), text);
    }
}

#[test]
fn invalid_schemas_say_why() {
    let options = "ScalarType dtype, Layout layout, Device device, bool pin_memory";
    for (text, reason) in [
        ("() -> ()", "name is empty"),
        ("a::b::c() -> ()", "not of the form"),
        ("f_out() -> ()", "`_out`"),
        ("__index__() -> ()", "augmented"),
        ("f_functional_(Tensor(a!) self) -> Tensor(a!)", "`_functional`"),
        ("f(int a,int b) -> ()", "expected `, `"),
        ("f(*, int a, *, int b) -> ()", "twice"),
        ("f(int a, *) -> ()", "keyword-only"),
        ("f(int a=b=c) -> ()", "holds `=`"),
        ("f(t a) -> ()", "unknown type `t`"),
        ("f(int(a) x) -> ()", "alias mark"),
        ("f(Tensor(a|b!) x) -> ()", "cannot be written"),
        ("f(Tensor(a|b -> c|d) x) -> ()", "both sides"),
        ("f() -> (Tensor)", "parentheses"),
        ("f(*, Tensor(a!) out, int n) -> Tensor(a!)", "follows an out"),
        ("f(*, Tensor(a!) out) -> Tensor(b!)", "different marks"),
        ("f(*, Tensor(a!) out) -> ()", "differ in number"),
        ("f(*, Tensor(a!)[] out) -> Tensor(a!)[]", "must return `()`"),
        ("f(Tensor(a!) self) -> (Tensor(a!), Tensor)", "mixed"),
        ("f(Tensor(a!) x) -> Tensor(a!)", "neither `self`"),
        ("f(Tensor(a!) self, Tensor(a!) x) -> Tensor(a!)", "is returned"),
        ("f(Tensor(a!) x, Tensor self) -> ()", "precedes `self`"),
        ("f_(Tensor self) -> Tensor", "written `self`"),
        ("f_(Tensor(a!) self) -> ()", "just `self`"),
        ("f_(Tensor(a!)[] self) -> Tensor", "on a list"),
        ("f_(Tensor(a!) self, *, Tensor(b!) out) -> Tensor(b!)", "cannot have out"),
        ("f.functional(Tensor(a!) x) -> ()", "says functional"),
        (&format!("f(*, {options}, {options}) -> ()"), "appear twice"),
        (&format!("f(Tensor(a!) x, *, {options}) -> ()"), "tensor options"),
        (&format!("f(int{} x) -> ()", "[]".repeat(100_000)), "too deeply"),
    ] {
        let error = Schema::parse(text).unwrap_err();
        assert!(error.reason.contains(reason), "{error}");
    }
}

#[test]
fn defaults_become_values() {
    let schema = parse(
        r#"f(int[2] a=1, int[] b=[-2, -1], int[] c=[], float d=1., float e=1e-05, str f="a, \"b)", bool g=True, int? h=None, ScalarType i=long, int j=unknown) -> ()"#,
    );
    let values: Vec<_> = schema.arguments().iter().map(|a| a.default_value()).collect();
    let known = [
        Literal::Int(1),
        Literal::List(vec![Literal::Int(-2), Literal::Int(-1)]),
        Literal::List(vec![]),
        Literal::Float(1.0),
        Literal::Float(1e-5),
        Literal::Str("a, \"b)".into()),
        Literal::Bool(true),
        Literal::None,
        Literal::Int(4),
    ];
    assert_eq!(values[..9], known.map(Some));
    assert_eq!(values[9], None);
}

#[test]
fn every_built_in_default_has_a_value() {
    let catalog = Catalog::new();
    for schema in catalog.names().into_iter().flat_map(|name| catalog.overloads(name)) {
        for argument in schema.arguments() {
            assert_eq!(argument.default.is_some(), argument.default_value().is_some(), "{schema}");
        }
    }
}

#[test]
fn variants_share_a_signature() {
    for text in [
        "n::f.x(Tensor self, Tensor s, *, int k=1) -> (Tensor y, Tensor s_out)",
        "n::f_functional(Tensor self, Tensor s, *, int k=1) -> (Tensor, Tensor)",
        "n::f(Tensor self, Tensor(a!) s, *, int k=1) -> Tensor",
        "n::f_(Tensor(a!) self, Tensor(b!) s, *, int k=1) -> Tensor(a!)",
        "n::f.out(Tensor self, Tensor(a!) s, *, int k=1, Tensor(b!) out) -> Tensor(b!)",
    ] {
        let signature = parse(text).signature().to_string();
        assert_eq!(signature, "n::f(Tensor self, Tensor s, *, int k=1) -> (Tensor, Tensor)");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn generated_schemas_print_back(
        text in r"(ns::)?[a-h]{1,4}(\.[A-Z]x)?\(((int|Tensor|str)(\?|\[\]|\[[1-9]\]){0,3} [a-z](=\[1, 2\]|=None)?, ){0,3}(\*, )?Tensor(\(a\))? z\) -> (\(\)|int|\(Tensor a, bool\))"
    ) {
        prop_assert_eq!(parse(&text).to_string(), text);
    }

    #[test]
    fn an_edited_schema_is_refused_or_prints_back(
        edits in prop::collection::vec((0usize..100, 0usize..3, r#"[ ,*()\[\]?!|=."0a_é>-]{0,2}"#), 1..3)
    ) {
        let original = r#"n::f.out(Tensor(c -> *) self, int[2]? k=[1, 1], *, str s="x", Tensor(a!) out) -> Tensor(a!)"#;
        let mut chars: Vec<char> = original.chars().collect();
        for (position, removed, inserted) in edits {
            let start = position.min(chars.len());
            chars.splice(start..(start + removed).min(chars.len()), inserted.chars());
        }
        let text: String = chars.into_iter().collect();
        match Schema::parse(&text) {
            Ok(schema) => prop_assert_eq!(schema.to_string(), text),
            Err(error) => prop_assert_eq!(error.text, text),
        }
    }
}
