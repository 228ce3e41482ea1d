//! Convolutions.

mod blocks;
mod gradients;

use rushlight_ir::{Expr, Size, Var};

use crate::Result;
use crate::call::{Arg, Call};
use crate::table::Table;
use crate::windows::{Convolver, Sliding, spatial_sizes};

const PLAIN: &str = "conv1d conv2d conv3d conv1d.padding conv2d.padding conv3d.padding convolution
    _convolution _convolution.deprecated _convolution_mode convolution_overrideable
    cudnn_convolution miopen_convolution miopen_depthwise_convolution mkldnn_convolution
    _mps_convolution _nnpack_spatial_convolution _conv_depthwise2d conv_depthwise3d thnn_conv2d
    _slow_conv2d_forward slow_conv3d slow_conv3d_forward slow_conv_dilated2d slow_conv_dilated3d";
const TRANSPOSED: &str = "conv_transpose1d conv_transpose2d.input conv_transpose3d.input
    cudnn_convolution_transpose miopen_convolution_transpose _mps_convolution_transpose
    slow_conv_transpose2d slow_conv_transpose3d";
const RECTIFIED: &str = "cudnn_convolution_relu cudnn_convolution_add_relu miopen_convolution_relu
    miopen_convolution_add_relu";

pub fn register(table: &mut Table<'_>) {
    blocks::register(table);
    gradients::register(table);
    table.op(PLAIN, |c| Ok(convolve(c, c.flag("transposed")?)?.cast(c.input()?.dtype())));
    table.op(TRANSPOSED, |c| Ok(convolve(c, true)?.cast(c.input()?.dtype())));
    table.op(RECTIFIED, |c| {
        let (mut sum, factor) = (convolve(c, false)?, c.optional("alpha", Call::scalar)?);
        if let Some(addend) = c.optional("z", Call::tensor)? {
            sum = sum + addend.widened() * factor.unwrap_or(1.into());
        }
        c.aten("relu", &[sum.cast(c.input()?.dtype()).into()])
    });
    table.op("conv_tbc", |c| {
        let [x, weight] = from_time_first(c, "self")?;
        let arguments = [x, weight, c.arg("bias").clone(), 1.into(), c.arg("pad").clone()];
        Ok(c.aten("conv1d", &arguments)?.move_axis(2, 0))
    });
}

