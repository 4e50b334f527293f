//! Plugins in a real worker, the examples in Python among them, and the worker's own streams.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use millrace_e2e::build::{self, Profile};
use millrace_e2e::process::Run;
use millrace_e2e::tools::command;
use millrace_e2e::wait;
use millrace_testkit::{Broker, Worker};
use serde_json::json;

use super::standalone;

fn worker(broker: &Broker, plugins: &Path) -> Worker {
    let binary = build::binary(Profile::Dev, "millrace");
    let mut worker = Worker::new(binary, broker.host().kafka(), broker.folder());
    worker.set("group.id", "connect").set("plugin.path", plugins.display());
    for part in ["key", "value"] {
        worker.set(&format!("{part}.converter"), "JsonConverter");
        worker.set(&format!("{part}.converter.schemas.enable"), false);
    }
    worker
}

/// Returns a line for each row.
fn sql(database: &Path, statement: &str) -> Result<String> {
    let program = "import sqlite3, sys\n\
                   for row in sqlite3.connect(sys.argv[1], isolation_level=None).execute(sys.argv[2]):\n  \
                   print(*row)";
    command("python3").args(["-c", program]).arg(database).arg(statement).read()
}

fn await_text(expected: &str, read: impl Fn() -> Result<String>) -> Result<()> {
    wait::until(expected, || {
        let found = read()?;
        ensure!(found == expected, "found {found}");
        Ok(())
    })
}

#[test]
fn the_examples_copy_tables_once_across_a_restart() -> Result<()> {
    let broker = standalone();
    let [from, to] = ["from.db", "to.db"].map(|name| broker.folder().join(name));
    sql(&from, "CREATE TABLE a AS SELECT 'é' AS word")?;
    sql(&from, "CREATE TABLE b AS SELECT 1.5 AS size")?;
    let mut worker = worker(&broker, &build::root().join("examples/plugins"));
    worker.set("exactly.once.source.support", "enabled").start();
    let rest = worker.rest();
    let source = json!({
        "connector.class": "SqliteSource", "database": from, "tables": "a,b", "tasks.max": 3,
        "exactly.once.support": "required",
    });
    rest.configure("from", source);
    rest.configure("to", json!({"connector.class": "SqliteSink", "database": to, "topics": "a,b"}));
    rest.await_tasks("from", 2, "RUNNING");
    let copied =
        || sql(&to, "SELECT topic, offset > 0, key, value FROM records ORDER BY 1, offset");
    let (a, b) = (r#"a 0 1 {"word": "\u00e9"}"#, r#"b 0 1 {"size": 1.5}"#);
    await_text(&format!("{a}\n{b}"), copied)?;

    worker.stop();
    sql(&from, "INSERT INTO a VALUES (NULL)")?;
    worker.start();
    await_text(&format!("{a}\na 1 2 {{\"word\": null}}\n{b}"), copied)
}

#[test]
fn a_crash_fails_one_task_shows_no_secret_and_no_plugin_outlives_the_worker() -> Result<()> {
    let (broker, plugins) = (standalone(), tempfile::tempdir()?);
    let script = r#"
        on_start() { case $request in
            *hunter2*) echo "$request" >&2; exit 7 ;;
            *) echo $$ >"$home/.id"; result null ;;
        esac; }
        on_poll() { : >"$home/.polled"; mkfifo "$home/.never"; read -r _ <"$home/.never"; }"#;
    fs::write(plugins.path().join(".script"), script)?;
    symlink(build::root().join("node/connectors/tests/it/scripted.sh"), plugins.path().join("p"))?;
    let mut worker = worker(&broker, plugins.path());
    let mut with_secret = worker
        .set("config.providers", "env")
        .set("config.providers.env.class", "EnvVarConfigProvider")
        .command();
    with_secret.env("WORD", "hunter2");
    worker.spawn(with_secret);
    worker.await_ready();

    let rest = worker.rest();
    rest.configure("calm", json!({"connector.class": "Scripted"}));
    rest.configure("wild", json!({"connector.class": "Scripted", "word": "${env:WORD}"}));
    let trace = rest.await_tasks("wild", 1, "FAILED")[0]["trace"].to_string();
    for shown in [trace, worker.log()] {
        ensure!(shown.contains("[hidden]") && !shown.contains("hunter2"), "{shown}");
        ensure!(shown.contains("exit status: 7"), "{shown}");
    }
    rest.await_tasks("calm", 1, "RUNNING");

    wait::until("a poll", || Ok(plugins.path().join(".polled").metadata()?))?;
    let stat = format!("/proc/{}/stat", fs::read_to_string(plugins.path().join(".id"))?.trim());
    let is_alive = || fs::read_to_string(&stat).is_ok_and(|it| !it.contains(") Z"));
    ensure!(is_alive());
    worker.kill();
    wait::until("the plugin to die", || {
        ensure!(!is_alive());
        Ok(())
    })
}

#[test]
fn without_files_the_file_connectors_use_the_workers_standard_streams() -> Result<()> {
    let (broker, plugins) = (standalone(), tempfile::tempdir()?);
    let mut worker = worker(&broker, plugins.path());
    fs::write(broker.folder().join("in"), "\u{feff}one\r\ntwo")?;
    let (plain, mut redirected) = (worker.command(), Command::new("sh"));
    redirected.args(["-c", r#"exec "$0" "$@" <in >out"#]).current_dir(broker.folder());
    redirected.arg(plain.get_program()).args(plain.get_args());
    worker.spawn(redirected);
    worker.await_ready();
    worker.rest().configure("in", json!({"connector.class": "FileStreamSource", "topic": "t"}));
    worker.rest().configure("out", json!({"connector.class": "FileStreamSink", "topics": "t"}));
    await_text("one\ntwo\n", || Ok(fs::read_to_string(broker.folder().join("out"))?))?;
    worker.stop();
    Ok(())
}
