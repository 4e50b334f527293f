//! Finds the executables in `plugin.path`, and asks them what they are.

use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::join_all;
use millrace_connect::connector::Connector;
use tracing::{info, warn};

use super::manifest::describe;

const PLUGINS_MAX: usize = 64;
const ENTRIES_MAX: usize = 10_000;

/// Adds the plugins whose class is not taken. They are all asked at once.
pub(crate) async fn discover(plugin_path: &[PathBuf], known: &mut Vec<Arc<dyn Connector>>) {
    let mut executables = Vec::new();
    for place in plugin_path {
        match candidates(place) {
            Ok(found) => executables.extend(found.into_iter().filter(|it| is_plugin(it))),
            Err(error) => warn!(path = %place.display(), "cannot look for plugins: {error}"),
        }
    }
    if let Some(first) = executables.get(PLUGINS_MAX) {
        warn!(path = %first.display(), "leaving out the plugins from here on: {PLUGINS_MAX} is the most");
        executables.truncate(PLUGINS_MAX);
    }
    for described in join_all(executables.iter().map(|it| describe(it))).await {
        let plugin = match described {
            Ok(plugin) => plugin,
            Err(failure) => {
                warn!("leaving out a plugin: {failure}");
                continue;
            }
        };
        let (class, path) = (&plugin.description.class, plugin.executable.display());
        if known.iter().any(|it| it.description().class == *class) {
            warn!(class, %path, "leaving out a plugin: another connector has its class");
        } else {
            info!(class, %path, "found a plugin");
            known.push(Arc::new(plugin));
        }
    }
}

/// The place itself, or what lies directly in it and is not hidden, in the order of the names.
fn candidates(place: &Path) -> io::Result<Vec<PathBuf>> {
    // A bare name would be looked up in PATH.
    let place = std::path::absolute(place)?;
    if !place.metadata()?.is_dir() {
        return Ok(vec![place]);
    }
    let mut entries = fs::read_dir(place)?.take(ENTRIES_MAX + 1).collect::<io::Result<Vec<_>>>()?;
    if entries.len() > ENTRIES_MAX {
        return Err(io::Error::other(format!("it has more than {ENTRIES_MAX} entries")));
    }
    entries.retain(|it| !it.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_key(|it| it.file_name());
    Ok(entries.iter().map(|it| it.path()).collect())
}

fn is_plugin(path: &Path) -> bool {
    let why_not = match path.metadata() {
        _ if path.extension().is_some_and(|it| it == "jar") => {
            "Java plugins do not load; Kafka's own worker can run them against these brokers"
        }
        Ok(it) if !it.is_file() => "a plugin is a file, directly in a folder of plugin.path",
        Ok(it) if it.permissions().mode() & 0o111 == 0 => "it is not executable",
        Ok(_) => return true,
        Err(error) => &error.to_string(),
    };
    info!(path = %path.display(), "not a plugin: {why_not}");
    false
}
