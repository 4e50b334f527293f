//! The cases of `node/data`, whose own tests hold it to the written results, on Kafka's classes.

use std::fs;

use anyhow::{Context, Result, ensure};
use millrace_e2e::build;
use millrace_e2e::clients::java;
use millrace_e2e::process::Run;

/// Failures are compared by their kind, not by their words.
fn gist(result: &str) -> &str {
    ["error", "refused", "unreadable"]
        .into_iter()
        .find(|kind| result.starts_with(kind))
        .unwrap_or(result)
}

#[test]
fn kafkas_converters_and_transforms_give_the_written_results() -> Result<()> {
    let (mut count, mut complaints) = (0, Vec::new());
    for entry in fs::read_dir(build::root().join("node/data/tests/cases"))? {
        let path = entry?.path();
        let printed = String::from_utf8(java::data_cases()?.arg(&path).pipe(&[])?)?;
        let (text, mut printed) = (fs::read_to_string(&path)?, printed.lines());
        let lines: Vec<_> = text.lines().collect();
        for (at, line) in lines.iter().enumerate() {
            let Some(ours) = line.strip_prefix("  > ") else { continue };
            let theirs = printed.next().context("Kafka's results end early")?;
            let known = lines.get(at + 1).and_then(|it| it.strip_prefix("  kafka> "));
            let is_stale = known.is_some_and(|known| gist(known) == gist(ours));
            if is_stale || gist(theirs) != gist(known.unwrap_or(ours)) {
                let place = format!("{}:{at}", path.display());
                complaints.push(format!("{place}: {}\n{line}\n  kafka> {theirs}", lines[at - 1]));
            }
            count += 1;
        }
        ensure!(printed.next().is_none(), "a case in {} has no result", path.display());
    }
    ensure!(count > 0, "there are no cases");
    ensure!(complaints.is_empty(), "of {count} cases:\n{}", complaints.join("\n"));
    println!("{count} cases are as written");
    Ok(())
}
