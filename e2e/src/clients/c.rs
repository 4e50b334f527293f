//! Our C program on librdkafka, built into the cache. The compiler's warnings are its check.

use std::ffi::OsString;
use std::process::Command;

use anyhow::Result;

use super::{made_from, sources};
use crate::process::Run;
use crate::tools::{self, command};

const FLAGS: [&str; 6] = ["-std=c17", "-O2", "-Wall", "-Wextra", "-Werror", "-fanalyzer"];

pub fn pour() -> Result<Command> {
    let source = sources("c").join("pour.c");
    let prefix = tools::library("librdkafka")?;
    let folder = made_from("c", std::slice::from_ref(&source), |folder| {
        let mut search = OsString::from("-Wl,-rpath,");
        search.push(prefix.join("lib"));
        let mut compile = command("cc");
        compile.args(FLAGS).arg(&source).arg("-o").arg(folder.join("pour"));
        compile.arg("-isystem").arg(prefix.join("include")).arg("-L").arg(prefix.join("lib"));
        compile.arg(search).arg("-lrdkafka").run()
    })?;
    Ok(command(folder.join("pour")))
}