/// The input with a batch axis, which it may lack, before its channels and `axes` spatial axes.
pub fn batched(x: Var<'_>, axes: usize) -> Result<Var<'_>> {
    let (least, most) = (axes + 1, axes + 2);
    match (least..=most).contains(&x.rank()) {
        true => Ok(x.with_rank(most)),
        false => Err(format!("a tensor has {} axes where {least} or {most} are needed", x.rank())),
    }
}

/// A batched result without its batch axis, if the input had none.
pub fn like_input<'b>(result: Var<'b>, input: Var<'b>) -> Var<'b> {
    if input.rank() < result.rank() { result.squeeze(0) } else { result }
}

fn pads_to_same_size(c: &Call<'_>) -> bool {
    *c.arg("padding") == Arg::String("same".into())
}

/// A convolution, plain or transposed, without its tensors.
struct Layer {
    convolver: Convolver,
    is_transposed: bool,
}

impl Layer {
    fn of(c: &Call<'_>, is_transposed: bool) -> Result<Layer> {
        c.ignore(&["kernel_size", "benchmark", "deterministic", "allow_tf32"]);
        let size = spatial_sizes(c.tensor("weight")?);
        let axes @ 1.. = size.len() else {
            return Err("a convolution's weight needs three axes at least".into());
        };
        let stride = c.sizes_for("stride", axes)?;
        let dilation = c.optional("dilation", |c, name| c.sizes_for(name, axes))?;
        let dilation = dilation.unwrap_or(vec![Size::ONE; axes]);
        let padding = match c.arg("padding") {
            Arg::String(mode) if mode == "valid" => vec![Size::ZERO; axes],
            // Any odd element goes after the input.
            _ if pads_to_same_size(c) && stride.iter().all(|stride| stride.is(1)) => size
                .iter()
                .zip(&dilation)
                .map(|(size, step)| ((size - 1) * step).floor_div(2))
                .collect(),
            Arg::String(mode) => {
                return Err(format!("there is no padding `{mode}` for this stride"));
            }
            _ => c.sizes_for("padding", axes)?,
        };
        let groups = match c.optional("groups", Call::size)? {
            Some(groups) => groups,
            None if c.schema.name().contains("depthwise") => batched(c.input()?, axes)?.size(1),
            None => Size::ONE,
        };
        if groups.surely_at_most(&Size::ZERO) {
            return Err("a convolution needs one group at least".into());
        }
        let window = Sliding { size, stride, dilation, padding }.checked()?;
        Ok(Layer { convolver: Convolver { window, groups }, is_transposed })
    }

    fn axes(&self) -> usize {
        self.convolver.window.axes()
    }

    /// The spatial sizes of the result for a batched input.
    fn result_sizes(&self, c: &Call<'_>, x: Var<'_>) -> Result<Vec<Size>> {
        let (window, sizes) = (&self.convolver.window, spatial_sizes(x));
        if !self.is_transposed {
            c.ignore(&["output_padding"]);
            return Ok(if pads_to_same_size(c) {
                sizes
            } else {
                window.counts(c.builder, &sizes, false)
            });
        }
        let size = |(axis, extra): (usize, Size)| {
            let size = window.reach(axis, &sizes[axis]) + extra - &window.padding[axis] * 2;
            let template = "a transposed convolution would give an axis of size {}";
            c.builder.require(Expr::at_most(0, &size), template, &[(&size).into()]);
            size
        };
        Ok(c.sizes_for("output_padding", self.axes())?.into_iter().enumerate().map(size).collect())
    }

    fn apply<'b>(&self, x: Var<'b>, weight: Var<'b>, sizes: &[Size]) -> Var<'b> {
        match self.is_transposed {
            true => self.convolver.transposed(x, weight, sizes),
            false => self.convolver.convolve(x, weight, sizes),
        }
    }

    fn input_gradient<'b>(&self, gradient: Var<'b>, weight: Var<'b>, sizes: &[Size]) -> Var<'b> {
        match self.is_transposed {
            true => self.convolver.convolve(gradient, weight.conjugate(), sizes),
            false => self.convolver.transposed(gradient, weight.conjugate(), sizes),
        }
    }

    fn weight_gradient<'b>(&self, x: Var<'b>, gradient: Var<'b>) -> Var<'b> {
        match self.is_transposed {
            true => self.convolver.weight_gradient(gradient, x.conjugate()),
            false => self.convolver.weight_gradient(x.conjugate(), gradient),
        }
    }
}

/// The result in the dtype that it is computed in.
fn convolve<'b>(c: &Call<'b>, is_transposed: bool) -> Result<Var<'b>> {
    let (input, layer) = (c.input()?, Layer::of(c, is_transposed)?);
    let x = batched(input, layer.axes())?.widened();
    let mut result = layer.apply(x, c.tensor("weight")?.widened(), &layer.result_sizes(c, x)?);
    if let Some(bias) = c.optional("bias", Call::tensor)? {
        result = result + bias.cast(x.dtype()).conform(&[result.size(1)]).along(1, x.rank());
    }
    Ok(like_input(result, input))
}

/// The input and weight of a convolution over `[time, batch, channels]`, in the usual order.
fn from_time_first<'b>(c: &Call<'b>, input: &str) -> Result<[Arg<'b>; 2]> {
    Ok([c.tensor(input)?.move_axis(0, 2), c.tensor("weight")?.transpose(0, 2)].map(Arg::from))
}
