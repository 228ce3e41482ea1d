//! How a product is cut into tasks.

use std::ops::Range;

use super::packed::Panels;
use crate::Cpu;
use crate::cpu::{ELEMENT_WORK, even_part};
use crate::view::volume;

/// The most rows in a task, so that they stay in the second-level cache while panels pass by.
pub(crate) const MAX_ROWS: usize = 256;
/// Fewer rows than this do not cover the time that a panel takes to arrive.
const MIN_ROWS: usize = 24;
/// The most columns in a task, so that its partial sums stay in the second-level cache.
const MAX_COLUMNS: usize = 256;

/// The cost of a product in multiply-adds, counting the movement of its operands.
#[inline]
pub(crate) fn work(rows: usize, columns: usize, depth: usize) -> usize {
    volume([rows.saturating_add(ELEMENT_WORK / 2), columns, depth.saturating_add(ELEMENT_WORK)])
}

/// A grid of tasks over one product. Neighbouring tasks share their rows.
#[derive(Clone, Copy)]
pub(crate) struct Partition {
    pub row_blocks: usize,
    pub column_groups: usize,
    panels: usize,
}

impl Partition {
    /// Cuts each of `products` products, none of them empty, into blocks of at most `max_rows` rows.
    pub(crate) fn new(
        cpu: &Cpu,
        products: usize,
        rows: usize,
        max_rows: usize,
        panels: Panels,
    ) -> Partition {
        let count = panels.count();
        let wanted = cpu.preferred_tasks().div_ceil(products);
        let threads =
            if products.is_multiple_of(cpu.threads()) || wanted == 1 { 1 } else { cpu.threads() };
        let most_blocks = (rows / MIN_ROWS).max(1);
        let mut row_blocks = rows.div_ceil(max_rows);
        // Threads share the smaller operand, and split the larger, unless the panels would not divide evenly.
        let uneven = count.next_multiple_of(threads) * panels.width * 8 > panels.columns * 9;
        if row_blocks > 1 || rows > panels.columns || uneven {
            let enough = wanted.div_ceil(count).min(most_blocks / 2);
            row_blocks =
                row_blocks.max(enough).next_multiple_of(threads).min(most_blocks).max(row_blocks);
        }
        let mut column_groups =
            wanted.div_ceil(row_blocks).max(panels.columns.div_ceil(MAX_COLUMNS));
        if !row_blocks.is_multiple_of(threads) {
            column_groups = column_groups.next_multiple_of(threads);
        }
        Partition { row_blocks, column_groups: column_groups.min(count), panels: count }
    }

    pub(crate) fn tasks(&self) -> usize {
        self.row_blocks * self.column_groups
    }

    /// The row block and the panels of `task`.
    pub(crate) fn task(&self, task: usize) -> (usize, Range<usize>) {
        (
            task / self.column_groups,
            even_part(self.panels, self.column_groups, task % self.column_groups),
        )
    }
}
