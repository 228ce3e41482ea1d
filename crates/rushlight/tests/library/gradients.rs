use rushlight::{ErrorKind, Gradient, Input, Model, Options, Port, Tensor};

use crate::support::{assert_refused, fixture, floats, model, ones, vector};

fn names(ports: &[Port]) -> Vec<&str> {
    ports.iter().map(Port::name).collect()
}

#[test]
fn each_order_names_what_it_adds() {
    let first = model("scaled").differentiate(&Gradient::new(["x"]).cotangents(["0"])).unwrap();
    let second = first.differentiate(&Gradient::new(["y"]).cotangents(["grad.x"])).unwrap();
    assert_eq!(names(&second.inputs()[4..]), ["cotangent.0", "cotangent2.grad.x"]);
    assert_eq!(names(second.outputs()), ["0", "1", "grad.x", "grad2.y"]);

    let (one, three) = (ones(&[3, 2]), Tensor::new(&[3f32; 6], [3, 2]).unwrap());
    let tensors =
        [("x", &one), ("y", &one), ("cotangent.0", &three), ("cotangent2.grad.x", &three)];
    let inputs = tensors.map(|(name, tensor)| (name, Input::from(tensor)));
    let outputs = second.session().unwrap().run(inputs.into_iter().chain([("shift", 1.into())]));
    assert_eq!(floats(outputs.unwrap().named("grad2.y").unwrap()), [9.0; 6]);
}

#[test]
fn state_moves_on_once_for_each_call() {
    let mut session =
        model("halving").differentiate(&Gradient::new(["x"])).unwrap().session().unwrap();
    for expected in [[0.5, 1.0], [0.25, 0.5]] {
        let outputs = session.run([("x", &ones(&[2]))]).unwrap();
        assert_eq!(floats(outputs.named("grad.x").unwrap()), expected);
    }
}

#[test]
fn a_tape_keeps_the_state_that_its_forward_pass_saw() {
    let mut tape = model("halving").tape(&Gradient::new(["x"]).cotangents(["0"])).unwrap();
    let cotangent = vector(&[2.0, 8.0]);
    assert_refused(tape.backward([("0", &cotangent)]), ErrorKind::Input, &["forward"]);
    for expected in [[1.0, 8.0], [0.5, 4.0]] {
        assert_eq!(tape.forward([("x", &ones(&[2]))]).unwrap().len(), 1);
        for _ in 0..2 {
            assert_eq!(
                floats(tape.backward([("0", &cotangent)]).unwrap().get(0).unwrap()),
                expected
            );
        }
    }
    assert_refused(tape.backward([("0", &ones(&[3]))]), ErrorKind::Input, &["cotangent.0", "3"]);
    assert_refused(tape.backward([("1", &cotangent)]), ErrorKind::Input, &["`1`", "`0`"]);
}

#[test]
fn what_has_no_gradient_is_named() {
    let refused = |program, gradient: Gradient, words: &[&str]| {
        assert_refused(model(program).differentiate(&gradient), ErrorKind::Input, words);
    };
    refused("scaled", Gradient::new(["z"]), &["`z`", "`x`"]);
    refused("scaled", Gradient::new(["x", "x"]), &["twice"]);
    refused("scaled", Gradient::new(["shift"]), &["`shift`", "int64"]);
    refused("scaled", Gradient::new(["x"]).cotangents(["1"]), &["`1`", "int64"]);
    refused("lookup", Gradient::new(["table"]), &["`table`", "int64"]);
}

#[test]
fn an_operator_without_a_gradient_is_refused_only_on_the_needed_path() {
    for (program, operator) in [("reflectors", "aten::geqrf"), ("trips", "while_loop_stack_output")]
    {
        let model =
            Model::load_with(fixture("training.pt2"), Options::new().program(program)).unwrap();
        let words = ["no gradient", operator, "training_fixtures.py:"];
        assert_refused(model.differentiate(&Gradient::new(["x"])), ErrorKind::Unsupported, &words);
        model.differentiate(&Gradient::new(["y"])).unwrap();
    }
}
