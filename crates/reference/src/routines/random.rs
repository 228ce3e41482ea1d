//! Random draws. Each call starts a generator from the next key of the session's sequence.

use rand::distr::{Distribution, Uniform};
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_distr::{Binomial, Gamma, Poisson, StandardNormal};
use rand_xoshiro::Xoshiro256PlusPlus as Generator;
use rushlight_backend::{Arguments, Kernel, KernelError, KernelSignature, Registry};
use rushlight_ir::DType;

type Outcome<T = ()> = Result<T, KernelError>;

/// Fills the one result.
struct Draw(fn(&Arguments<'_>, &mut Generator) -> Outcome);

impl Kernel for Draw {
    fn run(&self, arguments: &Arguments<'_>) -> Outcome {
        // Keys are as far apart as the words that seeding takes, so they are scrambled first.
        let seed = Generator::seed_from_u64(arguments.random_key()).next_u64();
        self.0(arguments, &mut Generator::seed_from_u64(seed))
    }
}

pub fn register(registry: &mut Registry) {
    for (name, arguments, draw) in [
        ("reference::random_uniform", "int bits", Draw(uniform)),
        ("reference::random_normal", "", Draw(normal)),
        ("reference::random_gamma", "Tensor shapes", Draw(gamma)),
        ("reference::random_poisson", "Tensor rates", Draw(poisson)),
        ("reference::random_binomial", "Tensor counts, Tensor chances", Draw(binomial)),
        ("reference::random_integers", "int least, int most", Draw(integers)),
        ("reference::random_permutation", "", Draw(permutation)),
        ("reference::random_categories", "Tensor running_sums", Draw(categories)),
    ] {
        let signature = KernelSignature { name, arguments, results: 1, scratch_buffers: 0 };
        registry.define_routine(signature, draw);
    }
}

/// Fills a float32 or float64 result from the positions of its elements.
fn fill(arguments: &Arguments<'_>, mut draw: impl FnMut(usize) -> Outcome<f64>) -> Outcome {
    let result = arguments.output(0);
    if result.shape.dtype == DType::F32 {
        for (position, element) in result.dense::<f32>().iter_mut().enumerate() {
            *element = draw(position)? as f32;
        }
    } else {
        for (position, element) in result.dense::<f64>().iter_mut().enumerate() {
            *element = draw(position)?;
        }
    }
    Ok(())
}

/// A multiple of `2^-bits` in `[0, 1)`.
fn fraction(generator: &mut Generator, bits: i64) -> f64 {
    (generator.next_u64() >> (64 - bits)) as f64 / (1u64 << bits) as f64
}

fn integer(arguments: &Arguments<'_>, index: usize) -> Outcome<i64> {
    arguments.scalar(index).as_int().ok_or_else(|| "an integer is expected".into())
}

fn uniform(arguments: &Arguments<'_>, generator: &mut Generator) -> Outcome {
    let bits = integer(arguments, 0)?.clamp(1, 53);
    fill(arguments, |_| Ok(fraction(generator, bits)))
}

fn normal(arguments: &Arguments<'_>, generator: &mut Generator) -> Outcome {
    fill(arguments, |_| Ok(StandardNormal.sample(generator)))
}

fn gamma(arguments: &Arguments<'_>, generator: &mut Generator) -> Outcome {
    let shapes = arguments.input(0).dense::<f64>();
    fill(arguments, |position| {
        Ok(match shapes[position] {
            limit @ (0.0 | f64::INFINITY) => limit,
            shape => Gamma::new(shape, 1.0).map_or(f64::NAN, |gamma| gamma.sample(generator)),
        })
    })
}

fn poisson(arguments: &Arguments<'_>, generator: &mut Generator) -> Outcome {
    let rates = arguments.input(0).dense::<f64>();
    fill(arguments, |position| match rates[position] {
        0.0 => Ok(0.0),
        rate => match Poisson::new(rate) {
            Ok(poisson) => Ok(poisson.sample(generator)),
            Err(_) => Err(format!("a Poisson distribution cannot have the rate {rate}").into()),
        },
    })
}

fn binomial(arguments: &Arguments<'_>, generator: &mut Generator) -> Outcome {
    let [counts, chances] = [0, 1].map(|index| arguments.input(index).dense::<f64>());
    fill(arguments, |position| {
        let (count, chance) = (counts[position], chances[position].clamp(0.0, 1.0));
        Ok(match Binomial::new(count as u64, chance) {
            Ok(binomial) if count < i64::MAX as f64 => binomial.sample(generator) as f64,
            // The spread of so many trials is nothing beside their mean.
            _ => count * chance,
        })
    })
}

fn integers(arguments: &Arguments<'_>, generator: &mut Generator) -> Outcome {
    let (least, most) = (integer(arguments, 0)?, integer(arguments, 1)?);
    let range = Uniform::new_inclusive(least, most)
        .map_err(|_| format!("there is no integer from {least} to {most}"))?;
    arguments.output(0).dense::<i64>().fill_with(|| range.sample(generator));
    Ok(())
}

fn permutation(arguments: &Arguments<'_>, generator: &mut Generator) -> Outcome {
    let order = arguments.output(0).dense::<i64>();
    order.iter_mut().zip(0..).for_each(|(element, position)| *element = position);
    order.shuffle(generator);
    Ok(())
}

/// Draws positions along the last axis, from the running sums of their weights.
fn categories(arguments: &Arguments<'_>, generator: &mut Generator) -> Outcome {
    let (sums, result) = (arguments.input(0), arguments.output(0));
    let [width, count] =
        [sums.shape, result.shape].map(|shape| shape.sizes.last().map_or(1, |&size| size.max(1)));
    for (sums, drawn) in
        sums.dense::<f64>().chunks(width).zip(result.dense::<i64>().chunks_mut(count))
    {
        drawn.fill_with(|| {
            let point = (1.0 - fraction(generator, 53)) * sums[width - 1];
            sums.partition_point(|&sum| sum < point || sum == 0.0).min(width - 1) as i64
        });
    }
    Ok(())
}
