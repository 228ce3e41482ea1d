//! The operators that traced gradients of convolutions call.

use rushlight_ir::Var;

use super::{Layer, batched, from_time_first, like_input};
use crate::Result;
use crate::call::{Arg, Call};
use crate::table::Table;
use crate::windows::spatial_sizes;

pub fn register(table: &mut Table<'_>) {
    table.general(
        "convolution_backward convolution_backward_overrideable _slow_conv2d_backward.output_mask",
        backward,
    );
    table.general("_convolution_double_backward", double_backward);
    table.multi("conv_tbc_backward", time_first_backward);
}

/// The layer, and its input as it was given, and batched and widened.
fn layer_and_input<'b>(c: &Call<'b>) -> Result<(Layer, Var<'b>, Var<'b>)> {
    c.ignore(&["bias_sizes", "output_padding"]);
    let layer = Layer::of(c, c.flag("transposed")?)?;
    let input = c.tensor(if c.has("input") { "input" } else { "self" })?;
    let x = batched(input, layer.axes())?.widened();
    Ok((layer, input, x))
}

fn backward<'b>(c: &Call<'b>) -> Result<Vec<Arg<'b>>> {
    let ((layer, input, x), weight) = (layer_and_input(c)?, c.tensor("weight")?.widened());
    let gradient = batched(c.input()?, layer.axes())?.widened();
    let gradients = [
        like_input(layer.input_gradient(gradient, weight, &spatial_sizes(x)), input),
        layer.weight_gradient(x, gradient),
        gradient.sum(&Vec::from_iter((0..x.rank()).filter(|&axis| axis != 1))),
    ];
    c.masked(&gradients.map(|gradient| gradient.cast(input.dtype())))
}

/// The gradients of [`backward`]'s tensors, from those of its results that there are.
fn double_backward<'b>(c: &Call<'b>) -> Result<Vec<Arg<'b>>> {
    c.ignore(&["output_mask"]);
    let ((layer, input, x), weight) = (layer_and_input(c)?, c.tensor("weight")?.widened());
    let gradient = c.tensor("gO")?.widened();
    let given = |name| Ok::<_, String>(c.optional(name, Call::tensor)?.map(Var::widened));
    let (of_input, of_weight, sizes) = (given("ggI")?, given("ggW")?, spatial_sizes(gradient));
    let terms = [
        of_input.map(|of_input| layer.apply(of_input, weight, &sizes)),
        of_weight.map(|of_weight| layer.apply(x, of_weight, &sizes)),
        given("ggb")?.map(|of_bias| of_bias.along(1, x.rank()).expand(&gradient.shape())),
    ];
    let gradients = [
        terms.into_iter().flatten().reduce(|sum, term| sum + term),
        of_weight.map(|of_weight| layer.input_gradient(gradient, of_weight, &spatial_sizes(x))),
        of_input.map(|of_input| layer.weight_gradient(of_input, gradient)),
    ];
    Ok(gradients.map(|gradient| gradient.map(|x| x.cast(input.dtype())).into()).into())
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
