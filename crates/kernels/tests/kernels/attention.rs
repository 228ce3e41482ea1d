use rushlight_kernels::*;

use crate::support::*;

fn offset(index: &[usize], strides: &[usize]) -> usize {
    index.iter().zip(strides).map(|(index, stride)| index * stride).sum()
}

/// Random heads, stored head by head or position by position.
fn random_heads(random: &mut Random, sizes: [usize; 4]) -> (Vec<f32>, [usize; 3]) {
    let [_, heads, positions, features] = sizes;
    let image = heads * positions * features;
    let strides = random
        .pick(&[[image, positions * features, features], [image, features, heads * features]]);
    (random.values(sizes.iter().product()), strides)
}

/// Terms to add, with broadcast axes, hidden rows, and hidden or untouched stretches that cover whole tiles.
fn random_terms(random: &mut Random, sizes: [usize; 4], keeps: bool) -> (Vec<f32>, [usize; 4]) {
    let stored = [0, 1, 2, 3]
        .map(|axis| if random.below(if axis < 2 { 2 } else { 5 }) == 0 { 1 } else { sizes[axis] });
    let mut strides = [0, 1, 2, 3]
        .map(|axis| if stored[axis] == 1 { 0 } else { stored[axis + 1..].iter().product() });
    let pattern = random.below(4);
    let hidden = if keeps {
        f32::NEG_INFINITY
    } else {
        random.pick(&[f32::NEG_INFINITY, f32::NEG_INFINITY, -30.0])
    };
    let mut term = |[_, _, query, key]: [usize; 4]| match pattern {
        0 if key > query => hidden,
        1 if key < 100 || query == 2 => hidden,
        2 if random.coin() => hidden,
        3 if !keeps => random.values(1)[0] * 4.0,
        _ => 0.0,
    };
    let terms = indices(stored).map(&mut term).collect();
    if stored[2] == stored[3] && random.coin() {
        strides.swap(2, 3);
    }
    (terms, strides)
}

fn check(random: &mut Random, shape: AttentionShape) {
    let AttentionShape { batch, heads, key_heads, queries, keys, features, value_features } = shape;
    let (q, q_strides) = random_heads(random, [batch, heads, queries, features]);
    let (k, k_strides) = random_heads(random, [batch, key_heads, keys, features]);
    let (v, v_strides) = random_heads(random, [batch, key_heads, keys, value_features]);
    let (kind, causal, scale) = (random.below(3), random.below(3) == 0, random.pick(&[0.125, 2.0]));
    let (terms, strides) = random_terms(random, [batch, heads, queries, keys], kind == 1);
    let keep: Vec<u8> = terms.iter().map(|&term| u8::from(term == 0.0)).collect();
    let mask =
        [Mask::None, Mask::Keep { data: &keep, strides }, Mask::Add { data: &terms, strides }]
            [kind];

    let mut expected = Vec::new();
    for [image, query, head] in indices([batch, queries, heads]) {
        let key_head = head / (heads / key_heads);
        let weight = |key: usize| {
            let product = dot(
                features,
                (&q, offset(&[image, head, query], &q_strides), 1),
                (&k, offset(&[image, key_head, key], &k_strides), 1),
            );
            let term =
                if kind == 0 { 0.0 } else { terms[offset(&[image, head, query, key], &strides)] };
            if causal && key > query {
                0.0
            } else {
                (product * f64::from(scale) + f64::from(term)).exp()
            }
        };
        let weights: Vec<f64> = (0..keys).map(weight).collect();
        let total: f64 = weights.iter().sum();
        let shares: Vec<f32> = weights
            .iter()
            .map(|weight| if total == 0.0 { 0.0 } else { (weight / total) as f32 })
            .collect();
        let first = offset(&[image, key_head], &v_strides);
        expected.extend(
            (0..value_features)
                .map(|feature| dot(keys, (&shares, 0, 1), (&v, first + feature, v_strides[2]))),
        );
    }
    for cpu in &cpus() {
        let (mut out, mut scratch) = (garbage(expected.len()), garbage(attend_scratch(cpu, shape)));
        let [q, k, v] = [(&q, q_strides), (&k, k_strides), (&v, v_strides)]
            .map(|(data, strides)| Heads { data, strides });
        attend(cpu, shape, q, k, v, mask, causal, scale, &mut out, &mut scratch);
        assert_close(&out, &expected, 2e-5, (cpu, shape, kind, causal, strides));
    }
}

#[test]
fn any_shape_and_mask() {
    let random = &mut Random(20);
    for _ in 0..300 {
        let key_heads = random.pick(&[1, 1, 2]);
        let shape = AttentionShape {
            batch: random.pick(&[0, 1, 1, 1, 1, 1, 2]),
            heads: key_heads * random.pick(&[1, 1, 3]),
            key_heads,
            queries: random.pick(&[0, 1, 1, 3, 4, 17, 40, 64, 150, 290]),
            keys: random.pick(&[0, 1, 2, 17, 64, 150, 230]),
            features: random.pick(&[0, 1, 3, 8, 33]),
            value_features: random.pick(&[0, 1, 3, 4, 16, 70]),
        };
        check(random, shape);
    }
}

#[test]
fn the_lowest_finite_term_hides_nothing_and_nan_is_passed_on() {
    for cpu in &cpus() {
        for queries in [2, 5] {
            let shape = AttentionShape {
                batch: 1,
                heads: 1,
                key_heads: 1,
                queries,
                keys: 2,
                features: 1,
                value_features: 1,
            };
            let heads = |data| Heads { data, strides: [0, 0, 1] };
            let (q, k, v) =
                (heads(&[f32::NAN, 1.0, 1.0, 1.0, 1.0]), heads(&[1.0, 2.0]), heads(&[1.0, 3.0]));
            let (mut out, mut scratch) = (vec![0.0; queries], garbage(attend_scratch(cpu, shape)));
            attend(
                cpu,
                shape,
                q,
                k,
                v,
                Mask::Add { data: &[f32::MIN], strides: [0; 4] },
                false,
                1.0,
                &mut out,
                &mut scratch,
            );
            assert_close(&out, &[f64::NAN, 2.0, 2.0, 2.0, 2.0][..queries], 1e-6, cpu);
        }
    }
}
