//! The manifest's operators. Rushlight has checked the shapes, and planned the results' memory.

use crate::generated::*;
use crate::memory::{self, read, write};
use crate::subgraph::{self, sigmoid};
use crate::{custom, strides};

impl Kernels for Plugin {
    fn make_backend() -> Backend {
        Backend {
            takes: Some(|call| call.is_all(DType::F32)),
            compile: Some(subgraph::compile),
            extend: Some(|registry| {
                subgraph::register(registry)?;
                custom::register(registry)
            }),
            ..memory::backend()
        }
    }

    fn mm_out(left: Tensor, right: Tensor, out: TensorMut) -> Result {
        write(out, &product(left, right)?)
    }

    fn bmm_out(left: Tensor, right: Tensor, out: TensorMut) -> Result {
        write(out, &product(left, right)?)
    }

    fn addmm_out(
        term: Tensor,
        left: Tensor,
        right: Tensor,
        beta: Scalar,
        alpha: Scalar,
        out: TensorMut,
    ) -> Result {
        let (beta, alpha) = (beta.real()? as f32, alpha.real()? as f32);
        let (mut sums, terms) = (product(left, right)?, read(term)?);
        for (sum, at) in sums.iter_mut().zip(strides::broadcast(term.shape(), out.shape())) {
            // A beta of zero hides even a NaN.
            *sum = alpha * *sum + if beta == 0.0 { 0.0 } else { beta * terms[at] };
        }
        write(out, &sums)
    }

    fn silu(x: Tensor, result: Output) -> Result {
        write(result.planned()?, &Vec::from_iter(read(x)?.into_iter().map(|x| x * sigmoid(x))))
    }

    fn backward_of_silu(x: Tensor, result: Outcome, gradient: Gradient) -> Result {
        if !gradient.is_needed() {
            return Ok(());
        }
        let slope = |x: f32| sigmoid(x) * (1.0 + x * (1.0 - sigmoid(x)));
        let pairs = read(x)?.into_iter().zip(read(result.cotangent()?)?);
        write(
            gradient.planned()?,
            &Vec::from_iter(pairs.map(|(x, cotangent)| slope(x) * cotangent)),
        )
    }
}

/// Of two matrices, or of two equally long stacks of them.
fn product(left: Tensor, right: Tensor) -> Result<Vec<f32>> {
    let (&[ref stack @ .., rows, depth], &[.., columns]) = (left.shape(), right.shape()) else {
        return Err("a factor is not a matrix".into());
    };
    let [stack, rows, depth, columns] =
        [stack.iter().product(), rows, depth, columns].map(|size| size as usize);
    let (left, right) = (read(left)?, read(right)?);
    let mut sums = vec![0.0; stack * rows * columns];
    for row in 0..stack * rows {
        let sums = &mut sums[row * columns..][..columns];
        for (k, factor) in left[row * depth..][..depth].iter().enumerate() {
            let terms = &right[(row / rows * depth + k) * columns..][..columns];
            sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
        }
    }
    Ok(sums)
}
