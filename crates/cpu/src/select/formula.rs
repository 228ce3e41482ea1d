//! Elementwise work that is not scheduled yet, as an expression over stored operands.

use rushlight_backend::Operand;
use rushlight_ir::{DType, Function, Layout, Origin, Size, Type};
use rushlight_kernels::{Activation, Binary, Element, Expression, Instruction, Unary};

#[derive(Clone, PartialEq)]
enum Term {
    Load(Operand),
    /// The bits of a float.
    Constant(u32),
    /// Its operands are earlier terms.
    Apply(Function, Vec<usize>),
    Round(DType, usize),
}

#[derive(Clone)]
pub struct Formula {
    pub ty: Type,
    pub origin: Origin,
    /// Those of all the nodes that it computes.
    pub fused: Vec<Origin>,
    /// No two are equal, and the last is the value.
    terms: Vec<Term>,
}

/// How the kernel reads a dtype, if it can.
pub fn element(dtype: DType) -> Option<Element> {
    Some(match dtype {
        DType::F32 => Element::F32,
        DType::F16 => Element::F16,
        DType::BF16 => Element::Bf16,
        DType::Bool => Element::Bool,
        DType::U8 => Element::U8,
        DType::I8 => Element::I8,
        DType::I32 => Element::I32,
        DType::I64 => Element::I64,
        _ => return None,
    })
}

/// Whether every value of the dtype is a float32, so that formulas can compute with it.
pub fn is_computed(dtype: DType) -> bool {
    matches!(dtype, DType::F32 | DType::F16 | DType::BF16 | DType::Bool)
}

pub fn activation(function: Function) -> Option<Activation> {
    Some(match function {
        Function::Tanh => Activation::Tanh,
        Function::Sigmoid => Activation::Sigmoid,
        Function::Gelu => Activation::Gelu,
        Function::GeluTanh => Activation::GeluTanh,
        Function::Silu => Activation::Silu,
        Function::HardSwish => Activation::HardSwish,
        Function::HardSigmoid => Activation::HardSigmoid,
        _ => return None,
    })
}

/// Whether a formula can apply the function to operands of this dtype.
pub fn can_apply(function: Function, dtype: DType) -> bool {
    use Function::*;
    match dtype {
        DType::Bool => {
            matches!(function, And | Or | Xor | Not | Eq | Ne | Lt | Le | Max | Min | Mul | Select)
        }
        _ => is_computed(dtype) && instruction(function, &[0; 3]).is_some(),
    }
}

pub fn instruction(function: Function, operands: &[usize]) -> Option<Instruction> {
    let (first, last) = (operands[0], operands[operands.len() - 1]);
    let unary = |op| Instruction::Unary(op, first);
    let binary = |op| Instruction::Binary(op, [first, last]);
    Some(match function {
        Function::Neg => unary(Unary::Neg),
        Function::Abs => unary(Unary::Abs),
        Function::Sqrt => unary(Unary::Sqrt),
        Function::Rsqrt => unary(Unary::Rsqrt),
        Function::Exp => unary(Unary::Exp),
        Function::Log => unary(Unary::Log),
        Function::Erf => unary(Unary::Erf),
        Function::Add => binary(Binary::Add),
        Function::Sub => binary(Binary::Sub),
        Function::Mul | Function::And => binary(Binary::Mul),
        Function::Div => binary(Binary::Div),
        Function::Max | Function::Or => binary(Binary::Max),
        Function::Min => binary(Binary::Min),
        Function::Eq => binary(Binary::Equal),
        Function::Ne | Function::Xor => binary(Binary::NotEqual),
        Function::Lt => binary(Binary::Less),
        Function::Le => binary(Binary::AtMost),
        Function::Select => Instruction::Select([first, operands[1], last]),
        _ => match activation(function) {
            Some(activation) => unary(Unary::Activation(activation)),
            None => {
                Instruction::Scalar(rushlight_reference::scalar::real(function)?, [first, last])
            }
        },
    })
}

impl Formula {
    /// The operand, whose dtype has an [`element`].
    pub fn load(operand: &Operand, origin: &Origin) -> Formula {
        Formula {
            ty: operand.ty(),
            origin: origin.clone(),
            fused: Vec::new(),
            terms: vec![Term::Load(operand.clone())],
        }
    }

    pub fn constant(value: f32, ty: Type, origin: &Origin) -> Formula {
        let terms = vec![Term::Constant(value.to_bits())];
        Formula { ty, origin: origin.clone(), fused: Vec::new(), terms }
    }

