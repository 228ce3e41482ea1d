//! Winograd's algorithm for 3 by 3 convolutions.
//!
//! A task transforms a block of tiles. Then, for each panel of output channels, it takes one product per point of the
//! transformed tile, and transforms the results back. Nothing but the weights leaves the second-level cache.

use std::ops::Range;

use super::{ConvolutionSpec, Geometry, transform};
use crate::cpu::{ELEMENT_WORK, even_part};
use crate::epilogue::Target;
use crate::matmul::packed::{Panels, pack_block};
use crate::matmul::prefetch::Upcoming;
use crate::matmul::tile::{Left, Sweep};
use crate::memory::LINE_FLOATS;
use crate::simd::{MAX_LANES, Vector, vectorized};
use crate::storage::Storage;
use crate::view::volume;
use crate::{Cpu, Matrix};

/// The floats that a block's transformed inputs and products should fit in.
const BLOCK_FLOATS: usize = 112 << 10;
/// With fewer tiles in a block, the products wait for their weights.
const MIN_BLOCK_TILES: usize = 28;
/// Reading a weight from memory takes about as long as this many multiply-adds.
const WEIGHT_COST: usize = 14;
/// Transforming one channel of one point takes about as long as this many multiply-adds.
const TRANSFORM_COST: usize = 12;

/// The side of the output tile with which Winograd's algorithm is fastest, or `None` if the direct one is faster.
pub(super) fn best_tile(spec: &ConvolutionSpec) -> Option<usize> {
    let ConvolutionSpec { window, groups, in_channels, out_channels, expected_output, winograd } =
        *spec;
    let applies =
        (window.size, window.stride, window.dilation, groups) == ([3, 3], [1, 1], [1, 1], 1);
    if !winograd || !applies || in_channels.min(out_channels) < MAX_LANES {
        return None;
    }
    let cost = |tile: usize| {
        let tiles = volume(expected_output.map(|extent| extent.div_ceil(tile)));
        // Arithmetic and memory overlap, but not perfectly.
        let products = tiles.max(WEIGHT_COST) as f64 + tiles.min(WEIGHT_COST) as f64 / 4.0;
        let transforms =
            if tile == 1 { 0 } else { volume([tiles, in_channels + out_channels, TRANSFORM_COST]) };
        (tile + 2).pow(2) as f64
            * (products * in_channels as f64 * out_channels as f64 + transforms as f64)
    };
    [1, 2, 4].into_iter().min_by(|&a, &b| cost(a).total_cmp(&cost(b))).filter(|&tile| tile > 1)
}

pub(super) struct Winograd {
    /// For each panel, point and input channel, a line of output channels.
    weights: Storage,
    panels: Panels,
    channels: usize,
    tile: usize,
}

/// How one call is cut into tasks. Tiles are numbered across lines and images.
struct Plan {
    cpu: Cpu,
    geometry: Geometry,
    grid: [usize; 2],
    tiles: usize,
    blocks: usize,
    /// Floats between the transformed inputs of two tiles, and between those of two points.
    tile_stride: usize,
    input_stride: usize,
    /// Floats between the products of two points.
    product_stride: usize,
}

/// An odd number of cache lines, so that rows this far apart fall into different sets.
fn spread(floats: usize) -> usize {
    (floats.div_ceil(LINE_FLOATS) | 1) * LINE_FLOATS
}

