use serde_json::json;

use crate::support::{Folder, Stored};

#[test]
fn without_cotangents_the_first_output_is_summed() {
    let folder = Folder::new();
    let report =
        folder.json("grad affine.pt2 --inputs x.npz --wrt=layer.bias --wrt x --output out");
    let expected = json!([
        {"name": "layer.bias", "dtype": "float32", "shape": [2]},
        {"name": "x", "dtype": "float32", "shape": [2, 3]},
    ]);
    assert_eq!(report["outputs"], expected);
    let gradients = folder.read_tensors("out");
    assert_eq!(gradients["layer.bias"], Stored::floats(&[2], &[2.0, 2.0]));
    assert_eq!(gradients["x"], Stored::floats(&[2, 3], &[0.0, 10.0, 102.0, 0.0, 10.0, 102.0]));
}

#[test]
fn cotangents_are_keyed_by_output() {
    let (folder, command) = (Folder::new(), "grad affine.pt2 --inputs x.npz --cotangents given");
    folder.write_tensor("given", "0", Stored::floats(&[2, 2], &[1.0, 0.0, 0.0, -1.0]));
    folder.json(&format!("{command} --wrt layer.weight --output out"));
    let expected = Stored::floats(&[2, 3], &[1.0, 2.0, 3.0, -4.0, -5.0, -6.0]);
    assert_eq!(folder.read_tensors("out")["layer.weight"], expected);

    folder.write_tensor("given", "0", Stored::floats(&[1, 2], &[1.0, 0.0]));
    folder.fails(&format!("{command} --wrt x"), 1, &["cotangent.0", "axis 0"]);
    folder.write_tensor("given", "7", Stored::floats(&[1], &[1.0]));
    folder.fails(&format!("{command} --wrt x"), 1, &["no output named `7`"]);
}

#[test]
fn bad_names_are_refused() {
    let folder = Folder::new();
    folder.fails("grad affine.pt2", 2, &["--wrt"]);
    folder.fails("grad affine.pt2 --wrt layer.wieght", 1, &["`layer.weight`"]);
    let lookup = "grad lookup.pt2 --input index=0 --input scale=2 --wrt index";
    folder.fails(lookup, 1, &["`index`", "int64"]);
}
