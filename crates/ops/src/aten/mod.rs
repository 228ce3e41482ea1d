//! Lowerings, a file for each family of operators.

mod activation;
mod attention;
mod convolution;
mod differences;
mod distances;
mod dropout;
mod embedding;
mod factories;
mod foreach;
mod indexing;
mod joining;
mod linalg;
mod losses;
mod matmul;
mod normalization;
mod padding;
mod pointwise;
mod pooling;
mod quantized;
mod random;
mod recurrent;
mod reductions;
mod resampling;
mod scalars;
mod scans;
mod softmax;
mod sorting;
mod special;
mod spectral;
mod views;
mod vision;

use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    activation::register(table);
    attention::register(table);
    convolution::register(table);
    differences::register(table);
    distances::register(table);
    dropout::register(table);
    embedding::register(table);
    factories::register(table);
    foreach::register(table);
    indexing::register(table);
    joining::register(table);
    linalg::register(table);
    losses::register(table);
    matmul::register(table);
    normalization::register(table);
    padding::register(table);
    pointwise::register(table);
    pooling::register(table);
    quantized::register(table);
    random::register(table);
    recurrent::register(table);
    reductions::register(table);
    resampling::register(table);
    scalars::register(table);
    scans::register(table);
    softmax::register(table);
    sorting::register(table);
    special::register(table);
    spectral::register(table);
    views::register(table);
    vision::register(table);
}
