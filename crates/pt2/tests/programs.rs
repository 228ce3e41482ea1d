//! Valid archives give the graphs, weights, symbols and samples that were exported.

mod common;

use common::*;
use rawzip::CompressionMethod;
use rushlight_ir::{DType, Hints, Number};
use rushlight_pt2::{
    Archive, Argument, InputKind, Key, Limits, Node, OutputKind, Program, Sample, Target,
    WeightRole, WeightValue,
};
use serde_json::json;

fn node<'a>(program: &'a Program, operator: &str) -> &'a Node {
    let is_wanted = |node: &&Node| node.origin.operator.as_deref() == Some(operator);
    program.graph.nodes.iter().find(is_wanted).unwrap()
}

fn check_tied(program: &Program) {
    let first = tensor(program, "first.weight");
    assert_eq!(floats(first), [0.0, 1.0, 2.0, 3.0]);
    assert_eq!(first.storage(), tensor(program, "second.weight").storage());
    assert_eq!(tensor(program, "calls").elements::<i64>(), [5]);
    assert_eq!(floats(tensor(program, "column")), [1.0, 4.0]);
    assert_eq!(floats(tensor(program, "scale")), [0.5, 2.0]);
    assert_eq!(
        ["first.weight", "calls", "column", "scale"].map(|name| weight(program, name).role),
        [WeightRole::Parameter, WeightRole::Buffer, WeightRole::Constant, WeightRole::Constant]
    );
    assert!(matches!(
        &program.inputs[5..],
        [InputKind::User, InputKind::Fixed { name }] if name == "shift"
    ));
    assert!(matches!(
        node(program, "aten::clamp").inputs[1..],
        [
            (_, Argument::Number(Number::Float(f64::NEG_INFINITY))),
            (_, Argument::Number(Number::Float(0.1)))
        ]
    ));
}

#[test]
fn every_layout_gives_the_same_program() {
    for name in ["tied", "tied_decomposed", "tied_layout_2_6", "tied_layout_2_8"] {
        check_tied(&program(name));
        let samples = Archive::open(&path(name), Limits::NONE)
            .unwrap()
            .sample_inputs("model")
            .unwrap()
            .unwrap();
        assert!(matches!(samples[..], [Sample::Tensor(_), Sample::Number(Number::Float(1.5))]));
    }
}

#[test]
fn rezipped_archives_are_read() {
    for root in ["", "odd name/", "outer/inner/"] {
        let moved = Entries::of("tied").0.into_iter().flat_map(|(path, content)| {
            let path = path.replacen("archive/", root, 1);
            [(format!("__MACOSX/{root}._archive_format"), vec![0]), (path, content)]
        });
        let entries = Entries(moved.collect()).with(&format!("{root}models/._model.json"), [0]);
        for method in [CompressionMethod::STORE, CompressionMethod::DEFLATE] {
            let archive = Archive::from_bytes(entries.zip(method), Limits::NONE).unwrap();
            assert_eq!(archive.program_names(), ["model"]);
            assert_eq!(archive.extra_file("models/model.json").unwrap().unwrap(), b"user data");
            check_tied(&archive.program("model").unwrap());
        }
    }
}

#[test]
fn mapped_weights_are_not_copied_and_outlive_a_release() {
    let archive = Archive::open(&path("tied"), Limits::NONE).unwrap();
    let [first, second] = [(); 2].map(|()| archive.program("model").unwrap());
    drop(archive);
    let weight = tensor(&first, "first.weight");
    assert_eq!(weight.bytes().as_ptr(), tensor(&second, "first.weight").bytes().as_ptr());
    weight.storage().release();
    assert_eq!(floats(weight), [0.0, 1.0, 2.0, 3.0]);
}

#[test]
fn several_programs_share_an_archive() {
    let entries =
        Entries::of("tied").with("archive/models/aux.json", &*Entries::of("strict").0[PROGRAM]);
    let archive = Archive::from_bytes(entries.stored(), Limits::NONE).unwrap();
    assert_eq!(archive.program_names(), ["model", "aux"]);
    assert_eq!(archive.program("aux").unwrap().inputs.len(), 2);
    assert_eq!(archive.sample_inputs("aux").unwrap(), None);
    assert!(archive.program("other").unwrap_err().to_string().contains("`model`, `aux`"));
}

#[test]
fn nodes_know_their_targets_and_origins() {
    let program = program("tied");
    let linear = node(&program, "aten::linear");
    assert_eq!(
        linear.target,
        Target::Operator { name: "aten::linear".into(), overload: "".into() }
    );
    assert_eq!(linear.origin.module.as_deref(), Some("first"));
    let source = linear.origin.source.as_ref().unwrap();
    assert_eq!(source.file, "reader_fixtures.py");
    assert!(source.code.starts_with("hidden = self.second("), "{source}");
    assert_eq!(
        node(&program, "aten::add_.Tensor").target,
        Target::Operator { name: "aten::add_".into(), overload: "Tensor".into() }
    );
}

#[test]
fn mutations_point_at_their_inputs() {
    let [calls, x] = [2, 5].map(|input| OutputKind::Mutation { input });
    assert_eq!(program("tied_decomposed").outputs, [calls, x, OutputKind::User]);
}

