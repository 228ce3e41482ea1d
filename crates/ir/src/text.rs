//! The text form of graphs, for people to read.

use std::fmt::{self, Display, Formatter};

use crate::{Graph, Op, Origin, Slice, Type, Value, Window};

impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "%{}", self.index())
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape)
    }
}

impl Display for Slice {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "axis {}, start {}, step {}", self.axis, self.start, self.step)
    }
}

impl Display for Window {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Window { size, stride, dilation, padding } = self;
        write!(f, "size {size:?}, stride {stride:?}, dilation {dilation:?}, padding {padding:?}")
    }
}

fn lower(value: impl fmt::Debug) -> String {
    format!("{value:?}").to_lowercase()
}

impl Display for Op {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let flag = |set: &bool, word: &'static str| if *set { word } else { "" };
        match self {
            Op::Constant(_) => f.write_str("constant"),
            Op::Scalar(expr) => write!(f, "scalar<{expr}>"),
            Op::Iota | Op::Cast | Op::Reshape | Op::Expand | Op::Nonzero | Op::MatMul => {
                f.write_str(&lower(self))
            }
            Op::Elementwise(function) => f.write_str(&lower(function)),
            Op::Permute(axes) => write!(f, "permute<{axes:?}>"),
            Op::Slice(slice) => write!(f, "slice<{slice}>"),
            Op::Strided { strides, offset } => write!(f, "strided<{strides:?}, offset {offset}>"),
            Op::Concat { axis } => write!(f, "concat<axis {axis}>"),
            Op::UpdateSlice(slice) => write!(f, "update_slice<{slice}>"),
            Op::Index(indexing) => write!(f, "index<axis {}>", indexing.axis),
            Op::Scatter { indexing, combine } => {
                write!(
                    f,
                    "scatter<axis {}, {}>",
                    indexing.axis,
                    combine.map_or("replace".into(), lower)
                )
            }
            Op::Reduce { reduction, axes } => {
                write!(f, "reduce<{}, axes {axes:?}>", lower(reduction))
            }
            Op::ArgReduce { largest: true, axis } => write!(f, "argmax<axis {axis}>"),
            Op::ArgReduce { largest: false, axis } => write!(f, "argmin<axis {axis}>"),
            Op::Scan { reduction, axis } => write!(f, "scan<{}, axis {axis}>", lower(reduction)),
            Op::ArgSort { descending, axis } => {
                write!(f, "argsort<axis {axis}{}>", flag(descending, ", descending"))
            }
            Op::Convolution { window, groups } => {
                write!(f, "convolution<{window}, groups {groups}>")
            }
            Op::Pool { reduction, window } => write!(f, "pool<{}, {window}>", lower(reduction)),
            Op::Softmax { log } => write!(f, "{}softmax", flag(log, "log_")),
            Op::Normalize { centered: true, epsilon, .. } => write!(f, "layer_norm<{epsilon}>"),
            Op::Normalize { centered: false, epsilon, .. } => write!(f, "rms_norm<{epsilon}>"),
            Op::Attention { causal, scale } => {
                write!(f, "attention<scale {scale}{}>", flag(causal, ", causal"))
            }
            Op::FlexAttention(flex) => {
                write!(f, "flex_attention<scale {}, block {:?}>", flex.scale, flex.block)
            }
            Op::BlockCounts(counts) => {
                write!(f, "block_counts<{:?}, block {:?}>", counts.shape, counts.block)
            }
            Op::Recurrent { cell, reverse } => {
                write!(f, "recurrent<{}{}>", lower(cell), flag(reverse, ", reverse"))
            }
            Op::Kernel(call) => write!(f, "{}<{:?}>", call.operator, call.scalars),
            Op::External(call) => write!(f, "{call:?}"),
            Op::Item(symbol) => write!(f, "item<{symbol}>"),
            Op::Check { condition, .. } => write!(f, "check<{condition}>"),
            Op::Cond { .. } => f.write_str("cond"),
            Op::While(_) => f.write_str("while"),
        }
    }
}

impl Graph {
    fn write(&self, f: &mut Formatter<'_>, indent: &str) -> fmt::Result {
        let plain =
            |values: &[Value]| Vec::from_iter(values.iter().map(Value::to_string)).join(", ");
        let typed = |values: &[Value]| {
            Vec::from_iter(values.iter().map(|&value| format!("{value}: {}", self.ty(value))))
                .join(", ")
        };
        writeln!(f, "{indent}graph({}):", typed(&self.inputs))?;
        let mut origin = &Origin::default();
        for node in &self.nodes {
            if let Some(operator) = node.origin.operator.as_ref().filter(|_| node.origin != *origin)
            {
                writeln!(
                    f,
                    "{indent}  # {operator} {}",
                    node.origin.module.as_deref().unwrap_or_default()
                )?;
            }
            origin = &node.origin;
            let equals = if node.outputs.is_empty() { "" } else { " = " };
            writeln!(
                f,
                "{indent}  {}{equals}{}({})",
                typed(&node.outputs),
                node.op,
                plain(&node.inputs)
            )?;
            let functions = match &node.op {
                Op::FlexAttention(flex) => vec![&flex.score.0, &flex.mask.0],
                Op::BlockCounts(counts) => vec![&counts.mask.0],
                _ => Vec::new(),
            };
            for graph in node.op.subgraphs().iter().chain(functions) {
                graph.write(f, &format!("{indent}    "))?;
            }
        }
        writeln!(f, "{indent}  return {}", plain(&self.outputs))
    }
}

impl Display for Graph {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write(f, "")
    }
}