impl Winograd {
    pub(super) fn new<V: Vector>(
        cpu: &Cpu,
        spec: &ConvolutionSpec,
        tile: usize,
        weights: &[f32],
    ) -> Winograd {
        let (channels, outputs) = (spec.in_channels, spec.out_channels);
        let bytes = volume([
            outputs.next_multiple_of(V::LANES),
            (tile + 2).pow(2),
            channels,
            size_of::<f32>(),
        ]);
        let panels = Panels::choose::<V>(outputs, 1);
        let packed = Winograd { weights: Storage::new(bytes), panels, channels, tile };
        let filters = Matrix::dense(weights, outputs, channels * 9).transposed();
        cpu.for_work(bytes / size_of::<f32>() * ELEMENT_WORK).for_each(panels.count(), |panel| {
            const CHANNELS: usize = 16;
            let mut staging = [0.0; CHANNELS * 9 * 4 * MAX_LANES];
            for first in (0..channels).step_by(CHANNELS) {
                let size = [CHANNELS.min(channels - first) * 9, panels.columns_of(panel)];
                let taps = pack_block::<V>(
                    filters.block([first * 9, panel * panels.width], size),
                    &mut staging,
                );
                // SAFETY: each task writes a panel of its own, and these channels are below `channels`.
                unsafe {
                    match tile {
                        2 => vectorized!(V, packed.store_filters::<V, 4>(panel, first, taps)),
                        _ => vectorized!(V, packed.store_filters::<V, 6>(panel, first, taps)),
                    }
                }
            }
        });
        packed
    }

