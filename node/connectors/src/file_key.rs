//! Keys whose value is a path, which must lie inside `file.roots`.

use millrace_connect::connector::Context;
use millrace_data::config::{Problems, Settings};

pub(crate) const FILE: &str = "file";

/// An empty value counts as none.
pub(crate) fn path<'a>(settings: &'a Settings, key: &str) -> Option<&'a str> {
    settings.get(key).map(|path| path.trim()).filter(|path| !path.is_empty())
}

/// The file need not exist: the worker that is asked may not be the one that will run the task.
pub(crate) fn check(context: &Context, settings: &Settings, key: &str) -> Result<(), Problems> {
    match path(settings, key).map(|path| context.roots.resolve(path.as_ref())) {
        Some(Err(error)) => Err(Problems::of(key, error)),
        _ => Ok(()),
    }
}
