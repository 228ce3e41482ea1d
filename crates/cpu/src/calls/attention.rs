//! Scaled dot-product attention.

use rushlight_backend::{Arguments, Binding, Kernel, KernelError};
use rushlight_ir::DType;
use rushlight_kernels::{AttentionShape, Cpu, Heads, Mask, attend, attend_scratch};

use super::float_bytes;

/// The inputs are the primitive's, with adjacent features. The result's heads lie inside its positions.
pub struct Attention {
    pub cpu: Cpu,
    pub causal: bool,
}

impl Kernel for Attention {
    fn scratch_bytes(&self, binding: &Binding<'_>, _: usize) -> usize {
        float_bytes(attend_scratch(&self.cpu, shape(binding)))
    }

    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let [query, key, value] = heads(arguments);
        let mask =
            (arguments.input_count() > 3).then(|| arguments.input(3)).map_or(Mask::None, |mask| {
                let strides = std::array::from_fn(|axis| mask.shape.strides[axis]);
                match mask.shape.dtype {
                    DType::Bool => Mask::Keep { data: mask.bytes, strides },
                    _ => Mask::Add { data: mask.elements(), strides },
                }
            });
        let (shape, scale) = (shape(arguments.binding()), arguments.scalar(0).to_f64() as f32);
        let (out, scratch) = (arguments.output(0).dense(), arguments.scratch(0));
        attend(&self.cpu, shape, query, key, value, mask, self.causal, scale, out, scratch);
        Ok(())
    }
}

/// The query, key and value.
pub(super) fn heads<'a>(arguments: &Arguments<'a>) -> [Heads<'a>; 3] {
    std::array::from_fn(|position| {
        let input = arguments.input(position);
        Heads {
            data: input.elements(),
            strides: std::array::from_fn(|axis| input.shape.strides[axis]),
        }
    })
}

pub(super) fn shape(binding: &Binding<'_>) -> AttentionShape {
    let (query, value) = (binding.input(0).sizes, binding.input(2).sizes);
    AttentionShape {
        batch: query[0],
        heads: query[1],
        key_heads: value[1],
        queries: query[2],
        keys: value[2],
        features: query[3],
        value_features: value[3],
    }
}