    /// Transforms and stores `taps`, which holds nine lines of `panel` for each input channel from `first` on.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn store_filters<V: Vector, const SIDE: usize>(
        &self,
        panel: usize,
        first: usize,
        taps: &[f32],
    ) {
        let line_len = self.panels.line_len::<V>(panel);
        for (channel, taps) in (first..).zip(taps.chunks_exact(9 * line_len)) {
            for lane in (0..line_len).step_by(V::LANES) {
                let mut rows = [[V::zero(); SIDE]; 3];
                for y in 0..3 {
                    let row = &taps[3 * y * line_len + lane..];
                    rows[y] = transform::filter([
                        V::read(row),
                        V::read(&row[line_len..]),
                        V::read(&row[2 * line_len..]),
                    ]);
                }
                for x in 0..SIDE {
                    let column: [V; SIDE] = transform::filter([rows[0][x], rows[1][x], rows[2][x]]);
                    for y in 0..SIDE {
                        // SAFETY: the vector lies inside a line of the panel, which the caller owns.
                        unsafe {
                            column[y].store(
                                self.lines::<V>(panel, y * SIDE + x).add(channel * line_len + lane),
                            )
                        };
                    }
                }
            }
        }
    }

    fn points(&self) -> usize {
        (self.tile + 2).pow(2)
    }

    #[inline(always)]
    fn lines<V: Vector>(&self, panel: usize, point: usize) -> *mut f32 {
        let lines =
            panel * self.points() * self.panels.width + point * self.panels.line_len::<V>(panel);
        self.weights.start::<f32>().wrapping_add(lines * self.channels)
    }

    pub(super) fn bytes(&self) -> usize {
        self.weights.bytes()
    }

    pub(super) fn scratch(&self, cpu: &Cpu, geometry: Geometry) -> usize {
        let plan = self.plan(cpu, geometry);
        plan.cpu.scratch_len(self.points() * (plan.input_stride + plan.product_stride))
    }

    fn plan(&self, cpu: &Cpu, geometry: Geometry) -> Plan {
        let output = geometry.output;
        let grid = [output.height.div_ceil(self.tile), output.width.div_ceil(self.tile)];
        let tiles = output.batch * grid[0] * grid[1];
        let cpu = cpu.for_work(volume([tiles, self.points(), self.channels, output.channels]));
        let most_tiles = (BLOCK_FLOATS / (self.points() * (self.channels + self.panels.width)))
            .max(MIN_BLOCK_TILES);
        let mut blocks = tiles.div_ceil(most_tiles);
        // Threads that share a block each transform all of it, so they get blocks of their own if there are enough.
        let own_blocks = blocks.next_multiple_of(cpu.threads());
        if tiles / own_blocks >= MIN_BLOCK_TILES / 2 && blocks > 1
            || self.panels.count() < cpu.threads()
        {
            blocks = own_blocks.min(tiles);
        }
        let (block_tiles, tile_stride) = (tiles.div_ceil(blocks), spread(self.channels));
        let (input_stride, product_stride) =
            (spread(block_tiles * tile_stride), spread(block_tiles * self.panels.width));
        Plan { cpu, geometry, grid, tiles, blocks, tile_stride, input_stride, product_stride }
    }

    /// # Safety
    /// `target` must be valid for the output of `geometry`, and `input` must hold its input.
    pub(super) unsafe fn run<V: Vector>(
        &self,
        cpu: &Cpu,
        geometry: Geometry,
        input: &[f32],
        target: &Target,
        scratch: &mut [f32],
    ) {
        let plan = self.plan(cpu, geometry);
        // SAFETY: passed on from the caller.
        unsafe {
            match self.tile {
                2 => self.run_plan::<V, 4>(&plan, input, target, scratch),
                _ => self.run_plan::<V, 6>(&plan, input, target, scratch),
            }
        }
    }

    unsafe fn run_plan<V: Vector, const SIDE: usize>(
        &self,
        plan: &Plan,
        input: &[f32],
        target: &Target,
        scratch: &mut [f32],
    ) {
        let (panels, points) = (self.panels, SIDE * SIDE);
        let per_thread = points * (plan.input_stride + plan.product_stride);
        plan.cpu.run_with_scratch(
            plan.blocks * panels.count(),
            scratch,
            per_thread,
            |tasks, scratch| {
                let (inputs, products) = scratch.split_at_mut(points * plan.input_stride);
                let (inputs, products) = (inputs.as_mut_ptr(), products.as_mut_ptr());
                let mut transformed = None;
                for task in tasks {
                    let (block, panel) = (task / panels.count(), task % panels.count());
                    let (tiles, columns) =
                        (even_part(plan.tiles, plan.blocks, block), panels.columns_of(panel));
                    if transformed.replace(block) != Some(block) {
                        // SAFETY: the plan's strides leave room for every tile of a block.
                        vectorized!(V, unsafe {
                            plan.transform_inputs::<V, SIDE>(input, tiles.clone(), inputs)
                        });
                    }
                    for point in 0..points {
                        let next = if point + 1 < points {
                            (panel, point + 1)
                        } else {
                            ((panel + 1) % panels.count(), 0)
                        };
                        let sweep = Sweep {
                            left: Left::rows(
                                inputs.wrapping_add(point * plan.input_stride),
                                plan.tile_stride,
                            ),
                            run_offsets: &[0],
                            run_len: self.channels,
                            right: self.lines::<V>(panel, point),
                            rows: tiles.len(),
                            columns: panels.line_len::<V>(panel),
                            target: Target::plain(
                                products.wrapping_add(point * plan.product_stride),
                                panels.width,
                            ),
                            upcoming: &[Upcoming::bytes(
                                self.lines::<V>(next.0, next.1).cast(),
                                self.channels * panels.line_len::<V>(next.0) * size_of::<f32>(),
                            )],
                        };
                        // SAFETY: the inputs were just transformed, and the products lie in this thread's scratch.
                        unsafe { sweep.run::<V>() };
                    }
                    let target = target.at(0, panel * panels.width);
                    // SAFETY: the caller vouches for the target, and this task owns these tiles' channels of the panel.
                    vectorized!(V, unsafe {
                        plan.transform_outputs::<V, SIDE>(
                            products,
                            panels.width,
                            tiles,
                            columns,
                            &target,
                        )
                    });
                }
            },
        );
    }
}

impl Plan {
    /// The image of `tile`, and the line and column of its first output.
    #[inline(always)]
    fn locate(&self, tile: usize, side: usize) -> (usize, usize, usize) {
        let [down, across] = self.grid;
        (tile / (down * across), tile / across % down * side, tile % across * side)
    }

