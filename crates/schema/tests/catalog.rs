//! Definitions and the mapping between variants.

use std::sync::Arc;

use rushlight_schema::{Catalog, CatalogError, Schema, VariantError};

fn aten(catalog: &Catalog, name: &str) -> Arc<Schema> {
    let (name, overload) = name.split_once('.').unwrap_or((name, "default"));
    catalog.get(&format!("aten::{name}"), overload).unwrap()
}

#[test]
fn out_variants_go_by_signature() {
    let catalog = Catalog::new();
    for (functional, out) in [
        ("topk", "topk.values"),
        ("zeros", "zeros.out"),
        ("fft_fft2", "fft_fft2.out"),
        ("bernoulli.p", "bernoulli.float_out"),
        ("pow.Tensor_Tensor", "pow.Tensor_Tensor_out"),
        ("add.out", "add.out"),
    ] {
        assert_eq!(catalog.out_variant(&aten(&catalog, functional)).unwrap(), aten(&catalog, out));
    }
}

#[test]
fn each_failure_has_its_own_error() {
    let catalog = Catalog::new();
    let failure = |name| catalog.out_variant(&aten(&catalog, name)).unwrap_err();
    assert!(matches!(failure("conv2d"), VariantError::Missing(_)));
    assert!(matches!(failure("add.int"), VariantError::Mismatch { .. }));
    assert!(matches!(failure("pow.int"), VariantError::Ambiguous { .. }));
    assert!(failure("relu_").to_string().contains("kind inplace"));
    assert!(aten(&catalog, "relu").out_argument_names().is_err());
}

#[test]
fn functional_variants() {
    let catalog = Catalog::new();
    for (writer, functional) in [
        ("add_.Tensor", "add.Tensor"),
        ("add.out", "add.Tensor"),
        ("__iand__.Tensor", "__and__.Tensor"),
        ("pow_.Scalar", "pow.Tensor_Scalar"),
        ("normal_", "normal_functional"),
        ("dropout_", "dropout"),
        ("_foreach_add_.List", "_foreach_add.List"),
        ("_native_batch_norm_legit", "_native_batch_norm_legit_functional"),
    ] {
        let found = catalog.functional_variant(&aten(&catalog, writer));
        assert_eq!(found, Some(aten(&catalog, functional)), "{writer}");
    }
    assert_eq!(catalog.functional_variant(&aten(&catalog, "relu")), None);
}

#[test]
fn a_definition_replaces_a_cached_miss_and_leaves_clones_alone() {
    let mut catalog = Catalog::new();
    let plain = catalog.define("n::f(Tensor x) -> Tensor").unwrap();
    assert!(catalog.out_variant(&plain).is_err());
    let earlier = catalog.clone();

    let out = catalog.define("n::f.o(Tensor x, *, Tensor(a!) y) -> Tensor(a!)").unwrap();
    let scratch = "n::f.s(Tensor x, *, Tensor(a!) y, Tensor(b!) _scratch_t) -> Tensor(a!)";
    let scratch = catalog.define(scratch).unwrap();
    assert_eq!(catalog.out_variant(&plain).unwrap(), out);
    assert_eq!(catalog.scratch_variant(&out), Some(scratch));
    assert_eq!(catalog.scratch_variant(&plain), None);
    assert!(earlier.out_variant(&plain).is_err());
    assert!(catalog.names().contains(&"n::f"));
}

#[test]
fn a_name_is_defined_once_until_removed() {
    let mut catalog = Catalog::new();
    let first = catalog.define("n::f(Tensor x) -> Tensor").unwrap();
    assert_eq!(catalog.define("n::f(Tensor x) -> Tensor").unwrap(), first);
    let other = "n::f(int x) -> Tensor";
    assert!(matches!(catalog.define(other), Err(CatalogError::Redefined { .. })));
    assert_eq!(catalog.remove("n::f", ""), Some(first));
    assert_eq!(catalog.define(other).unwrap().to_string(), other);
    assert!(matches!(catalog.define("f() -> ()"), Err(CatalogError::Unqualified(_))));
}

#[test]
fn kinds_by_name() {
    let catalog = Catalog::new();
    assert!(catalog.is_out("aten::add", "out").unwrap());
    assert!(catalog.is_inplace("aten::relu_", "").unwrap());
    assert!(!catalog.is_inplace("aten::add_", "t").unwrap(), "its schema does not parse");
    assert!(matches!(catalog.is_out("add", "out"), Err(CatalogError::Unqualified(_))));
    assert!(matches!(catalog.is_out("aten::add", "absent"), Err(CatalogError::Unknown(_))));
}
