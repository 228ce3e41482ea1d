//! Elementwise expressions, and the registers that their steps use.

use super::Element;
use crate::{Binary, Unary};

/// One step of an [`Expression`]. Operands are the positions of earlier steps. Truth is 1 or 0.
#[derive(Clone, Copy, Debug)]
pub enum Instruction {
    /// Reads the source at this position.
    Load(usize, Element),
    Constant(f32),
    Unary(Unary, usize),
    Binary(Binary, [usize; 2]),
    /// The second operand where the first is not zero, else the third.
    Select([usize; 3]),
    /// Rounds to a value that the element can hold.
    Round(Element, usize),
    /// A function that has no vector form.
    Scalar(fn(f64, f64) -> f64, [usize; 2]),
}

impl Instruction {
    pub(crate) fn operands(&self) -> &[usize] {
        match self {
            Instruction::Load(..) | Instruction::Constant(_) => &[],
            Instruction::Unary(_, operand) | Instruction::Round(_, operand) => {
                std::slice::from_ref(operand)
            }
            Instruction::Binary(_, operands) | Instruction::Scalar(_, operands) => operands,
            Instruction::Select(operands) => operands,
        }
    }
}

/// A function of one element from each source, computed in `f32`. Its value is that of its last step.
#[derive(Clone, Debug)]
pub struct Expression {
    /// Each instruction, and a register that none of its operands is in.
    pub(super) steps: Vec<(Instruction, usize)>,
    pub(super) registers: usize,
    pub(super) result: Element,
}

impl Expression {
    pub const MAX_STEPS: usize = 48;
    pub const MAX_SOURCES: usize = 12;

    /// # Panics
    /// If there are no instructions or too many, or one uses a later one.
    pub fn new(instructions: &[Instruction], result: Element) -> Expression {
        assert!((1..=Self::MAX_STEPS).contains(&instructions.len()), "too few or too many steps");
        let mut last_use = vec![usize::MAX; instructions.len()];
        for (position, instruction) in instructions.iter().enumerate() {
            for &operand in instruction.operands() {
                assert!(operand < position, "a step uses a later one");
                last_use[operand] = position;
            }
        }
        let (mut steps, mut free, mut registers) =
            (Vec::<(Instruction, usize)>::new(), Vec::new(), 0);
        for (position, &instruction) in instructions.iter().enumerate() {
            // A load keeps its register to itself, so that a repeated tile is read only once.
            let is_load = |instruction| matches!(instruction, Instruction::Load(..));
            let register = if is_load(instruction) { None } else { free.pop() };
            steps.push((instruction, register.unwrap_or(registers)));
            registers += usize::from(register.is_none());
            for &operand in instruction.operands() {
                let (earlier, register) = steps[operand];
                if last_use[operand] == position && !is_load(earlier) && !free.contains(&register) {
                    free.push(register);
                }
            }
        }
        Expression { steps, registers, result }
    }

    /// A rough cost of one element, in multiply-adds.
    pub(super) fn work(&self) -> usize {
        let cost = |(instruction, _): &(Instruction, usize)| match instruction {
            Instruction::Constant(_) => 0,
            Instruction::Scalar(..) => 400,
            Instruction::Load(..) | Instruction::Unary(..) => 8,
            _ => 3,
        };
        6 + self.steps.iter().map(cost).sum::<usize>()
    }
}
