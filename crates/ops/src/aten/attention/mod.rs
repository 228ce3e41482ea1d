//! Scaled dot-product attention.

mod fused;
mod layers;

use rushlight_ir::{BinaryOperator, DType, Expr, Reduction, Size, UnaryOperator, Var};

use super::dropout::{dropped, rate_in, rescaled};
use super::softmax::guarded_softmax;
use crate::Result;
use crate::call::Call;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op("scaled_dot_product_attention", |c| {
        let mask = c.optional("attn_mask", Call::tensor)?;
        let attention = Attention::of(c, operands(c)?, mask, c.flag("enable_gqa")?)?;
        Ok(attention.output(rate_in(c, "dropout_p")?))
    });
    table.multi(
        "_scaled_dot_product_attention_math _scaled_dot_product_attention_math_for_mps",
        with_weights,
    );
    fused::register(table);
    layers::register(table);
}

fn operands<'b>(c: &Call<'b>) -> Result<[Var<'b>; 3]> {
    Ok([c.tensor("query")?, c.tensor("key")?, c.tensor("value")?])
}

/// The primitive's operands, widened, with all axes before the heads as one batch axis.
struct Attention<'b> {
    query: Var<'b>,
    key: Var<'b>,
    value: Var<'b>,
    mask: Option<Var<'b>>,
    causal: bool,
    scale: Expr,
    /// The result's axes before the positions.
    leading: Vec<Size>,
    dtype: DType,
}

impl<'b> Attention<'b> {
    /// If `grouped`, keys may have fewer heads than queries.
    fn of(
        c: &Call<'b>,
        inputs: [Var<'b>; 3],
        mask: Option<Var<'b>>,
        grouped: bool,
    ) -> Result<Attention<'b>> {
        if inputs.iter().any(|input| input.rank() < 2) {
            return Err("queries, keys and values need positions and features".into());
        }
        let rank = inputs.iter().chain(&mask).map(|input| input.rank()).max().unwrap_or(2);
        let [query, mut key, mut value] = inputs.map(|x| x.widened().with_rank(rank.max(4)));
        let heads_axis = query.rank() - 3;
        if grouped && key.size(heads_axis) != value.size(heads_axis) {
            [key, value] = [key, value].map(|x| repeated(x, heads_axis, query.size(heads_axis)));
        }

        let leading = |x: Var<'b>| x.shape()[..=heads_axis].to_vec();
        let shared = c.builder.broadcast_shapes(&[leading(key), leading(value)]);
        let with_heads = |shape: &[Size], heads: &Size| {
            [&shape[..heads_axis], std::slice::from_ref(heads)].concat()
        };
        let of_keys = if grouped { with_heads(&shared, &Size::ONE) } else { shared.clone() };
        let of_queries = c.builder.broadcast_shapes(&[leading(query), of_keys]);
        let of_keys = with_heads(&of_queries, &shared[heads_axis]);
        let fold = |x: Var<'b>, leading: &[Size]| {
            x.expand(&[leading, &x.shape()[heads_axis + 1..]].concat()).merge(0..heads_axis)
        };
        let mask = mask.map(|mask| {
            let mask = if mask.dtype() == DType::Bool { mask } else { mask.cast(query.dtype()) }
                .with_rank(query.rank());
            fold(mask, &with_heads(&of_queries, &mask.size(heads_axis)))
        });
        let features = query.size(query.last_axis());
        Ok(Attention {
            query: fold(query, &of_queries),
            key: fold(key, &of_keys),
            value: fold(value, &of_keys),
            mask,
            causal: c.flag("is_causal")?,
            scale: c.optional("scale", Call::scalar)?.unwrap_or(usual_scale(features)),
            leading: of_queries[query.rank() - rank..].to_vec(),
            dtype: inputs[0].dtype(),
        })
    }

    /// Gives the batch and the heads of a wide result the axes that the call's operands had.
    fn unfolded(&self, x: Var<'b>) -> Var<'b> {
        x.reshape(&[&self.leading, &x.shape()[2..]].concat())
    }

    /// Keys or values with a head for each head of the queries.
    fn for_each_head(&self, x: Var<'b>) -> Var<'b> {
        repeated(x, 1, self.query.size(1))
    }

    fn output(&self, dropout: f64) -> Var<'b> {
        if dropout > 0.0 {
            return self.mix(dropped(self.weights(), dropout));
        }
        let Attention { query, key, value, mask, causal, .. } = *self;
        let result = query.attention(key, value, mask, causal, self.scale.clone());
        self.unfolded(result).cast(self.dtype)
    }

    fn mix(&self, weights: Var<'b>) -> Var<'b> {
        self.unfolded(weights.matmul(self.for_each_head(self.value))).cast(self.dtype)
    }

    /// Whether a key lies at most `lead` positions after a query.
    fn is_past(&self, lead: Size) -> Var<'b> {
        let builder = self.query.builder;
        let queries = builder.positions(self.query.size(2), 2, 4);
        builder.positions(self.key.size(2), 3, 4).le(queries + lead)
    }

    fn scores(&self) -> Var<'b> {
        let products = self.query.matmul(self.for_each_head(self.key).transposed()) * &self.scale;
        let masks = self.mask.into_iter().chain(self.causal.then(|| self.is_past(Size::ZERO)));
        masks.fold(products, |scores, mask| match mask.dtype() {
            DType::Bool => scores.where_(mask, f64::NEG_INFINITY),
            _ => scores + mask,
        })
    }

    fn weights(&self) -> Var<'b> {
        guarded_softmax(self.scores(), 3)
    }

    /// The log-sum-exp of each query's scores, or zero if it sees no key.
    fn log_totals(&self) -> Var<'b> {
        let scores = self.scores();
        let largest = scores.reduce(Reduction::Max, &[3]);
        let is_blind = largest.equals(f64::NEG_INFINITY);
        let shift = largest.replace(is_blind, 0);
        (scores - shift.unsqueeze(3)).exp().sum(&[3]).replace(is_blind, 1).log() + shift
    }
}

fn usual_scale(features: Size) -> Expr {
    let root = Expr::unary(UnaryOperator::Sqrt, features.maximum(1));
    Expr::binary(BinaryOperator::TrueDiv, 1.0, root)
}

/// Repeats each position of an axis in place, until there are `count`.
fn repeated(x: Var<'_>, axis: usize, count: Size) -> Var<'_> {
    if x.size(axis) == count {
        return x;
    }
    let runs = x.unsqueeze(axis + 1);
    runs.expand(&runs.shape_with(axis + 1, count.floor_div(x.size(axis))))
        .reshape(&x.shape_with(axis, count))
}

/// The plain form, which also gives the weights. It adds its mask even if that is boolean.
fn with_weights<'b>(c: &Call<'b>) -> Result<Vec<Var<'b>>> {
    let (inputs, rate) = (operands(c)?, rate_in(c, "dropout_p")?);
    let mask = c.optional("attn_mask", |c, name| c.tensor_as(name, inputs[0].dtype().compute()))?;
    let attention = Attention::of(c, inputs, mask, c.flag("enable_gqa")?)?;
    let mut weights = attention.weights();
    let output = match c.optional("dropout_mask", Call::tensor)? {
        _ if rate == 0.0 => attention.output(0.0),
        Some(kept) => {
            let kept = kept.expand(&attention.unfolded(weights).shape()).reshape(&weights.shape());
            weights = weights.where_(kept, 0);
            attention.mix(rescaled(weights, kept, rate))
        }
        None => {
            weights = dropped(weights, rate);
            attention.mix(weights)
        }
    };
    Ok(vec![output, attention.unfolded(weights).cast(attention.dtype)])
}
