//! The steps of a program, which put launches on their session's queue.

use std::any::Any;

use rushlight_backend::{
    Arguments, Binding, Call, Kernel, KernelError, Operand, Registry, Shape, Slot,
};
use rushlight_ir::{Category, Expr, Number, Origin};

use crate::api::blas::{ALIGNMENT, Matrix, Product};
use crate::api::driver::Function;
use crate::device::{Launch, Queue};
use crate::generate::{Generated, KINDS, LEADING_WORDS};
use crate::plan::{LibraryProduct, Task};

const LIBRARY_OPERATOR: &str = "cuda::matmul";

/// A kernel's parameters may take 4 KB.
const MOST_WORDS: usize = 512;

pub fn register(registry: &mut Registry) {
    KINDS.iter().for_each(|kind| registry.define_variadic::<Compiled>(&format!("cuda::{kind}")));
    registry.define_variadic::<Multiply>(LIBRARY_OPERATOR);
}

fn queue<'a>(arguments: &Arguments<'a>) -> Result<&'a Queue, KernelError> {
    let memory = arguments.scratch_memory(0).map(|memory| memory as &dyn Any);
    memory.and_then(<dyn Any>::downcast_ref).ok_or_else(|| "a CUDA kernel has no GPU".into())
}

fn address(arguments: &Arguments<'_>, slot: &Slot) -> usize {
    arguments.address(slot).expect("the runtime keeps a backend's operands in its memory")
}

/// A generated kernel. Its first two scalars are the numbers of blocks and of trips.
pub struct Compiled {
    function: Function,
    is_float: Vec<bool>,
    suspect: Option<Origin>,
}

impl Compiled {
    pub fn call(kernel: &Generated, function: Function, task: &Task) -> Result<Call, String> {
        let (inputs, scalars) = (kernel.inputs.clone(), &kernel.scalars);
        if LEADING_WORDS + inputs.len() + task.targets.len() + scalars.len() > MOST_WORDS {
            return Err(format!("a CUDA kernel has too many operands{}", task.origin));
        }
        let own = Compiled {
            function,
            is_float: scalars.iter().map(|scalar| scalar.category() == Category::Float).collect(),
            suspect: kernel.may_fail.then(|| task.origin.clone()),
        };
        let grid = [&kernel.blocks, &kernel.trips].map(Expr::from);
        let operator = format!("cuda::{}", kernel.kind);
        let call = Call::new(&operator, own, inputs, task.targets.clone(), &task.origin);
        Ok(task.describing(Call { scalars: [&grid, &scalars[..]].concat(), ..call }))
    }
}

impl Kernel for Compiled {
    #[allow(unsafe_code)]
    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let binding = arguments.binding();
        let (grid, scalars) = binding.scalars.split_at(2);
        let count = |number: Number| {
            let count = number.as_int().and_then(|own| i32::try_from(own).ok()?.try_into().ok());
            count.ok_or_else(|| format!("a CUDA kernel cannot be launched {number} times over"))
        };
        let grid = [count(grid[0])?, count(grid[1])?];
        if grid.contains(&0) {
            return Ok(());
        }
        let slots = binding.inputs.iter().chain(binding.outputs);
        let bits = |(number, &is_float): (&Number, &bool)| match number.as_int() {
            Some(integer) if !is_float => integer as u64,
            _ => number.to_f64().to_bits(),
        };
        let words = slots.map(|slot| address(arguments, slot) as u64);
        let words = words.chain(scalars.iter().zip(&self.is_float).map(bits));
        // SAFETY: the kernel was generated for these operands and scalars, and stays within them.
        Ok(unsafe {
            queue(arguments)?.push_kernel(self.function, grid, self.suspect.as_ref(), words)
        }?)
    }
}

/// A product by cuBLASLt.
#[derive(Clone, Copy)]
pub struct Multiply {
    pub tf32: bool,
    pub workspace_bytes: usize,
    pub has_residual: bool,
    pub has_bias: bool,
}

impl Multiply {
    pub fn call(self, product: &LibraryProduct, task: &Task) -> Call {
        let results = vec![product.result.clone()];
        task.describing(Call::new(LIBRARY_OPERATOR, self, product.inputs(), results, &task.origin))
    }

    /// The product at typical sizes, and at addresses as well aligned as its own will be.
    pub fn typical(self, product: &LibraryProduct) -> Product {
        let operands = [product.inputs(), vec![product.result.clone()]].concat();
        let hints = |Operand { layout, .. }: &Operand| {
            [&layout.shape, &layout.strides]
                .map(|sizes| Vec::from_iter(sizes.iter().map(|size| size.hint().max(0) as usize)))
        };
        let mut hints = Vec::from_iter(operands.iter().map(hints));
        hints.iter_mut().flat_map(|[sizes, _]| sizes).for_each(|size| *size = 1.max(*size));
        let operand = |index: usize| {
            let (Operand { dtype, layout, .. }, [sizes, strides]) =
                (&operands[index], &hints[index]);
            let address = rushlight_ir::AlignedBytes::ALIGNMENT
                + layout.offset.hint() as usize * dtype.size();
            (Shape { dtype: *dtype, sizes, strides }, address)
        };
        self.product(operand, ALIGNMENT)
    }

    /// `operand` gives the shape and address of each input, and then of the result.
    fn product<'s>(self, operand: impl Fn(usize) -> (Shape<'s>, usize), scratch: usize) -> Product {
        let matrix = |index: usize| {
            let (Shape { dtype, sizes, strides }, address) = operand(index);
            let is_row_major =
                (sizes[2] == 1 || strides[2] == 1) && (sizes[1] == 1 || strides[1] >= sizes[2]);
            let (run, other) = if is_row_major { (2, 1) } else { (1, 2) };
            let pitch = if sizes[other] == 1 { sizes[run] } else { strides[other] };
            Matrix { address, dtype, is_row_major, pitch, batch_stride: strides[0] }
        };
        let (left, bias) = (operand(0).0.sizes, 2 + usize::from(self.has_residual));
        let workspace = scratch.next_multiple_of(ALIGNMENT);
        Product {
            batch: left[0],
            rows: left[1],
            depth: left[2],
            columns: operand(1).0.sizes[2],
            left: matrix(0),
            right: matrix(1),
            result: matrix(bias + usize::from(self.has_bias)),
            residual: self.has_residual.then(|| matrix(2)),
            bias: self.has_bias.then(|| operand(bias).1),
            tf32: self.tf32,
            workspace: workspace..workspace + self.workspace_bytes,
        }
    }
}

impl Kernel for Multiply {
    fn scratch_bytes(&self, _: &Binding<'_>, _: usize) -> usize {
        self.workspace_bytes + ALIGNMENT
    }

    #[allow(unsafe_code)]
    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let binding = arguments.binding();
        let operand = |index: usize| match binding.inputs.get(index) {
            Some(slot) => (binding.input(index), address(arguments, slot)),
            None => (binding.output(0), address(arguments, &binding.outputs[0])),
        };
        let scratch = arguments.scratch_addresses(0).map_or(0, |addresses| addresses.start);
        let (product, result) = (self.product(operand, scratch), binding.output(0));
        let (start, bytes) = (product.result.address, result.count() * result.dtype.size());
        let launch = match (bytes, product.depth) {
            (0, _) => return Ok(()),
            // A product that may sum nothing was given no epilogue, so its result has no gaps.
            (_, 0) => Launch::Clear(start..start + bytes),
            _ => Launch::Product(product),
        };
        // SAFETY: the matrices are the step's operands, and the workspace lies in its scratch.
        unsafe { queue(arguments)?.push(launch) };
        Ok(())
    }
}
