//! The primitives that every operator is lowered to.

use std::fmt;
use std::sync::Arc;

use crate::{
    Bindings, BlockCounts, Expr, ExternalCall, FlexAttention, Function, Graph, Layout, Size,
    Symbol, Tensor,
};

/// A primitive. Values have no layout, and no primitive changes its inputs. Whatever a variant
/// does not say about a result's dtype or shape is given by the result's type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Constant(Tensor),
    /// A 0-d tensor that holds a scalar, converted as by `Cast`.
    Scalar(Expr),
    /// `0, 1, 2…` as int64.
    Iota,
    /// The inputs have the result's shape.
    Elementwise(Function),
    /// Floats become integers as on x86: by truncation to 32 or 64 bits, where what does not fit
    /// gives the smallest value, and then wrapping. Complex numbers become real by losing their
    /// imaginary part. Anything other than zero becomes true.
    Cast,

    /// The same elements in row-major order.
    Reshape,
    /// Axis `i` of the result is axis `axes[i]` of the input.
    Permute(Vec<usize>),
    /// Repeats axes of size 1. The rank stays the same.
    Expand,
    Slice(Slice),
    /// Any strided view of the input's elements in row-major order. The view lies inside them.
    Strided {
        strides: Vec<Size>,
        offset: Size,
    },

    Concat {
        axis: usize,
    },
    /// `(base, update)`: the base with a slice replaced.
    UpdateSlice(Slice),
    /// `(data, indices…)`. The `k` int64 indices have one shape, which takes the place of the `k`
    /// axes that they index. An index outside its axis is an error.
    Index(Indexing),
    /// `(data, updates, indices…)`: the data with what `Index` would read replaced by, or combined
    /// with, the updates, in row-major order.
    Scatter {
        indexing: Indexing,
        combine: Option<Reduction>,
    },
    /// The row-major coordinates of a boolean tensor's true elements, as int64 `[count, rank]`.
    Nonzero,

    /// Removes `axes`, which are ascending. Reducing nothing gives the reduction's identity.
    Reduce {
        reduction: Reduction,
        axes: Vec<usize>,
    },
    /// The int64 position of the first largest or smallest element. NaN beats any number.
    ArgReduce {
        largest: bool,
        axis: usize,
    },
    /// The running reduction, each element's own included.
    Scan {
        reduction: Reduction,
        axis: usize,
    },
    /// The int64 positions that sort an axis, keeping equal elements in order. NaN is largest.
    ArgSort {
        descending: bool,
        axis: usize,
    },

    /// `[…, m, k]` times `[…, k, n]` with the same leading axes, or times a plain `[k, n]`.
    MatMul,
    /// `([batch, channels, spatial…], [out, channels / groups, window…])`, padded with zeros.
    Convolution {
        window: Window,
        groups: usize,
    },
    /// Reduces each window of `[batch, channels, spatial…]`. Padding takes no part.
    Pool {
        reduction: Reduction,
        window: Window,
    },
    /// Over the last axis.
    Softmax {
        log: bool,
    },
    /// `(x, weight?, bias?)` over the last axis: layer norm if `centered`, else RMS norm.
    Normalize {
        centered: bool,
        epsilon: Expr,
        weight: bool,
        bias: bool,
    },
    /// `(query, key, value, mask?)`, each `[batch, heads, positions, features]`. Keys and values may
    /// have fewer heads, each serving a run of query heads. The mask is `[batch, heads, queries,
    /// keys]`, and is added or, if boolean, says what to keep. A row with no key left gives zeros.
    Attention {
        causal: bool,
        scale: Expr,
    },
    FlexAttention(Arc<FlexAttention>),
    BlockCounts(Arc<BlockCounts>),
    /// `(projected inputs [steps, batch, gates * hidden], weight, bias, hidden, cell?)` gives each
    /// step's hidden state, the last one, and the last cell state if there is one.
    Recurrent {
        cell: Cell,
        reverse: bool,
    },
    /// A call to a kernel in the registry, on row-major tensors.
    Kernel(KernelCall),
    /// A call to a custom operator, or to a kernel of a plugin's backend.
    External(Box<ExternalCall>),

    /// Binds a symbol to the element of a 0-d tensor of its category's widest dtype. It has no results.
    Item(Symbol),
    /// Stops the run unless the condition holds.
    Check {
        condition: Expr,
        message: Message,
    },
    /// `(predicate, operands…)` runs one branch on the operands. Each of `defines` is some
    /// result's size, and takes its value from the branch that ran.
    Cond {
        branches: Box<[Graph; 2]>,
        defines: Vec<Symbol>,
    },
    /// `(carried…, others…)`, all passed to both graphs. While the first gives true, the second
    /// gives new carried values. The results are the last of them.
    While(Box<[Graph; 2]>),
}