#[test]
fn symbols_have_enforced_ranges_and_sample_values() {
    let program = program("branching");
    let size_of = |name: &str| &program.graph.tensors[name].layout.shape[0];
    let (scale, half, shift) = size_of("x").as_linear().unwrap();
    assert_eq!((scale, shift, half.range(), half.hint()), (2, 1, 0..=10, 3));
    let rows = size_of("y").as_symbol().unwrap();
    assert_eq!((rows.range(), rows.hint()), (3..=9, 4));
    assert_eq!(program.graph.scalars["count"].evaluate(&Hints), Some(6.into()));
    assert_eq!(size_of("nonzero").as_symbol().unwrap().range(), i64::MIN..=i64::MAX);
    assert!(program.symbols.iter().enumerate().all(|(index, symbol)| symbol.index() == index));

    // The minimum of `half` is not enforced, but that of the size derived from it is.
    let mut values = vec![None; program.symbols.len()];
    for (value, accepted) in [(1, false), (2, true)] {
        values[half.index()] = Some(value.into());
        assert_eq!(program.guards[0].condition.evaluate(&values[..]), Some(accepted.into()));
    }
}

#[test]
fn subgraphs_share_the_programs_symbols() {
    let program = program("branching");
    let cond = node(&program, "higher_order::cond");
    let Argument::Graph(branch) = &cond.inputs[1].1 else { panic!("{cond:?}") };
    assert_eq!(branch.tensors["sin"].layout, program.graph.tensors["x"].layout);
}

#[test]
fn a_lone_subgraph_result_of_torch_2_6_is_unwrapped() {
    let entries = Entries::of("branching").with_json(PROGRAM, |document| {
        document["schema_version"]["minor"] = json!(2);
        let nodes = document["graph_module"]["graph"]["nodes"].as_array_mut().unwrap();
        let cond = nodes.iter_mut().find(|node| node["target"] == "torch.ops.higher_order.cond");
        let outputs = &mut cond.unwrap()["outputs"];
        *outputs = json!([{"as_tensors": [outputs[0]["as_tensor"]]}]);
    });
    let program = read(&entries.stored()).unwrap();
    assert!(matches!(node(&program, "higher_order::cond").outputs[..], [Argument::Tensor(_)]));
}

#[test]
fn guards_find_their_inputs_however_they_are_passed() {
    let program = program("guarded");
    assert_eq!(program.guards.len(), 8);
    for (index, (guard, input)) in program.guards.iter().zip(&program.graph.inputs).enumerate() {
        let Argument::Tensor(name) = input else { panic!("{input:?}") };
        let length = program.graph.tensors[name].layout.shape[0].as_symbol().unwrap();
        let mut values = vec![None; program.symbols.len()];
        for (value, holds) in [(index as i64 + 3, true), (index as i64 + 4, false)] {
            values[length.index()] = Some(value.into());
            assert_eq!(guard.condition.evaluate(&values[..]), Some(holds.into()), "{}", guard.text);
        }
    }
    assert_eq!(program.call.inputs.leaf_count(), 8);
    assert_eq!(program.call.outputs.position(&Key::Name("sums".into())), Some(0));
}

#[test]
fn strict_guards_read_in_the_users_names() {
    let guard = &program("strict").guards[0];
    assert_eq!(guard.text, "a.shape[0] > b.shape[0]");
    assert_eq!(guard.condition.evaluate(&Hints), Some(true.into()));
}

#[test]
fn a_subclass_gives_its_inner_tensors() {
    let program = program("quantized");
    let WeightValue::Subclass { class, parts } = &weight(&program, "0.weight").value else {
        panic!("the weight is plain");
    };
    assert!(class.starts_with("torchao."), "{class}");
    let (_, data) = parts.iter().find(|(name, _)| name == "qdata").unwrap();
    assert_eq!((data.dtype(), data.shape()), (DType::I8, &[2, 4][..]));
    assert!(parts.iter().any(|(name, _)| name == "scale"));
}

#[test]
fn samples_are_flattened_in_input_order() {
    let samples = Archive::open(&path("guarded"), Limits::NONE)
        .unwrap()
        .sample_inputs("model")
        .unwrap()
        .unwrap();
    let length = |sample: &Sample| match sample {
        Sample::Tensor(tensor) => tensor.count(),
        other => panic!("{other:?}"),
    };
    assert_eq!(samples.iter().map(length).collect::<Vec<_>>(), [6, 8, 10, 12, 14, 16, 18, 20]);
}

#[test]
fn samples_of_every_kind() {
    let samples = Archive::open(&path("samples"), Limits::NONE)
        .unwrap()
        .sample_inputs("model")
        .unwrap()
        .unwrap();
    let [Sample::Tensor(unsigned), Sample::Tensor(conjugated), scalars @ ..] = &samples[..] else {
        panic!("{samples:?}");
    };
    assert_eq!((unsigned.dtype(), unsigned.elements::<u16>()), (DType::U16, &[7][..]));
    assert_eq!(conjugated.elements::<f32>(), [1.0, -2.0]);
    let (large, yes) = (Sample::Number(Number::Int(1 << 40)), Sample::Number(true.into()));
    assert_eq!(scalars, [large, Sample::String("text".into()), Sample::None, yes]);
}
