//! The commands and their flags.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, Parser, Subcommand, ValueEnum};
use clap_complete::Shell;
use rushlight::{Limit, Model, Options, Session};

use crate::commands::conform::Conform;
use crate::commands::gen_backend::GenBackend;
use crate::{progress, tensor_files};

/// The end of a command's help.
macro_rules! examples {
    ($($line:literal),+ $(,)?) => {
        concat!("Examples:", $("\n  rushlight ", $line),+)
    };
}

/// Runs a PyTorch model as torch.export.save wrote it.
#[derive(Parser)]
#[command(name = "rushlight", version)]
#[command(after_help = examples!("check model.pt2", "run model.pt2", "help run"))]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Print one JSON object instead of text
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a model once
    #[command(after_help = examples!(
        "run model.pt2",
        "run model.pt2 --inputs in.safetensors --output out.npz",
        "run model.pt2 --input pixels=image.npy --input steps=3",
    ))]
    Run(Run),
    /// Compute gradients for inputs and parameters
    #[command(after_help = examples!(
        "grad model.pt2 --wrt=x",
        "grad model.pt2 --wrt=layer.weight --cotangents in.npz --output out.npz",
    ))]
    Grad(Grad),
    /// Time a model
    #[command(after_help = examples!(
        "bench model.pt2 --threads 1 --runs 100",
        "bench model.pt2 --profile",
    ))]
    Bench(Bench),
    /// List every operator of a model that cannot run
    #[command(after_help = examples!(
        "check model.pt2",
        "check model.pt2 --json",
    ))]
    Check(Check),
    /// Show a model's inputs, outputs and weights, or its graph
    #[command(after_help = examples!(
        "inspect model.pt2",
        "inspect model.pt2 --stage planned",
        "inspect model.pt2 --html model.html",
    ))]
    Inspect(Inspect),
    /// List the supported operators with their schemas
    #[command(after_help = examples!(
        "ops softmax",
        "ops 'aten::linalg_*'",
    ))]
    Ops {
        /// Part of a name, or a pattern with * and ?
        pattern: Option<String>,
        #[command(flatten)]
        plugins: PluginFlags,
    },
    /// Write a backend's declarations and registration from its manifest
    #[command(after_help = examples!(
        "gen-backend -s manifest.yaml -o backend --scaffold",
        "gen-backend -s manifest.yaml -o src/generated --lang rust --impl-path src/kernels.rs",
    ))]
    GenBackend(GenBackend),
    /// Compare a plugin's backend with the reference evaluator
    #[command(after_help = examples!(
        "conform --plugin libabacus.so --device abacus",
        "conform --plugin libabacus.so --device abacus model.pt2",
    ))]
    Conform(Conform),
    /// List the CPU and the GPUs, with what each supports
    #[command(after_help = examples!(
        "devices",
        "devices --json",
    ))]
    Devices,
    /// Print a script that completes commands and flags in a shell
    #[command(after_help = examples!(
        "completions bash > ~/.local/share/bash-completion/completions/rushlight",
        "completions fish > ~/.config/fish/completions/rushlight.fish",
    ))]
    Completions { shell: Shell },
}

#[derive(Args)]
pub struct PluginFlags {
    /// A shared library with custom operators or a backend. Repeat it for more
    #[arg(long, value_name = "LIBRARY")]
    plugin: Vec<PathBuf>,
}

impl PluginFlags {
    pub fn options(&self) -> Options {
        self.plugin.iter().fold(Options::new(), Options::plugin)
    }
}

#[derive(Args)]
pub struct ModelFlags {
    /// A .pt2 file written by torch.export.save
    #[arg(value_name = "MODEL")]
    pub path: PathBuf,
    /// Threads to compute with [default: one per core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// cpu, cuda, cuda:N, a plugin's backend, or reference for the slow, plain evaluator
    #[arg(long, default_value = "cpu")]
    device: String,
    #[command(flatten)]
    plugins: PluginFlags,
    /// Which program to use, in an archive that holds several
    #[arg(long, value_name = "NAME")]
    program: Option<String>,
    /// A .safetensors or .npz file whose tensors replace the weights of the same names
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,
    /// Multiply the plain way: slower, with a few times less rounding error
    #[arg(long)]
    no_winograd: bool,
    /// Let a GPU round the float32 factors of matrix products to TF32
    #[arg(long)]
    tf32_matmul: bool,
    /// Keep a GPU from rounding the float32 factors of convolutions to TF32
    #[arg(long)]
    no_tf32_convolution: bool,
    /// Seed for random operators
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Change nodes, nesting, inflated_bytes, folded_bytes or arena_bytes. Repeat it for more
    #[arg(long, value_name = "NAME=N", value_parser = limit_and_value)]
    limit: Vec<(Limit, usize)>,
    /// Stop any run that takes longer than this
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// Load sooner, without verifying the checksums of large weights
    #[arg(long)]
    no_verify: bool,
}

