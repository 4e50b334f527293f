//! The line that says what the figures were measured on.

use std::{env, fs, thread};

use anyhow::{Context, Result};

use crate::clients::java;
use crate::process::Run;
use crate::tools::command;
use crate::usage;

pub(super) fn describe() -> Result<String> {
    let cpus = fs::read_to_string("/proc/cpuinfo").context("the benchmark needs Linux")?;
    let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let model = model.map_or(env::consts::ARCH, |(_, model)| model);
    let kind = if cpus.contains(" hypervisor") { "virtual cores" } else { "cores" };
    let cores = thread::available_parallelism()?;
    let gib = usage::read_mib("/proc/meminfo", "MemTotal:")? / 1024.0;
    let linux = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    let disk = command("df").arg("--output=fstype").arg(env::temp_dir()).read()?;
    let kafka = java::main_class("kafka.Kafka")?.arg("--version").read()?;
    let java = command("java").arg("--version").read()?;
    Ok(format!(
        "{cores} {kind} of {model}, {gib:.0} GiB, Linux {}, data on {}; Apache Kafka {} on {}.",
        linux.trim(),
        disk.lines().last().unwrap_or_default(),
        kafka.split(' ').next().unwrap_or_default(),
        java.split(' ').take(2).collect::<Vec<_>>().join(" "),
    ))
}
