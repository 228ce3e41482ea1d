//! Whatever is done to an archive, reading it gives a consistent program or an error.

mod common;

use common::*;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use rawzip::CompressionMethod;
use rushlight_pt2::{Archive, InputKind, Limits, OutputKind, ReadError, WeightValue};
use serde_json::{Value, json};

const FIXTURES: &[&str] =
    &["tied_decomposed", "guarded", "strict", "branching", "quantized", "samples"];

fn check(bytes: &[u8]) {
    let read_all = || -> Result<(), ReadError> {
        let archive = Archive::from_bytes(bytes, Limits::NONE)?;
        let name = &archive.program_names()[0];
        let program = archive.program(name)?;
        assert_eq!(program.inputs.len(), program.graph.inputs.len());
        assert_eq!(program.outputs.len(), program.graph.outputs.len());
        for output in &program.outputs {
            assert!(
                !matches!(output, OutputKind::Mutation { input } if *input >= program.inputs.len())
            );
        }
        for input in &program.inputs {
            if let InputKind::Weight(weight) = input
                && let WeightValue::Plain(tensor) = &weight.value
            {
                assert!(tensor.bytes().as_ptr().addr().is_multiple_of(tensor.dtype().size()));
            }
        }
        if let Some(samples) = archive.sample_inputs(name)? {
            assert_eq!(samples.len(), program.call.inputs.leaf_count());
        }
        Ok(())
    };
    if let Err(error) = read_all() {
        assert!(!error.to_string().is_empty());
    }
}

fn edits() -> impl Strategy<Value = Vec<(Index, u8)>> {
    prop::collection::vec((any::<Index>(), prop_oneof![any::<u8>(), Just(0), Just(255)]), 1..4)
}

fn apply(bytes: &mut [u8], edits: &[(Index, u8)]) {
    for (index, byte) in edits {
        *index.get_mut(bytes) = *byte;
    }
}

fn leaves(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Array(items) => items.iter_mut().flat_map(leaves).collect(),
        Value::Object(members) => members.values_mut().flat_map(leaves).collect(),
        leaf => vec![leaf],
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn edited_containers(fixture in select(FIXTURES), deflate: bool, edits in edits()) {
        let mut bytes = match deflate {
            true => Entries::of(fixture).zip(CompressionMethod::DEFLATE),
            false => bytes(fixture),
        };
        // Most of the structure is in the directory, at the end.
        let directory = bytes.len() - 1000;
        apply(&mut bytes[directory..], &edits[1..]);
        apply(&mut bytes, &edits[..1]);
        check(&bytes);
    }

    /// Edits inside entries are zipped again, so that they get past the checksums.
    #[test]
    fn edited_pickles(
        (fixture, path) in select(&[
            ("quantized", "archive/data/weights/weight_0"),
            ("guarded", "archive/data/sample_inputs/model.pt"),
            ("samples", "archive/data/sample_inputs/model.pt"),
            ("tied_layout_2_6", "serialized_state_dict.pt"),
        ][..]),
        edits in edits(),
    ) {
        let entries = Entries::of(fixture);
        let mut inner = Entries::unzip(&entries.0[path]);
        apply(inner.0.get_mut("archive/data.pkl").unwrap(), &edits);
        check(&entries.with(path, inner.stored()).stored());
    }

    #[test]
    fn edited_json_values(
        fixture in select(FIXTURES),
        path in select(&[PROGRAM, "archive/data/weights/model_weights_config.json"][..]),
        places in prop::collection::vec((any::<Index>(), any::<Index>()), 1..4),
        number in select(&[i64::MIN, -1, 0, 1, 3, 1 << 40, i64::MAX][..]),
        text in r"[-+*/%(),.'\[\]0-9sLé ]{0,3}",
    ) {
        let edited = Entries::of(fixture).with_json(path, |document| {
            let mut leaves = leaves(document);
            for (leaf, place) in places.iter().take(leaves.len()) {
                match &mut **leaf.get_mut(&mut leaves) {
                    Value::String(old) => {
                        old.insert_str(old.floor_char_boundary(place.index(old.len() + 1)), &text);
                    }
                    other => *other = json!(number),
                }
            }
        });
        check(&edited.stored());
    }

    #[test]
    fn generated_guards(
        guard in select(&["L['a'].size()[0]", "L['b'].stride(-1)", "0", "2", "0.5", "9223372036854775807"][..])
            .prop_map(String::from)
            .prop_recursive(5, 32, 2, |inner| {
                let operator = r"[-+*/%&|^<>]|//|\*\*|<<|>>|==|and|or";
                let function = r"(abs|max|round|math\.ceil|-|not )?";
                (function, inner.clone(), operator, inner)
                    .prop_map(|(function, a, operator, b)| format!("({function}({a} {operator} {b}))"))
            })
    ) {
        let edited = Entries::of("strict")
            .with_json(PROGRAM, |document| document["guards_code"] = json!([guard]));
        match read(&edited.stored()) {
            Ok(program) => prop_assert!(program.guards.len() <= 1),
            Err(error) => prop_assert!(
                ["no value", "too large"].iter().any(|cause| error.to_string().contains(cause)),
                "{error}"
            ),
        }
    }
}