fn limit_and_value(text: &str) -> Result<(Limit, usize)> {
    let (name, value) = text.split_once('=').context("write NAME=NUMBER")?;
    Ok((name.parse()?, value.parse()?))
}

fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

impl ModelFlags {
    pub fn options(&self) -> Result<Options> {
        let mut options = self.plugins.options().device(&self.device).winograd(!self.no_winograd);
        options = options.tf32_matmul(self.tf32_matmul).tf32_convolution(!self.no_tf32_convolution);
        options = options.verify(!self.no_verify);
        for &(limit, most) in &self.limit {
            options = options.limit(limit, most);
        }
        if let Some(timeout) = self.timeout {
            options = options.timeout(timeout);
        }
        if let Some(threads) = self.threads {
            options = options.threads(threads.into());
        }
        if let Some(program) = &self.program {
            options = options.program(program);
        }
        if let Some(path) = &self.weights {
            for (name, tensor) in tensor_files::read_named(path)? {
                options = options.weight(&name, tensor);
            }
        }
        Ok(options)
    }

    pub fn load(&self) -> Result<Model> {
        progress::while_waiting("Loading", || Ok(Model::load_with(&self.path, self.options()?)?))
    }

    pub fn session(&self, model: &Model) -> Result<Session> {
        let mut session = model.session()?;
        if let Some(seed) = self.seed {
            session.seed(seed);
        }
        Ok(session)
    }
}

#[derive(Args)]
pub struct InputFlags {
    /// A .safetensors or .npz file of inputs by name [default: the sample saved with the model]
    #[arg(long, value_name = "FILE")]
    pub inputs: Option<PathBuf>,
    /// One input: NAME=FILE.npy, or NAME=3 for a scalar
    #[arg(long, value_name = "NAME=VALUE", value_parser = name_and_value)]
    pub input: Vec<(String, String)>,
    /// Convert inputs to the dtypes that the model takes
    #[arg(long)]
    pub cast: bool,
}

fn name_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write NAME=FILE.npy or NAME=NUMBER")?;
    Ok((name.to_owned(), value.to_owned()))
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub model: ModelFlags,
    #[command(flatten)]
    pub inputs: InputFlags,
    /// Write the outputs here, as safetensors unless the name ends in .npz
    #[arg(long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    pub model: ModelFlags,
    /// The language of the skeleton that is printed for each custom operator
    #[arg(long, default_value = "python")]
    pub lang: SkeletonLanguage,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum SkeletonLanguage {
    Python,
    Rust,
    C,
}

#[derive(Args)]
pub struct Grad {
    #[command(flatten)]
    pub run: Run,
    /// An input, or a parameter's dotted name. Repeat it for more gradients
    #[arg(long, value_name = "NAME", required = true)]
    pub wrt: Vec<String>,
    /// A .safetensors or .npz file of cotangents by output name [default: ones for the first output]
    #[arg(long, value_name = "FILE")]
    pub cotangents: Option<PathBuf>,
}

#[derive(Args)]
pub struct Bench {
    #[command(flatten)]
    pub model: ModelFlags,
    #[command(flatten)]
    pub inputs: InputFlags,
    /// Time the outputs together with the gradient of the first one's sum for this input or parameter
    #[arg(long, value_name = "NAME")]
    pub wrt: Vec<String>,
    /// Untimed runs after the first
    #[arg(long, value_name = "N", default_value_t = 3)]
    pub warmup: u32,
    /// Timed runs
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    pub runs: u32,
    /// Also rank the steps and the modules by time
    #[arg(long)]
    pub profile: bool,
}

#[derive(Args)]
pub struct Inspect {
    #[command(flatten)]
    pub model: ModelFlags,
    /// Print the graph as it is after this stage
    #[arg(long)]
    pub stage: Option<Stage>,
    /// Run the model, and write a page that shows its modules, graph, memory and profile
    #[arg(long, value_name = "FILE", conflicts_with = "stage")]
    pub html: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Inputs for --html")]
    pub inputs: InputFlags,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Stage {
    Saved,
    Functional,
    Lowered,
    Planned,
}
