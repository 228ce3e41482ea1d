//! Where the elements of a view lie in its source.

/// The offset of each element, in row-major order.
pub fn offsets(shape: &[i64], strides: &[i64], first: i64) -> Vec<usize> {
    let mut offsets = vec![first];
    for (&size, &stride) in shape.iter().zip(strides) {
        let line = |&start: &i64| (0..size).map(move |at| start + at * stride);
        offsets = offsets.iter().flat_map(line).collect();
    }
    offsets.into_iter().map(|offset| offset as usize).collect()
}

/// The offsets of a row-major tensor that is broadcast to a shape.
pub fn broadcast(from: &[i64], to: &[i64]) -> Vec<usize> {
    let (mut strides, mut step) = (vec![0; to.len()], 1);
    for (stride, &size) in strides.iter_mut().rev().zip(from.iter().rev()) {
        *stride = if size == 1 { 0 } else { step };
        step *= size;
    }
    offsets(to, &strides, 0)
}
