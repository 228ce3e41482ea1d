//! Convolutions and their gradients.

mod blocks;

use rushlight_ir::{Expr, Size, Var, Window, layout};

use crate::Result;
use crate::call::{Arg, Call};
use crate::table::Table;
use crate::windows::{spatial_sizes, transposed_convolution, weight_gradient, window_counts};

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
    table.op(PLAIN, |c| Ok(convolve(c, c.flag("transposed")?)?.cast(c.input()?.dtype())));
    table.op(TRANSPOSED, |c| Ok(convolve(c, true)?.cast(c.input()?.dtype())));
    table.op(RECTIFIED, |c| {
        let (mut sum, factor) = (convolve(c, false)?, c.optional("alpha", Call::scalar)?);
        if let Some(addend) = c.optional("z", Call::tensor)? {
            sum = sum + addend.widened() * factor.unwrap_or(1.into());
        }
        c.aten("relu", &[sum.cast(c.input()?.dtype()).into()])
    });
    table.general("convolution_backward convolution_backward_overrideable", backward);
    table.op("conv_tbc", |c| {
        let [x, weight] = from_time_first(c, "self")?;
        let arguments = [x, weight, c.arg("bias").clone(), 1.into(), c.arg("pad").clone()];
        Ok(c.aten("conv1d", &arguments)?.move_axis(2, 0))
    });
    table.multi("conv_tbc_backward", time_first_backward);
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

pub fn checked(window: Window) -> Result<Window> {
    match [&window.size, &window.stride, &window.dilation].iter().any(|list| list.contains(&0)) {
        true => Err("a window's size, stride and dilation must be positive".into()),
        false => Ok(window),
    }
}

/// The sizes of a weight's window, which has one axis at least.
pub fn window_size(weight: Var<'_>) -> Result<Vec<usize>> {
    match layout::known(&spatial_sizes(weight)) {
        Some(size) if size.is_empty() => Err("a convolution's weight needs three axes".into()),
        Some(size) => Ok(size),
        None => Err("the window's size must be fixed at export".into()),
    }
}

fn pads_to_same_size(c: &Call<'_>) -> bool {
    *c.arg("padding") == Arg::String("same".into())
}

/// The window and the number of groups.
fn geometry(c: &Call<'_>) -> Result<(Window, usize)> {
    c.ignore(&["kernel_size", "benchmark", "deterministic", "allow_tf32"]);
    let size = window_size(c.tensor("weight")?)?;
    let axes = size.len();
    let dilation = if c.has("dilation") { c.counts("dilation", axes)? } else { vec![1; axes] };
    let stride = c.counts("stride", axes)?;
    let mut window = checked(Window { size, stride, dilation, padding: vec![0; axes] })?;
    match c.arg("padding") {
        Arg::String(mode) if mode == "valid" => {}
        // Any odd element goes after the input.
        _ if pads_to_same_size(c) && window.stride.iter().all(|&stride| stride == 1) => {
            let halves = (0..axes).map(|axis| (window.extent(axis) - 1).floor_div(2));
            window.padding =
                layout::known(&Vec::from_iter(halves)).ok_or("the window is too wide")?;
        }
        Arg::String(mode) => return Err(format!("there is no padding `{mode}` for this stride")),
        _ => window.padding = c.counts("padding", axes)?,
    }
    match c.optional("groups", Call::count)?.unwrap_or(1) {
        0 => Err("a convolution needs at least one group".into()),
        groups => Ok((window, groups)),
    }
}

/// The result in the dtype that it is computed in.
fn convolve<'b>(c: &Call<'b>, is_transposed: bool) -> Result<Var<'b>> {
    let (input, weight, (window, mut groups)) = (c.input()?, c.tensor("weight")?, geometry(c)?);
    let (x, weight) = (batched(input, window.size.len())?.widened(), weight.widened());
    if !c.has("groups") && c.schema.name().contains("depthwise") {
        groups = x.size(1).known_usize().ok_or("the number of channels must be fixed at export")?;
    }
    let mut result = if is_transposed {
        transposed_convolution(x, weight, &window, groups, &transposed_sizes(c, x, &window)?)
    } else {
        c.ignore(&["output_padding"]);
        let counts = match pads_to_same_size(c) {
            true => spatial_sizes(x),
            false => window_counts(c.builder, &spatial_sizes(x), &window, false),
        };
        x.convolution(weight, window, groups, &counts)
    };
    if let Some(bias) = c.optional("bias", Call::tensor)? {
        result = result + bias.cast(x.dtype()).conform(&[result.size(1)]).along(1, x.rank());
    }
    Ok(like_input(result, input))
}

