//! What happens to a product before it is stored.

use crate::Rows;
use crate::memory::{LINE_FLOATS, prefetch_near};
use crate::simd::pair::Pair;
use crate::simd::{Vector, math, vectorized};

/// A function of one element. Each of them passes NaN on.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Activation {
    #[default]
    None,
    /// ReLU is a clamp from 0 to infinity. The bounds must not be NaN, and `max` wins if they cross.
    Clamp {
        min: f32,
        max: f32,
    },
    HardSwish,
    HardSigmoid,
    Gelu,
    GeluTanh,
    Silu,
    Sigmoid,
    Tanh,
}

/// `out = activation(product + bias + residual)`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Epilogue<'a> {
    /// One value per column or channel.
    pub bias: Option<&'a [f32]>,
    pub residual: Option<Rows<'a>>,
    pub activation: Activation,
}

impl Epilogue<'_> {
    #[inline]
    #[track_caller]
    pub(crate) fn assert_covers(&self, rows: usize, columns: usize) {
        assert!(self.bias.is_none_or(|bias| bias.len() >= columns), "the bias is too short");
        if let Some(residual) = self.residual {
            residual.assert_holds("the residual", rows, columns);
        }
    }
}

/// Evaluates `$body` with `$function` as the vector function of `$activation`, compiling it once for each.
macro_rules! with_activation {
    ($vector:ty, $activation:expr, $function:ident => $body:expr) => {{
        use $crate::simd::{inlined, math};
        macro_rules! apply {
            ($definition:expr) => {{
                let $function = $definition;
                $body
            }};
        }
        match $activation {
            Activation::None => apply!(inlined!(|x: $vector| x)),
            Activation::Clamp { min, max } => {
                apply!(inlined!(|x: $vector| x
                    .at_least(<$vector>::splat(min))
                    .at_most(<$vector>::splat(max))))
            }
            Activation::HardSwish => apply!(inlined!(|x: $vector| x * math::hard_sigmoid(x))),
            Activation::HardSigmoid => apply!(inlined!(|x: $vector| math::hard_sigmoid(x))),
            Activation::Gelu => apply!(inlined!(|x: $vector| math::gelu(x))),
            Activation::GeluTanh => apply!(inlined!(|x: $vector| math::gelu_tanh(x))),
            Activation::Silu => apply!(inlined!(|x: $vector| x * math::sigmoid(x))),
            Activation::Sigmoid => apply!(inlined!(|x: $vector| math::sigmoid(x))),
            Activation::Tanh => apply!(inlined!(|x: $vector| math::tanh(x))),
        }
    }};
}
pub(crate) use with_activation;

/// A block of the output and its epilogue, as pointers to the block's first element.
///
/// It is *valid* for some rows and columns when `out` may be written there by this thread alone, and `bias` and
/// `addend` are null or may be read there.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub out: *mut f32,
    pub out_stride: usize,
    pub bias: *const f32,
    pub addend: *const f32,
    pub addend_stride: usize,
    pub activation: Activation,
}

// SAFETY: the pointers are followed only by unsafe code, which gives each block of the output to one task.
unsafe impl Sync for Target {}

impl Target {
    #[inline]
    pub(crate) fn new(out: *mut f32, out_stride: usize, epilogue: Epilogue) -> Target {
        Target {
            out,
            out_stride,
            bias: epilogue.bias.map_or(std::ptr::null(), <[f32]>::as_ptr),
            addend: epilogue.residual.map_or(std::ptr::null(), |residual| residual.data.as_ptr()),
            addend_stride: epilogue.residual.map_or(0, |residual| residual.stride),
            activation: epilogue.activation,
        }
    }

    /// A target that just stores.
    #[inline]
    pub(crate) fn plain(out: *mut f32, out_stride: usize) -> Target {
        Target::new(out, out_stride, Epilogue::default())
    }

    /// The block that starts at `row` and `column` of this one.
    #[inline(always)]
    pub(crate) fn at(&self, row: usize, column: usize) -> Target {
        let moved = |from: *const f32, offset| {
            if from.is_null() { from } else { from.wrapping_add(offset) }
        };
        Target {
            out: self.out.wrapping_add(row * self.out_stride + column),
            bias: moved(self.bias, column),
            addend: moved(self.addend, row * self.addend_stride + column),
            ..*self
        }
    }