/// The elements `start, start + step…` of one axis. They lie inside it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Slice {
    pub axis: usize,
    pub start: Size,
    pub step: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Indexing {
    /// The first indexed axis.
    pub axis: usize,
    /// Whether negative indices count from the end.
    pub wraps: bool,
}

/// `Max` and `Min` pass NaN on. On booleans, `Sum` and `Max` mean any, and the others all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    Sum,
    Product,
    Max,
    Min,
}

/// A sliding window, with one entry for each spatial axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub size: Vec<usize>,
    pub stride: Vec<usize>,
    pub dilation: Vec<usize>,
    /// Padding before the first element. The result's size implies the padding after the last.
    pub padding: Vec<usize>,
}

/// A recurrent cell, with PyTorch's gate order and formulas.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cell {
    Lstm,
    Gru,
    Tanh,
    Relu,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct KernelCall {
    /// The functional schema's full name.
    pub operator: String,
    pub scalars: Vec<Expr>,
    /// Whether the call draws random numbers, prints or checks its input, and so must run
    /// exactly where it stands.
    pub has_effect: bool,
}

/// Text with run-time values in it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Message(Vec<(String, Option<Expr>)>);

impl Op {
    /// Whether the result only rearranges the input, so that strides can express it.
    pub fn is_view(&self) -> bool {
        matches!(
            self,
            Op::Reshape | Op::Permute(_) | Op::Expand | Op::Slice(_) | Op::Strided { .. }
        )
    }

    /// For a call that only steers gradients, element by element, which of its inputs it gives back.
    pub fn marked_input(&self, inputs: usize) -> Option<usize> {
        let Op::Kernel(call) = self else { return None };
        match (&*call.operator, &call.scalars[..]) {
            ("gradients::redirect" | "gradients::dead_end", _) => Some(0),
            ("gradients::operator", [_, is_elementwise]) if is_elementwise.known()?.is_true() => {
                inputs.checked_sub(1)
            }
            _ => None,
        }
    }

    /// Whether each element of the result depends only on the same element of each input.
    pub fn is_elementwise(&self) -> bool {
        matches!(self, Op::Elementwise(_) | Op::Cast) || self.marked_input(1).is_some()
    }

    /// Whether [`Builder::decompose`](crate::Builder::decompose) writes this out in simpler primitives.
    pub fn decomposes(&self) -> bool {
        matches!(
            self,
            Op::Softmax { .. }
                | Op::Normalize { .. }
                | Op::Attention { .. }
                | Op::FlexAttention(_)
                | Op::BlockCounts(_)
                | Op::Recurrent { .. }
        )
    }

    /// Whether the runtime itself carries this out, and no backend.
    pub fn is_control(&self) -> bool {
        matches!(self, Op::Item(_) | Op::Check { .. } | Op::Cond { .. } | Op::While(_))
    }

    /// Whether this must run even if nothing uses its results, and once for each time it appears.
    pub fn has_effect(&self) -> bool {
        match self {
            Op::Check { .. } => true,
            Op::Kernel(call) => call.has_effect,
            Op::External(call) => call.has_effect,
            _ => self
                .subgraphs()
                .iter()
                .flat_map(|graph| &graph.nodes)
                .any(|node| node.op.has_effect()),
        }
    }

    pub fn subgraphs(&self) -> &[Graph] {
        match self {
            Op::Cond { branches: graphs, .. } | Op::While(graphs) => &graphs[..],
            _ => &[],
        }
    }

