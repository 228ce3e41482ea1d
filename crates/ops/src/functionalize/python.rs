//! Targets that are Python functions on scalars, and not operators.

use rushlight_ir::{BinaryOperator, Expr, UnaryOperator};
use rushlight_pt2::Argument;

use super::Result;
use super::scope::{Named, Scope};

#[derive(Clone, Copy)]
pub enum PythonFunction {
    Identity,
    Unary(UnaryOperator),
    Binary(BinaryOperator),
    Select,
    /// Prepares PyTorch for later calls, and computes nothing.
    Setup,
}

pub fn find(name: &str) -> Option<PythonFunction> {
    use PythonFunction::{Binary, Identity, Select, Setup, Unary};
    use {BinaryOperator as B, UnaryOperator as U};
    Some(match name {
        "_operator.pos" => Identity,
        "_operator.neg" => Unary(U::Neg),
        "_operator.abs" => Unary(U::Abs),
        "math.trunc" | "torch.sym_int" => Unary(U::Trunc),
        "math.floor" => Unary(U::Floor),
        "math.ceil" => Unary(U::Ceil),
        "torch.sym_float" => Unary(U::ToFloat),
        "torch.sym_not" | "_operator.not_" => Unary(U::Not),
        "torch._sym_sqrt" | "torch.sym_sqrt" => Unary(U::Sqrt),
        "_operator.add" => Binary(B::Add),
        "_operator.sub" => Binary(B::Sub),
        "_operator.mul" => Binary(B::Mul),
        "_operator.floordiv" => Binary(B::FloorDiv),
        "_operator.truediv" => Binary(B::TrueDiv),
        "_operator.mod" => Binary(B::Mod),
        "_operator.pow" => Binary(B::Pow),
        "_operator.eq" => Binary(B::Eq),
        "_operator.ne" => Binary(B::Ne),
        "_operator.lt" => Binary(B::Lt),
        "_operator.le" => Binary(B::Le),
        "_operator.gt" => Binary(B::Gt),
        "_operator.ge" => Binary(B::Ge),
        "_operator.and_" => Binary(B::And),
        "_operator.or_" => Binary(B::Or),
        "_operator.xor" => Binary(B::Xor),
        "_operator.lshift" => Binary(B::ShiftLeft),
        "_operator.rshift" => Binary(B::ShiftRight),
        "torch.sym_max" => Binary(B::Max),
        "torch.sym_min" => Binary(B::Min),
        "torch.sym_ite" => Select,
        "torch._functorch.predispatch.lazy_load_decompositions" => Setup,
        _ => return None,
    })
}

impl PythonFunction {
    pub fn call<'b>(
        self,
        scope: &Scope<'b>,
        inputs: &[(String, Argument)],
    ) -> Result<Vec<Named<'b>>> {
        let mut operands = Vec::new();
        for (_, argument) in inputs {
            operands.push(
                scope
                    .evaluate(argument)?
                    .as_scalar()
                    .cloned()
                    .ok_or("an operand must be a number")?,
            );
        }
        Ok(vec![Named::Scalar(match (self, &operands[..]) {
            (PythonFunction::Identity, [a]) => a.clone(),
            (PythonFunction::Unary(operator), [a]) => Expr::unary(operator, a),
            (PythonFunction::Binary(operator), [a, b]) => Expr::binary(operator, a, b),
            (PythonFunction::Select, [condition, a, b]) => Expr::select(condition.clone(), a, b),
            (PythonFunction::Setup, []) => return Ok(Vec::new()),
            _ => return Err(format!("it cannot take {} operands", operands.len()).into()),
        })])
    }
}