    /// The target for one of several partial products: the first takes the bias and residual, and the last activates.
    #[inline]
    pub(crate) fn partial(&self, first: bool, last: bool) -> Target {
        let activation = if last { self.activation } else { Activation::None };
        if first {
            Target { activation, ..*self }
        } else {
            Target {
                activation,
                bias: std::ptr::null(),
                addend: self.out,
                addend_stride: self.out_stride,
                ..*self
            }
        }
    }

    /// Requests the lines of a block of the output and the addend.
    #[inline(always)]
    pub(crate) fn prefetch(&self, rows: usize, columns: usize) {
        let request = |start: *const f32, stride: usize| {
            for row in 0..rows {
                for column in (0..columns).step_by(LINE_FLOATS) {
                    prefetch_near(start.wrapping_add(row * stride + column));
                }
            }
        };
        request(self.out, self.out_stride);
        if !self.addend.is_null() && self.addend != self.out {
            request(self.addend, self.addend_stride);
        }
    }

    /// One row of the bias, or zeros. Only `last_lanes` lanes of the last vector count.
    ///
    /// # Safety
    /// The target must be valid for those columns.
    #[inline(always)]
    pub(crate) unsafe fn load_bias<V: Vector, const VECTORS: usize>(
        &self,
        last_lanes: usize,
    ) -> [V; VECTORS] {
        let mut bias = [V::zero(); VECTORS];
        if !self.bias.is_null() {
            for (index, vector) in bias.iter_mut().enumerate() {
                let lanes = if index + 1 == VECTORS { last_lanes } else { V::LANES };
                // SAFETY: the caller vouches for these lanes.
                *vector = unsafe { V::load_first(self.bias.add(index * V::LANES), lanes) };
            }
        }
        bias
    }

    /// Applies the epilogue to the first `rows` rows of `sums`, and stores them. Only `last_lanes` lanes of each
    /// row's last vector count.
    ///
    /// # Safety
    /// The target must be valid for that block.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    pub(crate) unsafe fn finish<V: Vector, const ROWS: usize, const VECTORS: usize>(
        &self,
        mut sums: [[V; VECTORS]; ROWS],
        rows: usize,
        last_lanes: usize,
    ) {
        macro_rules! each {
            (|$sum:ident, $row:pat_param, $column:pat_param, $lanes:pat_param| $body:expr) => {
                for row in 0..ROWS {
                    for vector in 0..VECTORS {
                        let lanes = if vector + 1 == VECTORS { last_lanes } else { V::LANES };
                        let ($sum, $row, $column, $lanes) =
                            (&mut sums[row][vector], row, vector * V::LANES, lanes);
                        $body;
                    }
                }
            };
        }
        let Target { out, out_stride, bias, addend, addend_stride, activation } = *self;
        // SAFETY: every access is to a row below `rows` and to the lanes that count, which the caller vouches for.
        unsafe {
            if !bias.is_null() {
                each!(|sum, _, column, lanes| *sum = *sum + V::load_first(bias.add(column), lanes));
            }
            if !addend.is_null() {
                each!(|sum, row, column, lanes| if row < rows {
                    *sum = *sum + V::load_first(addend.add(row * addend_stride + column), lanes)
                });
            }
            // Cheap activations are applied in registers. The others would multiply the size of every kernel.
            match activation {
                Activation::None => {}
                Activation::Clamp { min, max } => {
                    each!(|sum, _, _, _| *sum = sum.at_least(V::splat(min)));
                    if max != f32::INFINITY {
                        each!(|sum, _, _, _| *sum = sum.at_most(V::splat(max)));
                    }
                }
                Activation::HardSwish => {
                    each!(|sum, _, _, _| *sum = *sum * math::hard_sigmoid(*sum))
                }
                _ => {
                    let mut spilled = sums;
                    activate(activation, spilled.as_flattened_mut());
                    sums = spilled;
                }
            }
            each!(|sum, row, column, lanes| if row < rows {
                sum.store_first(out.add(row * out_stride + column), lanes)
            });
        }
    }
}

#[inline(never)]
fn activate<V: Vector>(activation: Activation, vectors: &mut [V]) {
    vectorized!(V, {
        // Several at a time keep the core busy during the long chain of a polynomial.
        let (fours, rest) = vectors.as_chunks_mut::<4>();
        with_activation!(Pair<Pair<V>>, activation, function => {
            for [a, b, c, d] in fours {
                Pair(Pair(*a, *b), Pair(*c, *d)) = function(Pair(Pair(*a, *b), Pair(*c, *d)));
            }
        });
        with_activation!(V, activation, function => {
            for vector in rest {
                *vector = function(*vector);
            }
        });
    })
}
