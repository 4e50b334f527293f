//! From a certificate to the name of a user.

use std::io;
use std::str::FromStr;

use regex::{Regex, RegexBuilder};
use x509_parser::asn1_rs::ToDer;
use x509_parser::x509::AttributeTypeAndValue;

/// The user of a connection that has not said who it is.
pub const ANONYMOUS: &str = "ANONYMOUS";
const COMPILED_BYTES_MAX: usize = 1 << 20;
const KEYWORDS: [(&str, &str); 9] = [
    ("2.5.4.3", "CN"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "STREET"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
];

/// As Java writes it, so that the ACLs that people have go on matching.
pub fn subject(certificate: &[u8]) -> io::Result<String> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).map_err(io::Error::other)?;
    let names =
        parsed.subject().iter().map(|it| Vec::from_iter(it.iter().map(attribute)).join("+"));
    let mut names = Vec::from_iter(names);
    names.reverse();
    Ok(names.join(","))
}

fn attribute(it: &AttributeTypeAndValue<'_>) -> String {
    let oid = it.attr_type().to_id_string();
    let keyword = KEYWORDS.iter().find(|(known, _)| *known == oid).map(|&(_, keyword)| keyword);
    let (Some(keyword), Ok(text)) = (keyword, it.as_str()) else {
        let der = it.attr_value().to_der_vec().unwrap_or_default();
        let hex: String = der.iter().map(|byte| format!("{byte:02x}")).collect();
        return format!("{}=#{hex}", keyword.unwrap_or(&oid));
    };
    let inner = text.len() - text.trim_start_matches(' ').len()..text.trim_end_matches(' ').len();
    let escaped = text.char_indices().map(|(at, char)| match char {
        '\0' => "\\00".into(),
        _ if ",=+<>#;\"\\".contains(char) || !inner.contains(&at) => format!("\\{char}"),
        _ => char.to_string(),
    });
    format!("{keyword}={}", String::from_iter(escaped))
}

/// Kafka's `ssl.principal.mapping.rules`: a list of `RULE:pattern/replacement/[LU]` and `DEFAULT`.
#[derive(Clone, Debug)]
pub struct MappingRules(Vec<Option<Rule>>);

#[derive(Clone, Debug)]
struct Rule {
    pattern: Regex,
    replacement: String,
    case: Option<char>,
}

impl Default for MappingRules {
    fn default() -> Self {
        Self(vec![None])
    }
}

impl MappingRules {
    /// By the first rule that matches all of the subject. With none, the certificate is refused.
    pub fn user(&self, subject: &str) -> Option<String> {
        self.0.iter().find_map(|rule| {
            let Some(rule) = rule else { return Some(subject.into()) };
            let mut user = String::new();
            rule.pattern.captures(subject)?.expand(&rule.replacement, &mut user);
            Some(match rule.case {
                Some('L') => user.to_lowercase(),
                Some(_) => user.to_uppercase(),
                None => user,
            })
        })
    }
}

/// Up to the next slash that has no backslash before it.
fn field(text: &str) -> Option<(&str, &str)> {
    let mut is_escaped = false;
    text.split_once(|char| {
        let ends = char == '/' && !is_escaped;
        is_escaped = char == '\\' && !is_escaped;
        ends
    })
}

/// From Java's notation, in which `$1x` is a group and a letter, and a backslash escapes.
fn replacement(java: &str) -> String {
    let (mut text, mut chars) = (String::new(), java.chars().peekable());
    while let Some(char) = chars.next() {
        match (char, chars.peek().copied()) {
            ('\\', Some(next)) => {
                text.extend(chars.next().into_iter().chain((next == '$').then_some('$')))
            }
            ('$', Some('0'..='9')) => {
                text.extend(['$', '{'].into_iter().chain(chars.next()).chain(['}']))
            }
            _ => text.push(char),
        }
    }
    text
}

impl FromStr for MappingRules {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (mut rules, mut rest) = (Vec::new(), text.trim());
        while !rest.is_empty() {
            let expected = format!("expected DEFAULT or RULE:pattern/replacement/ at {rest:.60?}");
            let after = if let Some(after) = rest.strip_prefix("DEFAULT") {
                rules.push(None);
                after
            } else {
                let (pattern, after) =
                    rest.strip_prefix("RULE:").and_then(field).ok_or(&expected)?;
                let (java, after) = field(after).ok_or(&expected)?;
                let compile =
                    |text: &str| RegexBuilder::new(text).size_limit(COMPILED_BYTES_MAX).build();
                // Alone first, so that a stray parenthesis cannot pair up with ours.
                let pattern = compile(pattern).and_then(|_| compile(&format!("^(?:{pattern})$")));
                let pattern = pattern.map_err(|error| error.to_string().replace('\n', " "))?;
                let case = after.chars().next().filter(|it| matches!(it, 'L' | 'U'));
                rules.push(Some(Rule { pattern, replacement: replacement(java), case }));
                &after[usize::from(case.is_some())..]
            };
            rest = match after.trim_start() {
                "" => "",
                more => more.strip_prefix(',').ok_or(&expected)?.trim_start(),
            };
        }
        Ok(if rules.is_empty() { Self::default() } else { Self(rules) })
    }
}
