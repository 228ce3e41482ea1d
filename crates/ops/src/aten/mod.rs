//! Lowerings, a file for each family of operators.

mod activation;
mod attention;
mod convolution;
mod factories;
mod indexing;
mod joining;
mod matmul;
mod normalization;
mod pointwise;
mod pooling;
mod recurrent;
mod reductions;
mod scalars;
mod views;

use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    activation::register(table);
    attention::register(table);
    convolution::register(table);
    factories::register(table);
    indexing::register(table);
    joining::register(table);
    matmul::register(table);
    normalization::register(table);
    pointwise::register(table);
    pooling::register(table);
    recurrent::register(table);
    reductions::register(table);
    scalars::register(table);
    views::register(table);
}