    pub fn subgraphs_mut(&mut self) -> &mut [Graph] {
        match self {
            Op::Cond { branches: graphs, .. } | Op::While(graphs) => &mut graphs[..],
            _ => &mut [],
        }
    }

    /// The symbols that get their values here.
    pub fn defines(&self) -> &[Symbol] {
        match self {
            Op::Item(symbol) => std::slice::from_ref(symbol),
            Op::Cond { defines, .. } => defines,
            _ => &[],
        }
    }

    /// Visits the symbols that the attributes read, those of subgraphs included.
    pub fn for_each_symbol(&self, visit: &mut dyn FnMut(&Symbol)) {
        match self {
            Op::Scalar(expr)
            | Op::Normalize { epsilon: expr, .. }
            | Op::Attention { scale: expr, .. } => {
                expr.for_each_symbol(visit);
            }
            Op::FlexAttention(flex) => flex.scale.for_each_symbol(visit),
            Op::BlockCounts(counts) => {
                counts.shape.iter().for_each(|size| size.for_each_symbol(visit));
            }
            Op::Slice(slice) | Op::UpdateSlice(slice) => slice.start.for_each_symbol(visit),
            Op::Strided { strides, offset } => {
                strides.iter().chain([offset]).for_each(|size| size.for_each_symbol(visit));
            }
            Op::Kernel(call) => call.scalars.iter().for_each(|expr| expr.for_each_symbol(visit)),
            Op::External(call) => call.scalars.iter().for_each(|expr| expr.for_each_symbol(visit)),
            Op::Check { condition, message } => {
                let values = message.0.iter().filter_map(|(_, value)| value.as_ref());
                values.chain([condition]).for_each(|expr| expr.for_each_symbol(visit));
            }
            _ => {
                for graph in self.subgraphs() {
                    graph.nodes.iter().for_each(|node| graph.for_each_symbol(node, visit));
                }
            }
        }
    }

    /// For a view, the layout of a result of this `shape`, if strides can express it from
    /// `input`. They always can from a row-major input.
    pub fn view_layout(&self, input: &Layout, shape: &[Size]) -> Option<Layout> {
        match self {
            Op::Reshape => input.reshaped(shape),
            Op::Permute(axes) => Some(input.permuted(axes)),
            Op::Expand => Some(input.expanded(shape)),
            Op::Slice(Slice { axis, start, step }) => {
                Some(input.sliced(*axis, start, &shape[*axis], *step))
            }
            Op::Strided { strides, offset } => {
                let flat = input.reshaped(&[input.count()])?;
                let strides = strides.iter().map(|stride| stride * &flat.strides[0]).collect();
                Some(Layout {
                    shape: shape.to_vec(),
                    strides,
                    offset: offset * &flat.strides[0] + flat.offset,
                })
            }
            _ => None,
        }
    }
}

impl Window {
    /// How many input elements the window spans on one axis.
    pub fn extent(&self, axis: usize) -> Size {
        (Size::from(self.size[axis]) - 1) * self.dilation[axis] + 1
    }
}

impl Cell {
    pub fn gates(self) -> usize {
        match self {
            Cell::Lstm => 4,
            Cell::Gru => 3,
            Cell::Tanh | Cell::Relu => 1,
        }
    }
}

impl Message {
    /// Text that is shown as it is.
    pub fn text(text: impl Into<String>) -> Message {
        Message(vec![(text.into(), None)])
    }

    /// Our own text, with a `{}` for each value.
    pub fn template(template: &'static str, values: &[Expr]) -> Message {
        let values = values.iter().cloned().map(Some).chain(std::iter::repeat(None));
        Message(template.split("{}").map(String::from).zip(values).collect())
    }

    pub fn render(&self, bindings: &(impl Bindings + ?Sized)) -> String {
        let shown = |expr: &Expr| {
            expr.evaluate(bindings).map_or(expr.to_string(), |value| value.to_string())
        };
        self.0
            .iter()
            .map(|(text, value)| text.clone() + &value.as_ref().map(shown).unwrap_or_default())
            .collect()
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(&[][..]))
    }
}
