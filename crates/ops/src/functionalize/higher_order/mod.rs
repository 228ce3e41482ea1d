//! Operators that take graphs or other operators. Branches and loops stay what they are, and
//! wrappers are inlined.

mod control;
mod flex;
mod functionalized;
mod print;
mod subgraph;
pub mod vmap;
pub mod wrappers;

use rushlight_pt2::{Argument, Graph, Target};

use super::Result;
use super::scope::{Named, Scope, flatten};

const MALFORMED: &str = "its arguments are not laid out as PyTorch saves them";

type HigherOrder = for<'b> fn(&Site<'_, 'b>) -> Result<Vec<Named<'b>>>;

pub fn find(name: &str) -> Option<HigherOrder> {
    use wrappers::inline;
    Some(match name {
        "cond" => control::cond,
        "switch" => control::switch,
        "while_loop" => control::while_loop,
        "while_loop_stack_output" => control::while_loop_stacked,
        "map" | "map_impl" => control::map,
        "scan" => control::scan,
        "associative_scan" => control::associative_scan,
        "foreach_map"
        | "hints_wrapper"
        | "invoke_quant"
        | "invoke_quant_packed"
        | "run_const_graph"
        | "strict_mode"
        | "tag_activation_checkpoint" => |site| inline(site, 0, 1..),
        "invoke_subgraph" => |site| inline(site, 0, 2..),
        "wrap_with_set_grad_enabled" => wrappers::set_grad_enabled,
        "flex_gemm" => |site| inline(site, 1, 2..=2),
        "flex_attention" => flex::flex_attention,
        "flex_attention_backward" => flex::flex_attention_backward,
        "local_map_hop" => wrappers::local_map,
        "wrap_with_autocast" => wrappers::autocast,
        "with_effects" => wrappers::with_effects,
        "out_dtype" => wrappers::out_dtype,
        "run_and_save_rng_state" => wrappers::run_and_save_random_state,
        "run_with_rng_state" => wrappers::run_with_random_state,
        "auto_functionalized" => functionalized::on_copies,
        "auto_functionalized_v2" => functionalized::on_copied_bases,
        "print" => print::print,
        _ => return None,
    })
}

/// What to do about an operator that needs something outside the file.
pub fn remedy(name: &str) -> Option<&'static str> {
    Some(match name {
        "call_torchbind" => {
            "the object's C++ class is not in the file; write the method with PyTorch's operators"
        }
        "graphsafe_run_with_rng_state" | "run_dtensor_rng_op" => {
            "the generator is not in the file; call the random operator directly"
        }
        "triton_kernel_wrapper_mutation"
        | "triton_kernel_wrapper_functional"
        | "inline_asm_elementwise" => {
            "it is code for one kind of GPU; write it with PyTorch's operators"
        }
        "inductor_compiled_code" | "aoti_call_delegate" | "executorch_call_delegate" => {
            "it calls code that was compiled elsewhere; export the model before compiling it"
        }
        "invoke_leaf_function" => "the Python function is not in the file; let export trace it",
        _ => return None,
    })
}

/// One call of a higher-order operator. Its positional inputs have no names.
pub struct Site<'s, 'b> {
    pub scope: &'s Scope<'b>,
    pub inputs: &'b [(String, Argument)],
    /// The saved names of the results, flattened.
    pub outputs: &'s [&'b Argument],
}

impl<'b> Site<'_, 'b> {
    fn at(&self, position: usize) -> Result<&'b Argument> {
        Ok(&self.inputs.get(position).ok_or(MALFORMED)?.1)
    }

    fn keyword(&self, name: &str) -> Option<&'b Argument> {
        self.inputs.iter().find(|(own, _)| own == name).map(|(_, argument)| argument)
    }

    fn graph(&self, position: usize) -> Result<&'b Graph> {
        if let Argument::Graph(graph) = self.at(position)? {
            Ok(graph)
        } else {
            Err(MALFORMED.into())
        }
    }

    /// The operator at one position, and the inputs after it.
    fn operator(&self, position: usize) -> Result<(&'b Target, &'b [(String, Argument)])> {
        match self.at(position)? {
            Argument::Operator(target) => Ok((target, &self.inputs[position + 1..])),
            _ => Err(MALFORMED.into()),
        }
    }

    /// The value, or the list of values, at one position.
    fn values(&self, position: usize) -> Result<Vec<Named<'b>>> {
        let items = match self.at(position)? {
            Argument::Map(entries) => entries.iter().map(|(_, item)| item).collect(),
            argument => flatten(std::slice::from_ref(argument)),
        };
        items.into_iter().map(|item| self.scope.named(item)).collect()
    }

    /// The outputs after the first.
    fn later_outputs(&self) -> &[&'b Argument] {
        self.outputs.get(1..).unwrap_or_default()
    }
}
