//! Writes a properties file from the operator's settings and the user's.

use std::collections::BTreeMap;
use std::fmt::Write;

use millrace_metadata::config::BadSetting;

use crate::resources::config::{Config, InvalidConfig};

#[derive(Debug, thiserror::Error)]
pub(crate) enum InvalidProperties {
    #[error(transparent)]
    Config(#[from] InvalidConfig),
    #[error("config key {0} is set by the operator; remove it")]
    Owned(String),
    #[error("config: {0}")]
    Setting(#[from] BadSetting),
}

/// `users` win over `ours`, but may not name a key that is `owned`.
pub(crate) fn merge<'a>(
    ours: impl IntoIterator<Item = (&'a str, String)>,
    users: &Config,
    owned: &[&'static str],
) -> Result<BTreeMap<String, String>, InvalidProperties> {
    let users = users.settings()?;
    if let Some(key) = owned.iter().find(|&&key| users.contains_key(key)) {
        return Err(InvalidProperties::Owned((*key).into()));
    }
    let ours = ours.into_iter().map(|(key, value)| (key.into(), value));
    let mut settings: BTreeMap<String, String> = ours.collect();
    settings.extend(users);
    Ok(settings)
}

pub(crate) fn text<'a>(settings: impl IntoIterator<Item = (&'a String, &'a String)>) -> String {
    settings.into_iter().map(|(key, value)| line(key, value)).collect()
}

/// One line in Java's properties format, whatever the value holds.
pub(crate) fn line(key: &str, value: &str) -> String {
    let mut line = format!("{key}=");
    for (place, c) in value.char_indices() {
        match c {
            '\\' => line.push_str(r"\\"),
            ' ' if place == 0 => line.push_str(r"\ "),
            ' '..='~' => line.push(c),
            _ => c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| {
                let _ = write!(line, r"\u{unit:04x}");
            }),
        }
    }
    line + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_cannot_break_out_of_its_line() {
        assert_eq!(line("a", "1\nnode.id=7"), "a=1\\u000anode.id=7\n");
        assert_eq!(line("a", " é😀\\"), "a=\\ \\u00e9\\ud83d\\ude00\\\\\n");
    }
}
