//! Rows of single- or double-precision tensors, seen as doubles. A complex element is two of them.

use rushlight_backend::{View, ViewMut};
use rushlight_ir::DType;

pub struct Reader<'a> {
    view: View<'a>,
    pub rows: usize,
}

pub enum Writer<'a> {
    Single(&'a mut [f32]),
    Double(&'a mut [f64]),
}

impl<'a> Reader<'a> {
    pub fn of(view: View<'a>) -> Reader<'a> {
        Reader { view, rows: view.shape.sizes.iter().rev().skip(1).product() }
    }

    pub fn read(&self, index: usize, row: &mut [f64]) {
        let range = index * row.len()..(index + 1) * row.len();
        if self.view.shape.dtype.real() == DType::F64 {
            row.copy_from_slice(&self.view.dense()[range]);
        } else {
            let values = &self.view.dense::<f32>()[range];
            row.iter_mut().zip(values).for_each(|(wide, &value)| *wide = value.into());
        }
    }
}

impl<'a> Writer<'a> {
    pub fn of(view: ViewMut<'a>) -> Writer<'a> {
        match view.shape.dtype.real() {
            DType::F64 => Writer::Double(view.dense()),
            _ => Writer::Single(view.dense()),
        }
    }

    pub fn write(&mut self, index: usize, row: &[f64], scale: f64) {
        let (start, scaled) = (index * row.len(), row.iter().map(|value| value * scale));
        match self {
            Writer::Single(all) => {
                all[start..].iter_mut().zip(scaled).for_each(|(slot, value)| *slot = value as f32);
            }
            Writer::Double(all) => {
                all[start..].iter_mut().zip(scaled).for_each(|(slot, value)| *slot = value);
            }
        }
    }
}
