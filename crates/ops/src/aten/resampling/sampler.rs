//! Reads images at points that lie between their pixels.

use rushlight_ir::{DType, Function, Indexing, Reduction, Size, Var};

use super::filters::{CUBIC_SLOPE, cubic_inner, cubic_outer};

const PIXELS: Indexing = Indexing { axis: 0, wraps: false };

#[derive(Clone, Copy, PartialEq)]
pub enum Interpolation {
    Linear,
    Nearest,
    Cubic,
}

/// What lies outside an image.
#[derive(Clone, Copy, PartialEq)]
pub enum Edges {
    Zeros,
    Repeated,
    /// Mirrored about the middles of the outer pixels if `at_centres`, and else about their far sides.
    Reflected {
        at_centres: bool,
    },
}

/// One of the neighbours that each point has along one axis.
#[derive(Clone, Copy)]
struct Neighbour<'b> {
    index: Var<'b>,
    weight: Var<'b>,
    /// The weight's derivative by the point's coordinate.
    slope: Var<'b>,
}

pub struct Sampler<'b> {
    /// `[batch, spatial…, channels]`. Where the edges are zeros, each axis ends in one more pixel,
    /// which stands for all that is outside.
    table: Var<'b>,
    sizes: Vec<Size>,
    batch: Var<'b>,
    /// Every way to take a neighbour on each axis.
    corners: Vec<Vec<Neighbour<'b>>>,
}

impl Edges {
    /// The coordinates inside an axis that stand for these, and their derivatives by these.
    fn fold<'b>(self, coordinates: Var<'b>, size: &Size) -> [Var<'b>; 2] {
        let one = coordinates.scalar(1);
        let [inside, slopes] = match self {
            Edges::Zeros => return [coordinates, one],
            Edges::Repeated => [coordinates, one],
            Edges::Reflected { at_centres } => {
                let (start, span) = if at_centres { (0.0, size - 1) } else { (-0.5, size.clone()) };
                let period = one.scalar((span * 2).maximum(1));
                let (shifted, half) = (coordinates - start, period / 2);
                let phase = shifted.abs().binary(Function::Fmod, period);
                let (is_back, sign) = (phase.ge(half), one.replace(shifted.lt(0), -1));
                [phase.replace(is_back, period - phase) + start, sign.replace(is_back, -sign)]
            }
        };
        // Selecting, unlike clamping, sends NaN to the first pixel and has no gradient on the edge.
        let (is_after_first, is_before_last) = (inside.gt(0), inside.lt(size - 1));
        [
            inside.where_(is_before_last, size - 1).where_(is_after_first, 0),
            slopes.where_(is_after_first & is_before_last, 0),
        ]
    }
}

fn neighbours<'b>(
    coordinates: Var<'b>,
    size: &Size,
    interpolation: Interpolation,
    edges: Edges,
) -> Vec<Neighbour<'b>> {
    let neighbour = |position: Var<'b>, weight: Var<'b>, slope: Var<'b>| {
        let [position, weight, slope] = [position, weight, slope].map(Var::widened);
        let index = match edges {
            Edges::Zeros => position.where_(position.ge(0) & position.lt(size), size),
            _ => position.minimum(size - 1),
        };
        Neighbour { index: index.cast(DType::I64), weight, slope }
    };
    if interpolation == Interpolation::Cubic {
        let below = coordinates.floor();
        let tap = |offset: i64| {
            let (fraction, side) = (coordinates - below, if offset <= 0 { 1 } else { -1 });
            let distance = (fraction - offset) * side;
            let (weight, slope) = match offset {
                0 | 1 => (
                    cubic_inner(distance, CUBIC_SLOPE),
                    (distance * (3.0 * CUBIC_SLOPE + 6.0) - (2.0 * CUBIC_SLOPE + 6.0)) * distance,
                ),
                _ => (
                    cubic_outer(distance, CUBIC_SLOPE),
                    (distance - 2) * (distance * 3 - 4) * CUBIC_SLOPE,
                ),
            };
            neighbour(edges.fold(below + offset, size)[0], weight, slope * side)
        };
        return (-1..=2).map(tap).collect();
    }
    let [inside, slopes] = edges.fold(coordinates, size);
    if interpolation == Interpolation::Nearest {
        return vec![neighbour(inside.unary(Function::Round), inside.scalar(1), inside.scalar(0))];
    }
    let below = inside.floor();
    let fraction = inside - below;
    vec![neighbour(below, -fraction + 1, -slopes), neighbour(below.widened() + 1, fraction, slopes)]
}

impl<'b> Sampler<'b> {
    /// The images are `[batch, spatial…, channels]`. Each spatial axis has `[batch, points…]`
    /// coordinates, with the pixels at whole numbers.
    pub fn new(
        images: Var<'b>,
        coordinates: &[Var<'b>],
        interpolation: Interpolation,
        edges: Edges,
    ) -> Sampler<'b> {
        let sizes = Vec::from_iter((1..=coordinates.len()).map(|axis| images.size(axis)));
        let (mut table, mut corners) = (images, vec![Vec::new()]);
        for (axis, (&coordinates, size)) in coordinates.iter().zip(&sizes).enumerate() {
            table = table.pad(1 + axis, 0, usize::from(edges == Edges::Zeros), 0);
            let own = neighbours(coordinates, size, interpolation, edges);
            let extended = |corner: &Vec<_>| {
                Vec::from_iter(own.iter().map(|&neighbour| [corner, &[neighbour][..]].concat()))
            };
            corners = corners.iter().flat_map(extended).collect();
        }
        let batch = images.builder.positions(images.size(0), 0, coordinates[0].rank());
        Sampler { table, sizes, batch, corners }
    }

    fn indices(&self, corner: &[Neighbour<'b>]) -> Vec<Var<'b>> {
        [self.batch].into_iter().chain(corner.iter().map(|neighbour| neighbour.index)).collect()
    }

    /// A corner's weight, or its derivative by the coordinate of one axis, with an axis for channels.
    fn weight(&self, corner: &[Neighbour<'b>], derived: Option<usize>) -> Var<'b> {
        let factor = |(axis, neighbour): (usize, &Neighbour<'b>)| {
            if derived == Some(axis) { neighbour.slope } else { neighbour.weight }
        };
        let product =
            corner.iter().enumerate().map(factor).fold(self.table.scalar(1), |a, b| a * b);
        product.unsqueeze(product.rank())
    }

    fn blend(&self, derived: Option<usize>) -> Var<'b> {
        let term = |corner: &Vec<Neighbour<'b>>| {
            self.table.index(PIXELS, &self.indices(corner)) * self.weight(corner, derived)
        };
        self.corners[1..].iter().fold(term(&self.corners[0]), |sum, corner| sum + term(corner))
    }

    /// The values at the points, as `[batch, points…, channels]`.
    pub fn values(&self) -> Var<'b> {
        self.blend(None)
    }

    /// The gradient of the images, from that of the values.
    pub fn image_gradient(&self, gradient: Var<'b>) -> Var<'b> {
        let sums = self.corners.iter().fold(self.table.filled(0), |sums, corner| {
            let shares = gradient * self.weight(corner, None);
            sums.scatter(PIXELS, &self.indices(corner), shares, Some(Reduction::Sum))
        });
        (1..).zip(&self.sizes).fold(sums, |sums, (axis, size)| sums.slice(axis, 0, size, 1))
    }

    /// The gradient of one axis's coordinates, from that of the values.
    pub fn coordinate_gradient(&self, gradient: Var<'b>, axis: usize) -> Var<'b> {
        (self.blend(Some(axis)) * gradient).sum(&[gradient.last_axis()])
    }
}
