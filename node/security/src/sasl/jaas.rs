//! Reads `sasl.jaas.config`.

use std::collections::BTreeMap;
use std::str::FromStr;

use super::Users;
use crate::Secret;

const MODULES: [&str; 2] = ["PlainLoginModule", "ScramLoginModule"];
const FLAGS: [&str; 4] = ["required", "requisite", "sufficient", "optional"];

/// The options of a line such as `...PlainLoginModule required username="a" password="b";`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Jaas(BTreeMap<String, Secret>);

impl Jaas {
    /// The `username` and `password` with which to log in.
    pub fn own(&self) -> Option<(String, Secret)> {
        Some((self.0.get("username")?.expose().into(), self.0.get("password")?.clone()))
    }

    /// Those of its `user_NAME` options.
    pub fn listed(&self) -> impl Iterator<Item = (String, Secret)> {
        self.0.iter().filter_map(|(key, it)| Some((key.strip_prefix("user_")?.into(), it.clone())))
    }

    /// The listed users, and the one that it logs in as.
    pub fn everybody(&self) -> Users {
        Users::new(self.own().into_iter().chain(self.listed()))
    }

    /// A value as such a line must have it.
    pub fn quote(value: &str) -> String {
        let escaped = value.replace('\\', r"\\").replace('"', r#"\""#);
        format!("\"{}\"", escaped.replace('\n', r"\n").replace('\r', r"\r"))
    }
}

/// Takes a word, or a text in either kind of quotes, off the front.
fn word(rest: &mut &str) -> Result<String, &'static str> {
    let text = rest.trim_start();
    let Some(quote) = text.chars().next().filter(|it| matches!(it, '"' | '\'')) else {
        let end = text.find(|it: char| it.is_whitespace() || it == '=' || it == ';');
        let word;
        (word, *rest) = text.split_at(end.unwrap_or(text.len()));
        return if word.is_empty() { Err("a name or a value is missing") } else { Ok(word.into()) };
    };
    let (mut value, mut chars) = (String::new(), text[1..].chars());
    loop {
        match chars.next().ok_or("a quote is not closed")? {
            char if char == quote => break,
            '\\' => value.extend(chars.next().map(|escaped| match escaped {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                other => other,
            })),
            char => value.push(char),
        }
    }
    *rest = chars.as_str();
    Ok(value)
}

/// No error quotes the text.
impl FromStr for Jaas {
    type Err = &'static str;

    fn from_str(mut rest: &str) -> Result<Self, Self::Err> {
        if !MODULES.contains(&word(&mut rest)?.rsplit('.').next().unwrap_or_default()) {
            return Err("it must begin with Kafka's PlainLoginModule or ScramLoginModule");
        }
        if !FLAGS.contains(&&*word(&mut rest)?.to_ascii_lowercase()) {
            return Err("the module must be followed by `required`");
        }
        let mut options = BTreeMap::new();
        while !matches!(rest.trim(), "" | ";") {
            let key = word(&mut rest)?;
            rest = rest
                .trim_start()
                .strip_prefix('=')
                .ok_or(r#"expected options such as password="...""#)?;
            options.insert(key, word(&mut rest)?.into());
        }
        Ok(Self(options))
    }
}
