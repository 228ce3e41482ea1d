//! How the flat inputs and outputs stand in the model's Python call.

use rushlight_pt2::{Argument, CallSignature, InputKind, OutputKind, Program};

#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct Call {
    pub signature: CallSignature,
    /// One for each of [`Model::inputs`](crate::Model::inputs).
    pub inputs: Vec<Leaf>,
    /// The tensors and scalars among these are [`Model::outputs`](crate::Model::outputs).
    pub outputs: Vec<Leaf>,
}

#[doc(hidden)]
#[derive(Clone, Debug)]
pub enum Leaf {
    Tensor,
    Scalar,
    Text(String),
    None,
}

impl Call {
    pub(crate) fn of(program: &Program) -> Call {
        let inputs = (program.inputs.iter().zip(&program.graph.inputs))
            .filter(|(kind, _)| matches!(kind, InputKind::User | InputKind::Fixed { .. }));
        let outputs = (program.outputs.iter().zip(&program.graph.outputs))
            .filter(|(kind, _)| **kind == OutputKind::User);
        Call {
            signature: program.call.clone(),
            inputs: inputs.map(|(_, argument)| Leaf::of(argument)).collect(),
            outputs: outputs.map(|(_, argument)| Leaf::of(argument)).collect(),
        }
    }
}

impl Leaf {
    fn of(argument: &Argument) -> Leaf {
        match argument {
            Argument::Tensor(_) => Leaf::Tensor,
            Argument::Scalar(_) | Argument::Number(_) => Leaf::Scalar,
            Argument::String(text) => Leaf::Text(text.clone()),
            _ => Leaf::None,
        }
    }
}
