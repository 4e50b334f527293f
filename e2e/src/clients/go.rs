//! Our Go program on franz-go, built into the cache, and its checks.

use std::process::Command;

use anyhow::{Result, ensure};

use super::{made_from, sources};
use crate::build;
use crate::process::Run;
use crate::tools::{self, Tool, command};

/// Debian's is too old for franz-go.
const GO: Tool = Tool::Conda { spec: "go-nocgo", provides: "go" };

fn go() -> Result<Command> {
    tools::require(&[GO])?;
    let mut go = command("go");
    go.current_dir(sources("go")).env("CGO_ENABLED", "0").env("GOCACHE", build::cache().join("go"));
    // It would name another installation's library.
    go.env_remove("GOROOT");
    Ok(go)
}

pub fn program() -> Result<Command> {
    let inputs = ["main.go", "go.mod", "go.sum"].map(|name| sources("go").join(name));
    let folder = made_from("go", &inputs, |folder| {
        go()?.args(["build", "-buildvcs=false", "-o"]).arg(folder.join("lines")).read().map(drop)
    })?;
    Ok(command(folder.join("lines")))
}

/// Runs go vet and gofmt.
pub fn check() -> Result<()> {
    go()?.arg("vet").run()?;
    let changes = command("gofmt").arg("-d").arg(sources("go")).read()?;
    ensure!(changes.is_empty(), "gofmt would change:\n{changes}");
    Ok(())
}
