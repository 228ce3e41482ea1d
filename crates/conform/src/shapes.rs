//! Shapes that an argument of a given name is likely to have.

use fastrand::Rng;

/// The sizes that one call's arguments are built from.
pub struct Shapes {
    /// Of the main argument.
    pub lead: Vec<usize>,
    /// Columns of a product, or channels of a convolution's result.
    width: usize,
    pub groups: usize,
    /// How many of the last axes are normalised.
    tail: usize,
}

impl Shapes {
    pub fn draw(rng: &mut Rng) -> Shapes {
        let rank = [0, 1, 2, 2, 2, 3, 3, 4, 4, 4, 5][rng.usize(..11)];
        let mut lead = Vec::from_iter((0..rank).map(|axis| match axis < 2 && rank > 3 {
            true => rng.usize(1..=4),
            false => rng.usize(2..=7),
        }));
        if rank > 0 {
            // A long axis has a kernel's vector loop run as well as its remainder.
            match rng.usize(..16) {
                0 => lead[0] = 0,
                1 | 2 => lead[rng.usize(..rank)] = 1,
                3..=5 => lead[rank - 1] = rng.usize(17..40),
                6 | 7 if rank > 1 => lead[rank - 2] = lead[rank - 1],
                _ => {}
            }
        }
        let groups =
            if rng.bool() && lead.get(1).is_some_and(|size| size % 2 == 0) { 2 } else { 1 };
        Shapes { lead, width: groups * rng.usize(1..=5), groups, tail: rng.usize(1..=2).min(rank) }
    }

    /// The axes after batch and channel.
    pub fn spatial_rank(&self) -> usize {
        self.lead.len().saturating_sub(2).max(1)
    }

    pub fn normalized(&self) -> Vec<usize> {
        self.lead[self.lead.len() - self.tail..].to_vec()
    }

    /// For an argument other than the main one.
    pub fn of(&self, name: &str, rng: &mut Rng) -> Vec<usize> {
        let (lead, width) = (&self.lead, self.width);
        let (last, front) = lead.split_last().map_or((1, &[][..]), |(last, front)| (*last, front));
        let channels = lead.get(1).copied().unwrap_or(1);
        let taps = Vec::from_iter((0..self.spatial_rank()).map(|_| rng.usize(1..=3)));
        let factor = [&front[..front.len().saturating_sub(1)], &[last, width]].concat();
        let suffix = lead[rng.usize(..=lead.len())..].to_vec();
        let thinned = Vec::from_iter(lead.iter().map(|&size| if rng.bool() { size } else { 1 }));
        let mut choices = match name {
            "mat2" | "batch2" => vec![factor],
            "vec" => vec![vec![last]],
            "running_mean" | "running_var" | "save_mean" | "save_invstd" => vec![vec![channels]],
            "weight" => vec![
                [&[width, channels / self.groups], &taps[..]].concat(),
                [&[width, channels / self.groups], &taps[..]].concat(),
                [&[channels, width / self.groups], &taps[..]].concat(),
                vec![width, last],
                vec![channels],
                self.normalized(),
                lead.clone(),
            ],
            "bias" => vec![vec![width], vec![channels], self.normalized()],
            "index" | "indices" => vec![lead.clone(), thinned, vec![3], front.to_vec()],
            "key" | "value" | "grad_output" | "grad" | "output" => vec![lead.clone()],
            "target" => vec![lead.clone(), front.to_vec()],
            "self" => vec![lead.clone(), vec![width], [front, &[width]].concat(), vec![1]],
            _ => vec![lead.clone(), lead.clone(), lead.clone(), suffix, thinned, factor],
        };
        choices.swap_remove(rng.usize(..choices.len()))
    }
}
