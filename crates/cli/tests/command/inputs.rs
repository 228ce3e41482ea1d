//! Inputs as NumPy and safetensors save them, and inputs that do not suit the model.

use crate::support::{AFFINE_OF_X, Folder, Stored, assert_mentions};

#[test]
fn every_way_of_saving_an_array_is_read() {
    let folder = Folder::new();
    for flags in [
        "--input x=x.npy",
        "--input x=x_transposed.npy",
        "--input x=x_float64.npy --cast",
        "--inputs x.npz",
        "--inputs x_compressed.npz",
        "--inputs x_positional.npz",
        "--inputs x.safetensors",
    ] {
        assert_mentions(&folder.succeeds(&format!("run affine.pt2 {flags}")), &[AFFINE_OF_X]);
    }
}

#[test]
fn every_dtype_is_read_in_either_byte_order() {
    let folder = Folder::new();
    let sample = folder.succeeds("run several.pt2 --program echo");
    assert_mentions(&sample, &["uint16[2, 3] = [0, 1, 2, 3, 100, 127]", "127.0+254.0j]"]);
    for file in ["dtypes.safetensors", "dtypes.npz", "dtypes_swapped.npz"] {
        let printed = folder.succeeds(&format!("run several.pt2 --program echo --inputs {file}"));
        assert_eq!(printed, sample, "{file}");
    }
}

#[test]
fn numbers_take_the_dtype_of_their_input() {
    let folder = Folder::new();
    assert_mentions(
        &folder.succeeds("run lookup.pt2 --input index=1 --input scale=2"),
        &["[47.0]"],
    );
    folder.refuses_to_run("lookup.pt2 --input index=1.5 --input scale=2", &["`index`", "1.5"]);
}

#[test]
fn a_file_and_single_inputs_combine() {
    let folder = Folder::new();
    folder.write_tensor("scale.safetensors", "scale", Stored::floats(&[], &[-0.5]));
    let printed = folder.succeeds("run lookup.pt2 --inputs scale.safetensors --input index=2");
    assert_mentions(&printed, &["[-8.0]"]);
}

#[test]
fn an_input_fixed_at_export_takes_only_that_value() {
    let folder = Folder::new();
    let others = "lookup.pt2 --input index=1 --input scale=2";
    assert_mentions(&folder.succeeds(&format!("run {others} --input offset=7")), &["[47.0]"]);
    folder.refuses_to_run(&format!("{others} --input offset=3"), &["`offset`", "7"]);
}

#[test]
fn missing_unknown_and_repeated_inputs_are_named() {
    let folder = Folder::new();
    folder.refuses_to_run("lookup.pt2", &["no sample", "--inputs", "`index`", "`scale`"]);
    folder.refuses_to_run("lookup.pt2 --input index=1", &["`scale`", "missing"]);
    folder.refuses_to_run("affine.pt2 --input picture=x.npy", &["`picture`", "`x`"]);
    folder.refuses_to_run("affine.pt2 --inputs x.npz --input x=x.npy", &["`x`", "twice"]);
}

#[test]
fn another_dtype_is_refused_with_the_remedy() {
    let words = ["`x`", "float64", "float32", "--cast"];
    Folder::new().refuses_to_run("affine.pt2 --input x=x_float64.npy", &words);
}

#[test]
fn a_dynamic_size_may_vary_within_its_range() {
    let folder = Folder::new();
    for batch in [1, 8] {
        let ones = Stored::floats(&[batch, 3], &vec![1.0; batch * 3]);
        folder.write_tensor("batch.safetensors", "x", ones);
        let printed = folder.succeeds("run affine.pt2 --inputs batch.safetensors");
        assert_mentions(&printed, &[&format!("float32[{batch}, 2] = [111.5, 1.0")]);
    }
}

#[test]
fn another_shape_is_refused() {
    let folder = Folder::new();
    for (shape, word) in [(&[9, 3][..], "9"), (&[2, 4], "4"), (&[6], "[6]"), (&[], "[]")] {
        let zeros = Stored::floats(shape, &vec![0.0; shape.iter().product()]);
        folder.write_tensor("odd.safetensors", "x", zeros);
        folder.refuses_to_run("affine.pt2 --inputs odd.safetensors", &["`x`", word]);
    }
}

#[test]
fn a_file_of_the_wrong_kind_is_named() {
    let folder = Folder::new();
    folder.refuses_to_run("affine.pt2 --inputs absent.npz", &["absent.npz"]);
    folder.refuses_to_run("affine.pt2 --inputs x.pt", &["x.pt", "safetensors"]);
    folder.refuses_to_run("affine.pt2 --inputs x.npy", &["x.npy", "--input NAME=FILE.npy"]);
    for file in ["x.npz", "strings.npy", "objects.npy"] {
        folder.refuses_to_run(&format!("affine.pt2 --input x={file}"), &["`x`", file]);
    }
}

#[test]
fn a_file_cut_short_is_named() {
    let folder = Folder::new();
    for (flag, file) in
        [("--input x=", "x.npy"), ("--inputs ", "x.npz"), ("--inputs ", "x.safetensors")]
    {
        let whole = folder.read(file);
        for length in [0, 7, whole.len() / 2, whole.len() - 1] {
            folder.write(file, &whole[..length]);
            folder.refuses_to_run(&format!("affine.pt2 {flag}{file}"), &[file]);
        }
    }
}
