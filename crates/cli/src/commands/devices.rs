//! `rushlight devices`.

use std::io::Write;

use anyhow::Result;
use rushlight::Device;
use serde_json::{Map, Value, json};

pub fn devices(json: bool, out: &mut impl Write) -> Result<()> {
    let (all, without_cuda) = (Device::all(), Device::named("cuda").err());
    if json {
        let entries = all.iter().map(|device| {
            let versions = device.versions().map(|(name, own)| (name.into(), json!(own)));
            let capabilities =
                device.capabilities().map(|(name, holds)| (name.into(), holds.into()));
            json!({
                "name": device.name(),
                "product": device.product(),
                "memory_bytes": device.memory_bytes(),
                "versions": Map::from_iter(versions),
                "capabilities": Map::from_iter(capabilities),
            })
        });
        let cause = without_cuda.map(|cause| cause.to_string());
        return Ok(writeln!(
            out,
            "{}",
            json!({"devices": Value::from_iter(entries), "without_cuda": cause})
        )?);
    }
    for device in &all {
        write!(out, "{:<8}{}", device.name(), device.product())?;
        if let Some(bytes) = device.memory_bytes() {
            write!(out, ", {:.1} GiB", bytes as f64 / f64::from(1 << 30))?;
        }
        for (name, (major, minor)) in device.versions().filter(|(_, own)| *own != (0, 0)) {
            write!(out, ", {name} {major}.{minor}")?;
        }
        writeln!(out)?;
        let held =
            Vec::from_iter(device.capabilities().filter_map(|(name, holds)| holds.then_some(name)));
        held.chunks(5).try_for_each(|line| writeln!(out, "{:<8}{}", "", line.join(" ")))?;
    }
    Ok(without_cuda.iter().try_for_each(|cause| writeln!(out, "{:<8}{cause}", "cuda"))?)
}
