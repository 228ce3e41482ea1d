//! Tensors and views by themselves.

use rushlight::{DType, ErrorKind, Outputs, Result, Tensor, TensorView, TensorViewMut};

use crate::support::{assert_refused, floats, vector};

#[test]
fn a_view_is_copied_in_row_major_order() -> Result<()> {
    let tensor = Tensor::copied_from(TensorView::strided(&[1f32, 2.0, 3.0, 4.0], [2, 2], [1, 2])?)?;
    assert_eq!((tensor.shape(), tensor.device()), (&[2, 2][..], "cpu"));
    assert_eq!(floats(&tensor), [1.0, 3.0, 2.0, 4.0]);
    Ok(())
}

#[test]
fn casts_truncate_and_round_as_in_pytorch() -> Result<()> {
    let x = vector(&[-1.9, 0.0, 257.0]);
    assert_eq!(x.cast(DType::I32)?.as_slice::<i32>()?, [-1, 0, 257]);
    assert_eq!(x.cast(DType::Bool)?.as_slice::<bool>()?, [true, false, true]);
    assert_eq!(floats(&x.cast(DType::BF16)?.cast(DType::F32)?), [-1.8984375, 0.0, 256.0]);
    Ok(())
}

#[test]
fn memory_that_does_not_fit_its_description_is_refused() {
    let (mut values, kind) = ([0f32; 4], ErrorKind::Input);
    assert_refused(Tensor::new(&values, [5]), kind, &["4 elements", "[5]"]);
    assert_refused(TensorView::new(&values, [usize::MAX, 2]), kind, &["too many"]);
    assert_refused(TensorView::new(&values[..1], [1; 17]), kind, &["16 axes"]);
    assert_refused(TensorView::strided(&values, [2, 2], [3, 1]), kind, &["[3, 1]"]);
    assert_refused(TensorView::strided(&values, [2, 2], [1]), kind, &["[1]"]);
    let bytes = bytemuck::cast_slice_mut(&mut values);
    assert_refused(TensorView::from_bytes(DType::F32, &bytes[1..], [1], [1]), kind, &["aligned"]);
    assert_refused(
        TensorViewMut::from_bytes(DType::F32, bytes, [2, 2], [1, 1]),
        kind,
        &["overlap"],
    );
}

#[test]
fn a_wrong_element_type_or_position_is_refused() {
    assert_refused(vector(&[1.0]).as_slice::<i32>(), ErrorKind::Input, &["float32", "int32"]);
    assert_refused(Outputs::new().get(0), ErrorKind::Input, &["no output 0"]);
}
