//! Holds first and second derivatives against central differences, in float64 on seeded points.

mod control;
mod elementwise;
mod flex;
mod layers;
mod movement;
mod routines;
mod rules;
mod support;
