//! What the GPU takes, and the way from a graph to calls.

use std::sync::Arc;

use rushlight_backend::{Backend, Memory, Schedule, Step};
use rushlight_ir::{DType, Function, Graph, Op, Pairwise, Size, Type};

use crate::calls::{Compiled, Multiply};
use crate::device::{DeviceMemory, Gpu};
use crate::generate::{expression, generate, type_name};
use crate::plan::{Abilities, LibraryProduct, Planned, Work, plan};

const NAME: &str = "cuda";

/// A scatter's thread goes through all positions, so many of them need many threads beside it.
const MOST_SERIAL_POSITIONS: i64 = 4096;
const FEWEST_SCATTER_THREADS: i64 = 32;

/// Where float32 factors may be rounded to TF32's ten bits of fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Precision {
    pub tf32_matmul: bool,
    pub tf32_convolution: bool,
}

/// PyTorch's.
impl Default for Precision {
    fn default() -> Precision {
        Precision { tf32_matmul: false, tf32_convolution: true }
    }
}

pub struct CudaBackend {
    gpu: &'static Gpu,
    precision: Precision,
}

impl CudaBackend {
    /// Loads the driver and NVRTC, and creates the GPU's context.
    pub fn new(number: usize, precision: Precision) -> Result<CudaBackend, String> {
        // NVIDIA's libraries obey it whatever they are asked, so the generated kernels do too.
        let precision = match std::env::var_os("NVIDIA_TF32_OVERRIDE").is_some_and(|own| own == "0")
        {
            true => Precision { tf32_matmul: false, tf32_convolution: false },
            false => precision,
        };
        Ok(CudaBackend { gpu: Gpu::get(number)?, precision })
    }

    fn multiply(&self, product: &LibraryProduct) -> Multiply {
        let hardware = &self.gpu.hardware;
        Multiply {
            tf32: self.precision.tf32_matmul && hardware.has_tf32(),
            // What NVIDIA recommends.
            workspace_bytes: if hardware.sm >= (9, 0) { 32 << 20 } else { 4 << 20 },
            has_residual: product.residual.is_some(),
            has_bias: product.bias.is_some(),
        }
    }

    fn require_dtypes(&self, graph: &Graph) -> Result<(), String> {
        let lacks =
            |value: &_| graph.ty(*value).dtype == DType::BF16 && !self.gpu.hardware.has_bf16();
        let Some(node) =
            graph.nodes.iter().find(|node| node.inputs.iter().chain(&node.outputs).any(lacks))
        else {
            return Ok(());
        };
        let (number, (major, minor)) = (self.gpu.number, self.gpu.hardware.sm);
        Err(format!(
            "cuda:{number} lacks bfloat16: it is SM {major}.{minor}, not 8.0 or later{}",
            node.origin
        ))
    }
}

fn takes(op: &Op, inputs: &[Type], results: &[Type]) -> bool {
    if let Op::External(call) = op {
        return call.device.as_deref() == Some(NAME);
    }
    inputs.iter().chain(results).all(|ty| type_name(ty.dtype).is_some())
        && match op {
            Op::Scalar(value) => type_name(value.category().widest()).is_some(),
            Op::Elementwise(Function::Select) => true,
            Op::Elementwise(function) => expression(*function, inputs[0].dtype).is_some(),
            Op::Scatter { indexing, .. } => {
                let (data, indexed) = (&inputs[0].shape, inputs.len() - 2);
                let others = data[..indexing.axis].iter().chain(&data[indexing.axis + indexed..]);
                inputs[2].count().hint() <= MOST_SERIAL_POSITIONS
                    || others.product::<Size>().hint() >= FEWEST_SCATTER_THREADS
            }
            Op::Constant(_) | Op::Iota | Op::Cast | Op::Concat { .. } | Op::UpdateSlice(_) => true,
            Op::Index(_) | Op::Reduce { .. } | Op::ArgReduce { .. } | Op::Scan { .. } => true,
            Op::MatMul | Op::Convolution { .. } | Op::Pool { .. } | Op::Softmax { .. } => true,
            Op::Normalize { .. } | Op::Attention { .. } | Op::Recurrent { .. } => true,
            Op::FlexAttention(flex) => takes_function(&flex.score) && takes_function(&flex.mask),
            Op::BlockCounts(counts) => takes_function(&counts.mask),
            op => op.is_view(),
        }
}

fn takes_function(Pairwise(graph): &Pairwise) -> bool {
    graph.nodes.iter().all(|node| {
        node.op.marked_input(node.inputs.len()).is_some()
            || takes(&node.op, &graph.types(&node.inputs), &graph.types(&node.outputs))
    })
}

impl Backend for CudaBackend {
    fn name(&self) -> &str {
        NAME
    }

    fn takes(&self, op: &Op, inputs: &[Type], results: &[Type]) -> bool {
        takes(op, inputs, results)
    }

    fn schedule(&self, graph: &Graph) -> Result<Schedule, String> {
        self.require_dtypes(graph)?;
        let abilities = Abilities {
            has_tensor_cores: self.gpu.hardware.has_tf32(),
            tf32_matmul: self.precision.tf32_matmul,
            tf32_convolution: self.precision.tf32_convolution,
            library_takes: &|own| self.gpu.library_takes(&self.multiply(own).typical(own)),
        };
        let (mut schedule, planned) = plan(graph, &abilities)?;
        let sources = Vec::from_iter(planned.iter().filter_map(|entry| match entry {
            Planned::Task(task) if !matches!(task.work, Work::Library(_)) => Some(generate(task)),
            _ => None,
        }));
        let sources = Vec::from_iter(&sources);
        let functions = self.gpu.compiler.functions(&sources, &self.gpu.enter()?)?;
        let mut kernels = sources.into_iter().zip(functions);
        for entry in planned {
            schedule.steps.push(match entry {
                Planned::Step(step) => step,
                Planned::Task(task) => Step::Call(match &task.work {
                    Work::Library(product) => self.multiply(product).call(product, &task),
                    _ => {
                        let (kernel, function) = kernels.next().expect("each was generated");
                        Compiled::call(kernel, function, &task)?
                    }
                }),
            });
        }
        Ok(schedule)
    }

    fn memory(&self) -> Option<Arc<dyn Memory>> {
        Some(Arc::new(DeviceMemory(self.gpu)))
    }
}
