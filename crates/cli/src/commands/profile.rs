//! Where the time of a run goes, by step, by kernel and by module.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use rushlight::unstable::StepReport;
use serde_json::{Value, json};

const ROWS_SHOWN: usize = 20;

/// What one run spends.
#[derive(Default)]
struct Cost {
    seconds: f64,
    flops: f64,
    bytes: f64,
}

impl Cost {
    fn billions_per_second(&self, amount: f64) -> f64 {
        if self.seconds > 0.0 { amount / self.seconds / 1e9 } else { 0.0 }
    }
}

/// Rankings by title, each with its costliest row first.
pub struct Profile([(&'static str, Vec<(String, Cost)>); 3]);

impl Profile {
    pub fn new(steps: &[StepReport], runs: u32) -> Profile {
        let module =
            |step: &StepReport| step.origin.module.as_deref().unwrap_or("(top level)").to_owned();
        let ranked = |label: &dyn Fn(usize, &StepReport) -> String| {
            let mut totals = BTreeMap::<String, Cost>::new();
            for (position, step) in steps.iter().enumerate() {
                let total = totals.entry(label(position, step)).or_default();
                total.seconds += step.time.as_secs_f64() / f64::from(runs);
                total.flops += step.flops / f64::from(runs);
                total.bytes += step.bytes / f64::from(runs);
            }
            let mut rows: Vec<_> = totals.into_iter().collect();
            rows.sort_by(|(_, left), (_, right)| right.seconds.total_cmp(&left.seconds));
            rows
        };
        Profile([
            (
                "steps",
                ranked(&|at, step| {
                    let operator = step.origin.operator.as_deref().unwrap_or("an output");
                    format!("{at}: {} for {operator} in {}", step.name, module(step))
                }),
            ),
            ("kernels", ranked(&|_, step| step.name.to_string())),
            ("modules", ranked(&|_, step| module(step))),
        ])
    }

    pub fn to_json(&self) -> Value {
        let row = |(name, cost): &(String, Cost)| {
            json!({
                "name": name,
                "ms": cost.seconds * 1e3,
                "gflops": cost.billions_per_second(cost.flops),
                "gb_per_s": cost.billions_per_second(cost.bytes),
            })
        };
        self.0
            .iter()
            .map(|(title, rows)| (*title, rows.iter().map(row).collect::<Value>()))
            .collect()
    }

    pub fn write(&self, out: &mut impl Write) -> Result<()> {
        for (title, rows) in &self.0 {
            let total: f64 = rows.iter().map(|(_, cost)| cost.seconds).sum();
            writeln!(out, "\n{:>9} {:>6} {:>8} {:>7}  {title}", "ms", "share", "GFLOP/s", "GB/s")?;
            for (name, cost) in rows.iter().take(ROWS_SHOWN) {
                let (flops, bytes) =
                    (cost.billions_per_second(cost.flops), cost.billions_per_second(cost.bytes));
                let share = 100.0 * cost.seconds / total;
                writeln!(
                    out,
                    "{:9.3} {share:5.1}% {flops:8.1} {bytes:7.1}  {name}",
                    cost.seconds * 1e3
                )?;
            }
        }
        Ok(())
    }
}
