//! Runs the `rushlight` binary on the files that `scripts/command_fixtures.py` wrote.

mod bench;
mod check;
mod devices;
mod grad;
mod help;
mod inputs;
mod inspect;
mod manual;
mod ops;
mod outputs;
mod run;
mod support;
