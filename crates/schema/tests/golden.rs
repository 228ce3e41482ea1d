//! Compares with what torchgen and ExecuTorch answered, if `shared/golden` is at hand.

use std::path::Path;
use std::sync::Arc;

use rushlight_schema::{Catalog, Schema, VariantError};

/// The rows under the header; `None` if the table is absent.
fn table(name: &str) -> Option<Vec<Vec<String>>> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/golden").join(name);
    if !path.exists() {
        eprintln!("skipped: shared/golden/{name} is not beside the checkout");
        return None;
    }
    let text = std::fs::read_to_string(path).unwrap();
    Some(text.lines().skip(1).map(|row| row.split('\t').map(String::from).collect()).collect())
}

fn lookup(catalog: &Catalog, full_name: &str) -> Option<Arc<Schema>> {
    let (name, overload) = full_name.split_once('.').unwrap_or((full_name, ""));
    catalog.get(name, overload)
}

#[test]
fn schemas_print_back_and_have_their_kinds() {
    let Some(rows) = table("schemas.tsv") else { return };
    let catalog = Catalog::new();
    for row in &rows {
        let [op, kind, declared_kind, text] = &row[..] else { panic!("bad row {row:?}") };
        let expected = if kind == "unparsed" { declared_kind } else { kind };
        match Schema::parse(text) {
            Ok(schema) => {
                assert_eq!(&schema.to_string(), text);
                assert_eq!(lookup(&catalog, op).as_deref(), Some(&schema), "{op}");
                if expected == "-" {
                    assert!(text.contains("complex"), "torchgen refuses {text}");
                } else {
                    assert_eq!(&schema.kind().to_string(), expected, "{text}");
                }
            }
            Err(error) => assert_eq!(expected, "-", "{error}"),
        }
    }
}

/// A row's `result`, `out_op`, `out_args` and `scratch_op`.
fn answer(catalog: &Catalog, schema: &Schema) -> [String; 4] {
    let failure = |result: &str, shown: &str| [result, shown, "-", "-"].map(String::from);
    match catalog.out_variant(schema) {
        Ok(out) => {
            let scratch = match catalog.try_scratch_variant(&out) {
                Ok(scratch) => scratch.map_or("-".into(), |s| s.full_name().into()),
                Err(_) => "ambiguous".into(),
            };
            let names = out.out_argument_names().unwrap().join(",");
            ["ok".into(), out.full_name().into(), names, scratch]
        }
        Err(VariantError::Missing(_)) => failure("missing", "-"),
        Err(VariantError::Mismatch { out, .. }) => failure("mismatch", out.full_name()),
        Err(VariantError::Ambiguous { .. }) => failure("ambiguous", "-"),
        Err(VariantError::WrongKind(_)) => failure("wrong_kind", "-"),
        Err(other) => panic!("{other}"),
    }
}

#[test]
fn out_and_scratch_variants_match() {
    let Some(rows) = table("out_variants.tsv") else { return };
    let mut catalog = Catalog::new();
    for row in rows.iter().filter(|row| row[6] != "-") {
        catalog.define(&row[6]).unwrap();
    }
    for row in &rows {
        let schema = lookup(&catalog, &row[0]).unwrap_or_else(|| panic!("no {}", row[0]));
        assert_eq!(schema.kind().to_string(), row[1]);
        let ours = answer(&catalog, &schema);
        // Upstream's rule for this signature misses the name once it has a namespace.
        if row[0] == "aten::bernoulli.p" {
            assert_eq!(ours[..2], ["ok", "aten::bernoulli.float_out"]);
            continue;
        }
        if row[2] != "ambiguous" {
            assert_eq!(ours, row[2..6], "{schema}");
            continue;
        }
        // Upstream fails the whole name; here only the group with the clash fails.
        let group: Vec<_> = (catalog.overloads(schema.qualified_name()).iter())
            .filter(|other| other.signature().arguments == schema.signature().arguments)
            .map(|other| other.kind())
            .collect();
        let clashes = (1..group.len()).any(|index| group[..index].contains(&group[index]));
        assert_eq!(ours[0] == "ambiguous", clashes, "{schema}");
    }
}