    #[inline(always)]
    unsafe fn transform_inputs<V: Vector, const SIDE: usize>(
        &self,
        input: &[f32],
        tiles: Range<usize>,
        to: *mut f32,
    ) {
        let Geometry { window, input: shape, .. } = self.geometry;
        for (index, tile) in tiles.enumerate() {
            let (image, y, x) = self.locate(tile, SIDE - 2);
            let corner = [window.origin(0, y), window.origin(1, x)];
            let fits = |start: isize, extent: usize| start >= 0 && start as usize + SIDE <= extent;
            let (image, to) =
                (shape.image(input, image), to.wrapping_add(index * self.tile_stride));
            // SAFETY: the caller vouches for the room, and the checks are left out only for a tile inside the image.
            unsafe {
                if fits(corner[0], shape.height) && fits(corner[1], shape.width) {
                    self.transform_input::<V, SIDE, false>(image, corner, to);
                } else {
                    self.transform_input::<V, SIDE, true>(image, corner, to);
                }
            }
        }
    }

    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn transform_input<V: Vector, const SIDE: usize, const AT_EDGE: bool>(
        &self,
        image: &[f32],
        corner: [isize; 2],
        to: *mut f32,
    ) {
        let shape = self.geometry.input;
        for channel in (0..shape.channels).step_by(V::LANES) {
            let lanes = V::LANES.min(shape.channels - channel);
            let mut rows = [[V::zero(); SIDE]; SIDE];
            for row in 0..SIDE {
                let mut pixels = [V::zero(); SIDE];
                for column in 0..SIDE {
                    let (y, x) = (
                        (corner[0] + row as isize) as usize,
                        (corner[1] + column as isize) as usize,
                    );
                    if !AT_EDGE || y < shape.height && x < shape.width {
                        // SAFETY: the pixel is inside the image; negative coordinates wrap to beyond its size.
                        pixels[column] = unsafe {
                            V::load_first(
                                image
                                    .as_ptr()
                                    .add((y * shape.width + x) * shape.channels + channel),
                                lanes,
                            )
                        };
                    }
                }
                rows[row] = transform::input(pixels);
            }
            for column in 0..SIDE {
                let points = transform::input(column_of(&rows, column));
                for row in 0..SIDE {
                    // SAFETY: the caller vouches for the room, and a tile's stride is a whole number of vectors.
                    unsafe {
                        points[row]
                            .store(to.add((row * SIDE + column) * self.input_stride + channel))
                    };
                }
            }
        }
    }

    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn transform_outputs<V: Vector, const SIDE: usize>(
        &self,
        products: *const f32,
        tile_stride: usize,
        tiles: Range<usize>,
        channels: usize,
        target: &Target,
    ) {
        let shape = self.geometry.output;
        for (index, tile) in tiles.enumerate() {
            let (image, y, x) = self.locate(tile, SIDE - 2);
            let size = [(SIDE - 2).min(shape.height - y), (SIDE - 2).min(shape.width - x)];
            for channel in (0..channels).step_by(V::LANES) {
                let mut columns = [[V::zero(); 4]; SIDE];
                for column in 0..SIDE {
                    let mut points = [V::zero(); SIDE];
                    for row in 0..SIDE {
                        let offset = (row * SIDE + column) * self.product_stride
                            + index * tile_stride
                            + channel;
                        // SAFETY: the products have a padded line for each point and tile.
                        points[row] = unsafe { V::load(products.add(offset)) };
                    }
                    columns[column] = transform::output(points);
                }
                for row in 0..size[0] {
                    let [a, b, c, d] = transform::output(column_of(&columns, row));
                    let target =
                        target.at((image * shape.height + y + row) * shape.width + x, channel);
                    // SAFETY: the tile was cut to the image, and the caller vouches for the target.
                    unsafe {
                        target.finish(
                            [[a], [b], [c], [d]],
                            size[1],
                            V::LANES.min(channels - channel),
                        )
                    };
                }
            }
        }
    }
}

#[inline(always)]
fn column_of<V: Vector, const ROWS: usize, const COLUMNS: usize>(
    matrix: &[[V; COLUMNS]; ROWS],
    column: usize,
) -> [V; ROWS] {
    let mut values = [V::zero(); ROWS];
    for (value, row) in values.iter_mut().zip(matrix) {
        *value = row[column];
    }
    values
}
