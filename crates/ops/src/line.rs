//! A line that a model prints.

use rushlight_ir::{Builder, DType, Expr, Tensor, Type, Var};

/// How a number is written, with the digits after its point.
#[derive(Clone, Copy, PartialEq)]
pub enum Notation {
    Plain,
    Fixed(u8),
    Scientific(u8),
}

/// The arguments of `reference::print`: text before each value, and after the last.
pub struct Line<'b> {
    builder: &'b Builder,
    parts: Vec<Var<'b>>,
    notations: Vec<Expr>,
    pending: String,
}

impl<'b> Line<'b> {
    pub fn new(builder: &'b Builder) -> Line<'b> {
        Line { builder, parts: Vec::new(), notations: Vec::new(), pending: String::new() }
    }

    pub fn text(&mut self, text: &str) {
        self.pending += text;
    }

    pub fn scalar(&mut self, value: &Expr, notation: Notation) {
        self.value(self.builder.scalar_tensor(value), notation);
    }

    /// As in Python, a 0-d tensor is shown as its number.
    pub fn tensor(&mut self, tensor: Var<'b>, notation: Notation) {
        let (dtype, has_axes) = (tensor.dtype(), tensor.rank() > 0);
        self.text(if has_axes { "tensor(" } else { "" });
        self.value(tensor.cast(dtype.category().widest()), notation);
        if has_axes && dtype != crate::promotion::default_dtype(dtype.category()) {
            self.text(&format!(", dtype=torch.{dtype}"));
        }
        self.text(if has_axes { ")" } else { "" });
    }

    fn value(&mut self, value: Var<'b>, notation: Notation) {
        self.end_text();
        self.parts.push(value);
        let (code, digits) = match notation {
            Notation::Plain => (0, 0),
            Notation::Fixed(digits) => (b'f', digits),
            Notation::Scientific(digits) => (b'e', digits),
        };
        self.notations.extend([code, digits].map(|part| Expr::from(i64::from(part))));
    }

    fn end_text(&mut self) {
        let text = std::mem::take(&mut self.pending);
        self.parts.push(self.builder.constant(Tensor::from_values(
            DType::U8,
            &[text.len()],
            text.as_bytes(),
        )));
    }

    pub fn print(mut self) {
        self.text("\n");
        self.end_text();
        self.builder.effect(
            "reference::print",
            &self.parts,
            &self.notations,
            vec![Type::new(DType::U8, [0])],
        );
    }
}
