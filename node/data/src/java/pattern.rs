//! Java's regular expressions and replacements, translated for `fancy_regex`.

use std::fmt::Display;

use fancy_regex::Regex;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct PatternError(String);

fn wrong<T>(message: impl Display) -> Result<T, PatternError> {
    Err(PatternError(message.to_string()))
}

/// A regular expression in Java's syntax. A match that backtracks a million times is an error.
#[derive(Clone, Debug)]
pub struct Pattern {
    anywhere: Regex,
    whole: Regex,
}

/// What to put in the place of a match.
pub(crate) struct Replacement(Vec<Part>);

enum Part {
    Literal(char),
    Group(usize),
}

impl Pattern {
    pub fn new(java: &str) -> Result<Self, PatternError> {
        let source = translate(java)?;
        let anywhere = Regex::new(&source).or_else(wrong)?;
        Ok(Self { anywhere, whole: Regex::new(&format!(r"\A(?:{source})\z")).or_else(wrong)? })
    }

    /// Whether it matches all of the text.
    pub fn matches(&self, text: &str) -> Result<bool, PatternError> {
        self.whole.is_match(text).or_else(wrong)
    }

    /// Reads `$1`, `${name}`, and `\` before a character that stands for itself.
    pub(crate) fn replacement(&self, mut text: &str) -> Result<Replacement, PatternError> {
        let mut parts = Vec::new();
        while let Some(next) = pop(&mut text) {
            parts.push(match next {
                '\\' => Part::Literal(escaped(&mut text)?),
                '$' => Part::Group(self.group(&mut text)?),
                _ => Part::Literal(next),
            });
        }
        Ok(Replacement(parts))
    }

    fn group(&self, text: &mut &str) -> Result<usize, PatternError> {
        if let Some(name) = braced(text) {
            let place = self.anywhere.capture_names().position(|it| it == Some(name));
            return place.map_or_else(|| wrong(format!("there is no group named '{name}'")), Ok);
        }
        // As many digits as still name a group.
        let number = |digits| text.get(..digits).filter(|it| !it.starts_with('+'))?.parse().ok();
        let longest = (1..)
            .map_while(|digits| Some((digits, number(digits)?)))
            .take_while(|&(_, group)| group < self.anywhere.captures_len())
            .last();
        let Some((digits, group)) = longest else {
            return wrong("'$' must be followed by a group of the regex, as in $1 or ${name}");
        };
        *text = &text[digits..];
        Ok(group)
    }

    pub(crate) fn replace_first(
        &self,
        text: &str,
        replacement: &Replacement,
    ) -> Result<String, PatternError> {
        let groups = self.anywhere.captures(text).or_else(wrong)?;
        let group = |number| groups.as_ref()?.get(number);
        let Some(found) = group(0) else { return Ok(text.into()) };
        let mut replaced = text[..found.start()].to_owned();
        for part in &replacement.0 {
            match *part {
                Part::Literal(literal) => replaced.push(literal),
                Part::Group(number) => replaced.extend(group(number).map(|it| it.as_str())),
            }
        }
        Ok(replaced + &text[found.end()..])
    }
}

fn pop(text: &mut &str) -> Option<char> {
    let first = text.chars().next()?;
    *text = &text[first.len_utf8()..];
    Some(first)
}

fn escaped(text: &mut &str) -> Result<char, PatternError> {
    pop(text).map_or_else(|| wrong("it ends in a lone backslash"), Ok)
}

fn braced<'a>(text: &mut &'a str) -> Option<&'a str> {
    let inside;
    (inside, *text) = text.strip_prefix('{')?.split_once('}')?;
    Some(inside)
}

fn literal(character: char) -> String {
    format!(r"\x{{{:x}}}", u32::from(character))
}

/// Spells out what the two dialects read differently, and refuses what only one of them has.
fn translate(mut java: &str) -> Result<String, PatternError> {
    let (mut source, mut classes_open) = (String::new(), 0_usize);
    while let Some(next) = pop(&mut java) {
        match next {
            '\\' => source += &escape(&mut java)?,
            '[' => {
                classes_open += 1;
                source.push('[');
                if java.starts_with('^') {
                    source.extend(pop(&mut java));
                }
                // First in a class, these stand for themselves, and `[:` opens no POSIX class.
                if java.starts_with([']', ':']) {
                    source.extend(pop(&mut java).map(literal));
                }
            }
            ']' if classes_open > 0 => {
                classes_open -= 1;
                source.push(']');
            }
            '~' => source += &literal(next),
            '-' if classes_open > 0 && java.starts_with('-') => {
                return wrong("write a hyphen beside another in a class as \\-");
            }
            '{' if classes_open == 0 && !java.starts_with(|it: char| it.is_ascii_digit()) => {
                return wrong("write a brace that begins no repetition as \\{");
            }
            '(' if classes_open == 0 => {
                let mut flags = java.strip_prefix('?').unwrap_or_default().chars();
                let unknown = flags.find(|&it| !"ims-".contains(it));
                if let Some(flag) = unknown.filter(|it| !":=!<>)".contains(*it)) {
                    return wrong(format!("(?{flag} is not supported; the flags are i, m and s"));
                }
                source.push('(');
            }
            _ => source.push(next),
        }
    }
    Ok(source)
}

/// What follows a backslash.
fn escape(java: &mut &str) -> Result<String, PatternError> {
    let class = |members: &str, letter: char| {
        format!("[{}{members}]", if letter.is_ascii_uppercase() { "^" } else { "" })
    };
    let letter = escaped(java)?;
    Ok(match letter {
        // In Java these are ASCII.
        'd' | 'D' => class("0-9", letter),
        'w' | 'W' => class("0-9A-Za-z_", letter),
        's' | 'S' => class(r"\x09-\x0d\x20", letter),
        'h' | 'H' => class(r"\t\p{Zs}", letter),
        'v' | 'V' => class(r"\x0a-\x0d\x{85}\x{2028}\x{2029}", letter),
        'p' | 'P' => {
            let name = braced(java).map(String::from).or_else(|| pop(java).map(String::from));
            class(&property(&name.unwrap_or_default())?, letter)
        }
        'Q' => {
            let quoted;
            (quoted, *java) = java.split_once(r"\E").unwrap_or((java, ""));
            quoted.chars().map(literal).collect()
        }
        'Z' => r"(?=\n?\z)".into(),
        'e' => literal('\x1b'),
        'A' | 'z' | 'b' | 'B' | 'k' | 'a' | 'f' | 'n' | 'r' | 't' | 'u' | 'x' | '1'..='9' => {
            format!(r"\{letter}")
        }
        _ if letter.is_ascii_alphanumeric() => {
            return wrong(format!(r"\{letter} is not supported"));
        }
        _ => literal(letter),
    })
}

/// The members of a class for `\p{name}`.
fn property(name: &str) -> Result<String, PatternError> {
    let posix = "Lower Upper ASCII Alpha Digit Alnum Punct Graph Print Blank Cntrl XDigit Space";
    if posix.split(' ').any(|it| it == name) {
        Ok(format!("[:{}:]", name.to_ascii_lowercase()))
    } else if name.starts_with("In") || name.starts_with("java") {
        wrong(format!(r"\p{{{name}}} is not supported"))
    } else {
        Ok(format!(r"\p{{{}}}", name.strip_prefix("Is").unwrap_or(name)))
    }
}
