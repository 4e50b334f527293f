//! Keeps the values that placeholders gave out of everything that is stored or shown.

use std::cmp::Reverse;
use std::fmt;
use std::sync::Arc;

const MASK: &str = "[hidden]";
/// A shorter value would be found in every other message, so it is masked only between quotes.
const CHARS_MIN: usize = 4;
/// Messages quote this much of a value.
const QUOTED_CHARS: usize = 100;

/// Each value with its placeholder, the longest value first.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Arc<[(String, String)]>);

impl Secrets {
    pub(crate) fn new(mut found: Vec<(String, String)>) -> Self {
        found.sort_by_key(|(value, _)| Reverse(value.len()));
        Self(found.into())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn hide(&self, text: &str) -> String {
        let mut forms = Vec::new();
        for (value, _) in self.0.iter() {
            let inside = |quoted: String| quoted[1..quoted.len() - 1].to_owned();
            let value = value.trim();
            forms.extend([
                value.to_owned(),
                value.chars().take(QUOTED_CHARS).collect(),
                inside(format!("{value:?}")),
                inside(serde_json::Value::from(value).to_string()),
            ]);
            forms.extend(value.lines().map(|line| line.trim().to_owned()));
        }
        forms.retain(|form| !form.is_empty());
        forms.sort_by_key(|form| Reverse(form.len()));
        forms.iter().fold(text.to_owned(), |text, form| match form.chars().count() {
            CHARS_MIN.. => text.replace(form, MASK),
            _ => text.replace(&format!("'{form}'"), MASK).replace(&format!("\"{form}\""), MASK),
        })
    }

    /// Puts the placeholders back into a setting that a connector has made.
    pub(crate) fn restore(&self, text: &str) -> String {
        // Connectors trim their settings.
        let forms =
            self.0.iter().flat_map(|(value, it)| [(value.as_str(), it), (value.trim(), it)]);
        let first = forms
            .filter(|(value, _)| value.chars().count() >= CHARS_MIN)
            .filter_map(|(value, placeholder)| Some((text.find(value)?, value, placeholder)))
            .min_by_key(|&(at, ..)| at);
        first.map_or(text.into(), |(at, value, placeholder)| {
            format!("{}{placeholder}{}", &text[..at], self.restore(&text[at + value.len()..]))
        })
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(MASK)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_found_as_messages_quote_it() {
        let long = "x".repeat(150);
        let values = ["pa\"ss word\n", "ab", "first line\nsecond line", &long];
        let secrets = Secrets::new(values.map(|it| (it.into(), "${env:X}".into())).into());
        let text = format!("pa\"ss word, pa\\\"ss word, 'ab', about, second line, '{long:.100}'");
        assert_eq!(
            secrets.hide(&text),
            "[hidden], [hidden], [hidden], about, [hidden], '[hidden]'"
        );
    }

    #[test]
    fn a_placeholder_that_was_put_back_is_left_alone() {
        let found = [("hunter2", "${env:user}"), ("user", "${env:b}"), ("1", "${env:c}")];
        let secrets = Secrets::new(found.map(|(a, b)| (a.into(), b.into())).into());
        assert_eq!(secrets.restore("user:hunter2@1"), "${env:b}:${env:user}@1");
    }

    #[test]
    fn a_value_that_a_connector_has_trimmed_is_put_back_too() {
        let secrets = Secrets::new(vec![(" hunter2 ".into(), "${env:a}".into())]);
        assert_eq!(secrets.restore("hunter2, hunter2 ,"), "${env:a},${env:a},");
    }
}
