//! The block lists of FlexAttention's masks.

use rushlight_backend::{Arguments, Kernel, KernelError, KernelSignature, Registry};
use rushlight_ir::BlockState;

use super::search::row_length;

pub fn register(registry: &mut Registry) {
    let signature = KernelSignature {
        name: "reference::block_states",
        arguments: "Tensor[] lists",
        results: 1,
        scratch_buffers: 0,
    };
    registry.define_routine(signature, BlockStates);
}

/// Takes the int64 counts and indices of each row's partial blocks, and maybe those of its full
/// ones. Gives the state of every block.
struct BlockStates;

impl Kernel for BlockStates {
    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let result = arguments.output(0);
        let (blocks, states) = (row_length(result.shape.sizes), result.dense::<u8>());
        states.fill(BlockState::Empty as u8);
        let lists = (0..arguments.input_count()).step_by(2);
        for (first, state) in lists.zip([BlockState::Partial, BlockState::Full]) {
            let (counts, indices) = (arguments.input(first), arguments.input(first + 1));
            let (room, indices) = (row_length(indices.shape.sizes), indices.dense::<i64>());
            for (row, &count) in counts.dense::<i64>().iter().enumerate() {
                let listed = usize::try_from(count).ok().filter(|&count| count <= room);
                let listed = listed.ok_or_else(|| {
                    format!("the block mask counts {count} blocks in a row that lists {room}")
                })?;
                let states = &mut states[row * blocks..][..blocks];
                indices[row * room..][..listed]
                    .iter()
                    .try_for_each(|&at| mark(states, at, state))?;
            }
        }
        Ok(())
    }
}

fn mark(states: &mut [u8], index: i64, state: BlockState) -> Result<(), String> {
    let count = states.len();
    match usize::try_from(index).ok().and_then(|index| states.get_mut(index)) {
        None => {
            Err(format!("the block mask lists block {index}, but the keys fill {count} blocks"))
        }
        Some(own) if *own != BlockState::Empty as u8 => {
            Err(format!("the block mask lists block {index} twice in one row"))
        }
        Some(own) => {
            *own = state as u8;
            Ok(())
        }
    }
}
