//! `rushlight conform`.

use serde_json::Value;

use crate::plugins::{LOOM, folder_with, with_fault};
use crate::support::{assert_mentions, items, text};

/// The names of the rows with one verdict.
fn having(report: &Value, verdict: &str) -> String {
    let rows = items(&report["operators"]).iter().chain(items(&report["models"]));
    let names = rows.filter(|row| row["verdict"] == verdict).map(|row| text(&row["name"]));
    Vec::from_iter(names).join(" ").replace("aten::", "")
}

fn row<'r>(report: &'r Value, name: &str) -> &'r Value {
    items(&report["operators"]).iter().find(|row| row["name"] == name).expect(name)
}

fn report(fault: &str, arguments: &str) -> Value {
    let (status, out, error) = with_fault(fault, &format!("conform --json {arguments}"));
    let report = serde_json::from_str(&out).expect(&error);
    assert_eq!(status, Some(i32::from(!having(&report, "failed").is_empty())), "{error}");
    report
}

#[test]
fn the_example_conforms() {
    let arguments = "conform --plugin plugin.so --device loom programs.pt2";
    let report = folder_with(&LOOM).json(arguments);
    assert_eq!([having(&report, "failed"), having(&report, "declined")], ["", ""]);
    assert_eq!(having(&report, "no sample"), "loom::squash");
    assert_mentions(&having(&report, "passed"), &["addmm.out", "silu (backward)", "programs.pt2"]);
}

#[test]
fn a_custom_operator_is_compared_with_its_cpu_kernel_on_a_models_calls() {
    let arguments = "conform --plugin plugin.so --device loom programs.pt2 --program custom";
    assert_mentions(&having(&folder_with(&LOOM).json(arguments), "passed"), &["loom::squash"]);
}

#[test]
fn each_call_of_a_loop_is_tried() {
    let passed = |model: &str| {
        let report =
            folder_with(&LOOM).json(&format!("conform --plugin plugin.so --device loom {model}"));
        row(&report, "aten::tanh")["passed"].as_u64().unwrap()
    };
    assert_eq!(passed("programs.pt2 --program loop") - passed(""), 3);
}

#[test]
fn each_wrong_kernel_is_found_and_no_other() {
    for (fault, failed) in [
        ("", ""),
        ("value", "relu relu.out relu_"),
        ("panic", "relu relu.out relu_"),
        ("out", "tanh.out"),
        ("in place", "sigmoid_"),
        ("zero gradient", "silu (backward)"),
    ] {
        assert_eq!(having(&report(fault, ""), "failed"), failed, "{fault}");
    }
}

#[test]
fn the_json_keeps_its_fields() {
    let fields = |object: &Value| {
        let mut keys = Vec::from_iter(object.as_object().unwrap().keys().cloned());
        keys.sort();
        keys.join(" ")
    };
    let report = report("model", "programs.pt2");
    assert_eq!(fields(&report), "models operators");
    for row in [row(&report, "aten::relu_"), &report["models"][0]] {
        assert_eq!(fields(row), "declined failed failure name passed verdict worst_error");
        assert_eq!(fields(&row["failure"]), "call cause");
    }
}

#[test]
fn an_uninitialised_result_may_hold_anything() {
    assert_eq!(row(&report("", ""), "aten::new_empty")["verdict"], "passed");
}

#[test]
fn a_fault_that_only_a_model_meets_is_found_by_it() {
    assert_eq!(having(&report("model", ""), "failed"), "");
    assert_eq!(having(&report("model", "programs.pt2"), "failed"), "relu_ programs.pt2");
}

#[test]
fn a_failure_shows_its_call_and_error() {
    let (status, out, error) = with_fault("value", "conform");
    assert_eq!(status, Some(1));
    assert_mentions(&out, &["failed", "worst error", "aten::relu(self=float32[", "of result 0 is"]);
    assert_mentions(&error, &["`faulty` fails on aten::relu"]);
    let worst = |report: Value| row(&report, "aten::relu")["worst_error"].as_f64().unwrap();
    assert!((0.005..0.01).contains(&worst(report("value", ""))));
    assert_eq!(worst(report("value", "")), worst(report("value", "--seed 0")));
    assert_ne!(worst(report("value", "")), worst(report("value", "--seed 1")));
    assert_eq!(having(&report("value", "--tolerance 0.02"), "failed"), "");
}

#[test]
fn calls_that_stay_on_the_cpu_are_declined() {
    assert_eq!(having(&report("", ""), "declined"), "t t_");
    assert_eq!(having(&report("declines", ""), "passed"), "");
}

#[test]
fn bad_arguments_are_refused() {
    let (folder, conform) = (folder_with(&LOOM), "conform --plugin plugin.so --device");
    folder.fails(&format!("{conform} cpu"), 1, &["`cpu`", "loom"]);
    folder.fails(&format!("{conform} loom lookup.pt2"), 1, &["lookup.pt2", "--inputs"]);
    folder.fails(
        &format!("{conform} loom programs.pt2 --inputs x.npz"),
        1,
        &["programs.pt2", "`x`"],
    );
    folder.fails(&format!("{conform} loom custom.pt2"), 1, &["studio::blur"]);
    folder.fails(&format!("{conform} loom --tolerance nan"), 2, &["not negative"]);
    folder.fails("conform --device loom", 2, &["--plugin"]);
}
