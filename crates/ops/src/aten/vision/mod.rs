//! torchvision's operators.

mod deformable;
mod regions;

use rushlight_ir::{DType, Type, Var};

use crate::Result;
use crate::call::Call;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    deformable::register(table);
    regions::register(table);
    table.op("torchvision::nms", |c| {
        let boxes = floats(c, "dets")?;
        let count = boxes.size(0);
        let order = c.tensor("scores")?.conform(std::slice::from_ref(&count)).arg_sort(true, 0);
        let sorted = boxes.conform(&[count.clone(), 4.into()]).take(0, order);
        let (limit, marks) = (c.scalar("iou_threshold")?, Type::new(DType::Bool, [count]));
        let is_kept = c.builder.kernel("reference::suppress", &[sorted], &[limit], vec![marks])[0];
        Ok(order.take(0, is_kept.nonzero().squeeze(1)))
    });
}

/// An argument as the routines take it.
fn floats<'b>(c: &Call<'b>, name: &str) -> Result<Var<'b>> {
    let x = c.tensor(name)?.widened();
    match x.dtype() {
        DType::F32 | DType::F64 => Ok(x),
        other => Err(format!("the argument `{name}` must hold floats, not {other}")),
    }
}