fn transposed_sizes(c: &Call<'_>, x: Var<'_>, window: &Window) -> Result<Vec<Size>> {
    let extras = c.counts("output_padding", window.size.len())?;
    let size = |(axis, extra): (usize, usize)| {
        let reach = (x.size(2 + axis) - 1) * window.stride[axis] + window.extent(axis);
        let size = reach + extra - window.padding[axis] - window.padding[axis];
        let template = "a transposed convolution would give an axis of size {}";
        c.builder.require(Expr::at_most(0, &size), template, &[(&size).into()]);
        size
    };
    Ok(extras.into_iter().enumerate().map(size).collect())
}

fn backward<'b>(c: &Call<'b>) -> Result<Vec<Arg<'b>>> {
    c.ignore(&["bias_sizes", "output_padding"]);
    let (input, weight, (window, groups)) = (c.tensor("input")?, c.tensor("weight")?, geometry(c)?);
    let gradient = batched(c.input()?, window.size.len())?.widened();
    let x = batched(input, window.size.len())?.widened().conjugate();
    let (filters, sizes) = (weight.widened().conjugate(), spatial_sizes(x));
    let [of_input, of_weight] = match c.flag("transposed")? {
        true => [
            gradient.convolution(filters, window.clone(), groups, &sizes),
            weight_gradient(gradient, x, &window, groups),
        ],
        false => [
            transposed_convolution(gradient, filters, &window, groups, &sizes),
            weight_gradient(x, gradient, &window, groups),
        ],
    };
    let of_bias = gradient.sum(&Vec::from_iter((0..x.rank()).filter(|&axis| axis != 1)));
    c.masked(&[like_input(of_input, input), of_weight, of_bias].map(|x| x.cast(input.dtype())))
}

impl<'b> Call<'b> {
    /// The gradients that `output_mask` asks for. Some devices give the others too.
    pub(in crate::aten) fn masked(&self, gradients: &[Var<'b>]) -> Result<Vec<Arg<'b>>> {
        let is_wanted = self.optional("output_mask", Call::scalars)?.unwrap_or_default();
        let result = |(position, &gradient): (usize, &Var<'b>)| {
            let is_recorded = matches!(self.recorded_shapes.get(position), Some(Some(_)));
            (is_recorded || is_wanted.get(position) != Some(&false.into()))
                .then_some(gradient)
                .into()
        };
        Ok(gradients.iter().enumerate().map(result).collect())
    }
}

/// The input and weight of a convolution over `[time, batch, channels]`, in the usual order.
fn from_time_first<'b>(c: &Call<'b>, input: &str) -> Result<[Arg<'b>; 2]> {
    Ok([c.tensor(input)?.move_axis(0, 2), c.tensor("weight")?.transpose(0, 2)].map(Arg::from))
}

fn time_first_backward<'b>(c: &Call<'b>) -> Result<Vec<Var<'b>>> {
    c.ignore(&["bias"]);
    let ([x, weight], pad) = (from_time_first(c, "input")?, c.arg("pad").clone());
    let tensors = [c.input()?.move_axis(0, 2).into(), x, weight, Arg::None];
    let options = [1.into(), pad, 1.into(), false.into(), 0.into(), 1.into(), Arg::list([true; 3])];
    match c.delegate("convolution_backward", &[&tensors[..], &options].concat())?[..] {
        [Arg::Tensor(x), Arg::Tensor(weight), Arg::Tensor(bias)] => {
            Ok(vec![x.move_axis(2, 0), weight.transpose(0, 2), bias])
        }
        _ => Err("a gradient is missing".into()),
    }
}
