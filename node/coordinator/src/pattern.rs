//! Regular expressions from clients.

use std::error::Error;

use regex_automata::meta::Regex;
use regex_automata::nfa::thompson::WhichCaptures;
use regex_automata::util::syntax;

const TEXT_BYTES_MAX: usize = 32 << 10;
/// For the compiled pattern, and again for what matching caches.
const MEMORY_BYTES_MAX: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
#[error("'{pattern:.200}' is not a valid regular expression: {cause:.200}")]
pub struct InvalidPattern {
    pattern: String,
    cause: String,
}

/// In RE2's syntax, over bytes. It takes time in proportion to the name, and must match all of it.
#[derive(Debug)]
pub struct Pattern(Regex);

impl Pattern {
    pub fn new(pattern: &str) -> Result<Self, InvalidPattern> {
        let invalid = |cause| InvalidPattern { pattern: pattern.into(), cause };
        if pattern.len() > TEXT_BYTES_MAX {
            return Err(invalid(format!("it has over {TEXT_BYTES_MAX} bytes")));
        }
        let text = without_quotes(pattern);
        // Alone first, so that a stray parenthesis cannot pair up with ours.
        compile(&text).and_then(|_| compile(&format!("^(?:{text})$"))).map(Self).map_err(invalid)
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.is_match(name)
    }
}

fn compile(text: &str) -> Result<Regex, String> {
    // Matching would need room for every group in every state.
    let config = Regex::config()
        .which_captures(WhichCaptures::Implicit)
        .nfa_size_limit(Some(MEMORY_BYTES_MAX))
        .hybrid_cache_capacity(MEMORY_BYTES_MAX)
        .utf8_empty(false);
    let syntax = syntax::Config::new().unicode(false).utf8(false);
    Regex::builder().configure(config).syntax(syntax).build(text).map_err(|error| {
        // A syntax error first shows the whole pattern.
        let cause = error.source().unwrap_or(&error).to_string();
        cause.lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned()
    })
}

/// Spells out `\Q...\E`, which Java's `Pattern.quote` makes.
fn without_quotes(pattern: &str) -> String {
    let (mut text, mut rest) = (String::new(), pattern);
    while let Some((before, after)) = rest.split_once('\\') {
        text.push_str(before);
        if let Some(after) = after.strip_prefix('Q') {
            let quoted;
            (quoted, rest) = after.split_once("\\E").unwrap_or((after, ""));
            text.extend(quoted.bytes().map(|byte| format!("\\x{byte:02x}")));
        } else {
            let escaped;
            (escaped, rest) = after.split_at(after.chars().next().map_or(0, char::len_utf8));
            text.extend(["\\", escaped]);
        }
    }
    text + rest
}
