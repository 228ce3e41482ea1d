//! Elementwise work that has not been done yet.

use rushlight_backend::Operand;
use rushlight_ir::{DType, Expr, Function, Layout, Origin, Size};

/// A value of one element. Numbers are positions of earlier terms.
#[derive(Clone, Debug, PartialEq)]
pub enum Term {
    Load(Operand),
    /// Where the element lies under this layout, which is how `Iota` passes through views.
    Position(Layout),
    /// It has its category's widest dtype.
    Scalar(Expr),
    /// The bits of an element.
    Literal(u64),
    /// What the kernel has computed, in an epilogue.
    Own,
    Cast(usize),
    Apply(Function, Vec<usize>),
}

/// The last term is the result. Every layout has the formula's shape.
#[derive(Clone, Debug)]
pub struct Formula {
    pub shape: Vec<Size>,
    pub terms: Vec<(Term, DType)>,
    /// The saved operators whose work it holds.
    pub origins: Vec<Origin>,
}

impl Formula {
    pub fn leaf(term: Term, dtype: DType, shape: &[Size]) -> Formula {
        Formula { shape: shape.to_vec(), terms: vec![(term, dtype)], origins: Vec::new() }
    }

    pub fn load(operand: &Operand) -> Formula {
        Formula::leaf(Term::Load(operand.clone()), operand.dtype, operand.shape())
    }

    pub fn dtype(&self) -> DType {
        self.terms[self.terms.len() - 1].1
    }

    pub fn cast(mut self, dtype: DType) -> Formula {
        if dtype != self.dtype() {
            self.terms.push((Term::Cast(self.terms.len() - 1), dtype));
        }
        self
    }

    pub fn apply(function: Function, arguments: &[Formula], dtype: DType) -> Formula {
        let mut result = Formula { terms: Vec::new(), ..arguments[0].clone() };
        let positions = arguments.iter().map(|argument| result.absorb(argument)).collect();
        result.terms.push((Term::Apply(function, positions), dtype));
        result
    }

    /// Adds the terms that it lacks, and gives the position of the other's result.
    fn absorb(&mut self, other: &Formula) -> usize {
        other.origins.iter().for_each(|origin| self.note(origin));
        let mut moved = Vec::<usize>::new();
        for (term, dtype) in &other.terms {
            let term = match term {
                Term::Cast(source) => Term::Cast(moved[*source]),
                Term::Apply(function, arguments) => {
                    Term::Apply(*function, arguments.iter().map(|&own| moved[own]).collect())
                }
                leaf => leaf.clone(),
            };
            let entry = (term, *dtype);
            moved.push(self.terms.iter().position(|own| *own == entry).unwrap_or_else(|| {
                self.terms.push(entry);
                self.terms.len() - 1
            }));
        }
        moved[moved.len() - 1]
    }

    pub fn note(&mut self, origin: &Origin) {
        if !self.origins.contains(origin) {
            self.origins.push(origin.clone());
        }
    }

    /// The same work under another shape, if every layout can follow.
    pub fn viewed(
        &self,
        shape: &[Size],
        view: impl Fn(&Layout) -> Option<Layout>,
    ) -> Option<Formula> {
        let mut result = Formula { shape: shape.to_vec(), ..self.clone() };
        for (term, _) in &mut result.terms {
            if let Term::Load(Operand { layout, .. }) | Term::Position(layout) = term {
                *layout = view(layout)?;
            }
        }
        Some(result)
    }

    pub fn loads(&self) -> impl Iterator<Item = &Operand> {
        self.terms.iter().filter_map(|(term, _)| match term {
            Term::Load(operand) => Some(operand),
            _ => None,
        })
    }

    pub fn as_load(&self) -> Option<&Operand> {
        self.loads().next().filter(|_| self.terms.len() == 1)
    }

    /// Whether it only reads and casts, so that doing it again costs no more than reading it.
    pub fn is_plain(&self) -> bool {
        !self.terms.iter().any(|(term, _)| matches!(term, Term::Apply(..)))
    }

    /// Without its last cast, if that is one to a wider dtype.
    pub fn before_widening(&self) -> Formula {
        let mut result = self.clone();
        if let [.., (_, from), (Term::Cast(source), to)] = self.terms[..]
            && source + 2 == self.terms.len()
            && from.size() < to.size()
        {
            result.terms.pop();
        }
        result
    }

    /// How the axes nest in the operand that repeats least, outermost first.
    pub fn order(&self) -> Vec<usize> {
        let repeats = |operand: &&Operand| {
            let axes = operand.shape().iter().zip(&operand.layout.strides);
            axes.filter(|(size, stride)| stride.is(0) && !size.is(1)).count()
        };
        match self.loads().min_by_key(repeats) {
            Some(operand) if repeats(&operand) == 0 => operand.layout.order(),
            _ => (0..self.shape.len()).collect(),
        }
    }
}