    /// Gives `None` if the kernel could not hold so much.
    pub fn apply(
        function: Function,
        operands: &[Formula],
        ty: &Type,
        origin: &Origin,
    ) -> Option<Formula> {
        let mut fused = Vec::new();
        for earlier in operands.iter().flat_map(|operand| &operand.fused).chain([origin]) {
            fused.extend((!fused.contains(earlier)).then(|| earlier.clone()));
        }
        let mut result =
            Formula { ty: ty.clone(), origin: origin.clone(), fused, terms: Vec::new() };
        let mut positions = Vec::from_iter(operands.iter().map(|operand| result.include(operand)));
        let function = match function {
            Function::Not => {
                positions.push(result.add(Term::Constant(0)));
                Function::Eq
            }
            _ => function,
        };
        result.terms.push(Term::Apply(function, positions));
        let is_exact = matches!(
            function,
            Function::Select | Function::Neg | Function::Abs | Function::Max | Function::Min
        );
        if matches!(ty.dtype, DType::F16 | DType::BF16) && !is_exact {
            result.terms.push(Term::Round(ty.dtype, result.terms.len() - 1));
        }
        result.fits().then_some(result)
    }

    /// Converts to a dtype that [`is_computed`], or gives `None` if the kernel could not hold so much.
    pub fn cast(mut self, dtype: DType) -> Option<Formula> {
        if dtype != DType::F32 && dtype != self.ty.dtype && self.ty.dtype != DType::Bool {
            self.terms.push(Term::Round(dtype, self.terms.len() - 1));
        }
        self.ty.dtype = dtype;
        self.fits().then_some(self)
    }

    /// The same work under a view, if strides can express that view of every operand.
    pub fn viewed(
        &self,
        shape: &[Size],
        view: impl Fn(&Layout) -> Option<Layout>,
    ) -> Option<Formula> {
        let mut result = self.clone();
        result.ty.shape = shape.to_vec();
        for term in &mut result.terms {
            if let Term::Load(operand) = term {
                operand.layout = view(&operand.layout)?;
            }
        }
        Some(result)
    }

    pub fn operands(&self) -> impl Iterator<Item = &Operand> {
        self.terms
            .iter()
            .filter_map(|term| if let Term::Load(operand) = term { Some(operand) } else { None })
    }

    /// The arithmetic steps for each element.
    pub fn steps(&self) -> usize {
        self.terms.iter().filter(|term| matches!(term, Term::Apply(..))).count()
    }

    /// An expression whose sources are [`Formula::operands`].
    pub fn expression(&self) -> Expression {
        let readable =
            |dtype| element(dtype).expect("a formula holds only dtypes that the kernel reads");
        let mut sources = 0..;
        // Storing rounds too.
        let terms = match &self.terms[..] {
            [earlier @ .., Term::Round(dtype, of)]
                if *dtype == self.ty.dtype && of + 1 == earlier.len() =>
            {
                earlier
            }
            terms => terms,
        };
        let instructions = terms.iter().map(|term| match term {
            Term::Load(operand) => {
                Instruction::Load(sources.next().unwrap_or(0), readable(operand.dtype))
            }
            Term::Constant(bits) => Instruction::Constant(f32::from_bits(*bits)),
            Term::Apply(function, operands) => {
                instruction(*function, operands).expect("`can_apply` said so")
            }
            Term::Round(dtype, operand) => Instruction::Round(readable(*dtype), *operand),
        });
        Expression::new(&Vec::from_iter(instructions), readable(self.ty.dtype))
    }

    fn fits(&self) -> bool {
        self.terms.len() <= Expression::MAX_STEPS
            && self.operands().count() <= Expression::MAX_SOURCES
    }

    fn add(&mut self, term: Term) -> usize {
        self.terms.iter().position(|own| *own == term).unwrap_or_else(|| {
            self.terms.push(term);
            self.terms.len() - 1
        })
    }

    /// Adds the terms of another formula, and gives the position of its value.
    fn include(&mut self, other: &Formula) -> usize {
        let mut moved = Vec::with_capacity(other.terms.len());
        for term in &other.terms {
            moved.push(self.add(match term {
                Term::Apply(function, operands) => {
                    Term::Apply(*function, operands.iter().map(|&at| moved[at]).collect())
                }
                Term::Round(dtype, operand) => Term::Round(*dtype, moved[*operand]),
                leaf => leaf.clone(),
            }));
        }
        moved[moved.len() - 1]
    }
}
