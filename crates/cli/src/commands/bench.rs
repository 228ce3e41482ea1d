//! `rushlight bench`.

use std::io::Write;
use std::time::Instant;

use anyhow::Result;
use rushlight::{Gradient, Outputs, Session, unstable};
use serde_json::json;

use super::profile::Profile;
use crate::arguments::Bench;
use crate::inputs::Inputs;
use crate::progress::Runs;

pub fn bench(flags: &Bench, json: bool, out: &mut impl Write) -> Result<()> {
    let started = Instant::now();
    let mut model = flags.model.load()?;
    if !flags.wrt.is_empty() {
        model = model.differentiate(&Gradient::new(&flags.wrt))?;
    }
    let load_ms = milliseconds_since(started);

    let mut inputs = Inputs::gather(&flags.inputs, &model)?;
    let mut outputs = Outputs::new();
    let mut session = flags.model.session(&model)?;
    let mut time = |what, session: &mut Session, runs: u32| -> Result<Vec<f64>> {
        let mut progress = Runs::new(what, runs);
        let once = |_| {
            let started = Instant::now();
            session.run_into(inputs.by_position(), &mut outputs)?;
            let milliseconds = milliseconds_since(started);
            progress.count_one();
            Ok(milliseconds)
        };
        (0..runs).map(once).collect()
    };
    let first_run_ms = time("First run", &mut session, 1)?[0];
    time("Warming up", &mut session, flags.warmup)?;
    let mut times = time("Timing", &mut session, flags.runs)?;
    times.sort_by(f64::total_cmp);
    let median_ms = times[(times.len() - 1) / 2].midpoint(times[times.len() / 2]);
    let (min_ms, p95_ms) = (times[0], times[(times.len() * 95).div_ceil(100) - 1]);
    let memory = unstable::memory_use(&mut session);
    let peak_rss_mb = peak_resident_megabytes();

    // Reading the clock at every step costs time, so the profile gets runs of its own.
    let mut profile = None;
    if flags.profile {
        unstable::start_profiling(&mut session);
        time("Profiling", &mut session, flags.runs)?;
        profile = Some(Profile::new(&unstable::profile(&session), flags.runs));
    }

    if json {
        let mut report = json!({
            "load_ms": load_ms,
            "first_run_ms": first_run_ms,
            "median_ms": median_ms,
            "min_ms": min_ms,
            "p95_ms": p95_ms,
            "peak_rss_mb": peak_rss_mb,
            "arena_bytes": memory.arena_bytes,
            "peak_live_bytes": memory.peak_live_bytes,
        });
        if let Some(profile) = profile {
            report["profile"] = profile.to_json();
        }
        return Ok(writeln!(out, "{report}")?);
    }
    writeln!(out, "load       {load_ms:10.3} ms")?;
    writeln!(out, "first run  {first_run_ms:10.3} ms")?;
    writeln!(
        out,
        "median     {median_ms:10.3} ms  (min {min_ms:.3}, p95 {p95_ms:.3}, {} runs)",
        flags.runs
    )?;
    writeln!(out, "arena      {:10.3} MB", memory.arena_bytes as f64 / 1e6)?;
    if let Some(megabytes) = peak_rss_mb {
        writeln!(out, "peak RSS   {megabytes:10.3} MB")?;
    }
    profile.map_or(Ok(()), |profile| profile.write(out))
}

fn milliseconds_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}

/// Linux's `getrusage` would give the peak of the parent process, where that is higher.
#[cfg(target_os = "linux")]
fn peak_resident_megabytes() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"))?;
    Some(peak.trim().parse::<f64>().ok()? * 1024.0 / 1e6)
}

#[cfg(all(unix, not(target_os = "linux")))]
fn peak_resident_megabytes() -> Option<f64> {
    use nix::sys::resource::{UsageWho, getrusage};
    let bytes_per_unit = if cfg!(target_vendor = "apple") { 1.0 } else { 1024.0 };
    Some(getrusage(UsageWho::RUSAGE_SELF).ok()?.max_rss() as f64 * bytes_per_unit / 1e6)
}

#[cfg(not(unix))]
fn peak_resident_megabytes() -> Option<f64> {
    None
}
