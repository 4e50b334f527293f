//! The tokens of JSON. Strings without escapes share the memory of the input.

use std::borrow::Cow;

use bytes::Bytes;

use crate::record::refuse;
use crate::{DEPTH_MAX, DataError, Str};

/// How many bytes a string can hold as they are: those before the first quote, backslash or control
/// character, and if so asked, before the first character of four bytes.
#[inline]
pub(super) fn plain_length<const STOPS_AT_WIDE: bool>(bytes: &[u8]) -> usize {
    const EACH: u64 = u64::MAX / 255;
    // Sets the top bit of the first byte that is below the limit, and of none before it.
    let below = |word: u64, limit: u64| word.wrapping_sub(EACH * limit) & !word;
    let (words, tail) = bytes.as_chunks();
    for (at, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let equal = |byte: u8| below(word ^ (EACH * u64::from(byte)), 1);
        let wide = if STOPS_AT_WIDE { below(!word, 0x10) } else { 0 };
        let found = (below(word, 0x20) | equal(b'"') | equal(b'\\') | wide) & (EACH << 7);
        if found != 0 {
            return at * 8 + found.trailing_zeros() as usize / 8;
        }
    }
    let stops = |&it: &u8| matches!(it, ..0x20 | b'"' | b'\\') || (STOPS_AT_WIDE && it >= 0xf0);
    words.len() * 8 + tail.iter().position(stops).unwrap_or(tail.len())
}

#[derive(Clone, Copy)]
pub(super) struct Scanner<'a> {
    input: &'a Bytes,
    rest: &'a [u8],
    depth: usize,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(input: &'a Bytes) -> Self {
        Self { input, rest: input.strip_prefix(b"\xef\xbb\xbf").unwrap_or(input), depth: 0 }
    }

    #[cold]
    pub(super) fn expected(&self, what: &str) -> DataError {
        DataError(format!(
            "expected {what} at byte {} of the JSON",
            self.input.len() - self.rest.len()
        ))
    }

    /// The next byte that is not white space.
    #[inline]
    pub(super) fn peek(&mut self) -> Option<u8> {
        while let [b' ' | b'\t' | b'\n' | b'\r', rest @ ..] = self.rest {
            self.rest = rest;
        }
        self.rest.first().copied()
    }

    #[inline]
    pub(super) fn take(&mut self, token: &[u8]) -> bool {
        self.peek();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    pub(super) fn end(&mut self) -> Result<(), DataError> {
        self.peek().map_or(Ok(()), |_| Err(self.expected("nothing more")))
    }

    /// Enters an array or an object, and says whether it has a member. An empty one is left at once.
    #[inline]
    pub(super) fn open(&mut self, bracket: u8) -> Result<bool, DataError> {
        let (what, close) = if bracket == b'[' { ("an array", b"]") } else { ("an object", b"}") };
        if !self.take(&[bracket]) {
            return Err(self.expected(what));
        }
        if self.depth == DEPTH_MAX {
            refuse!("the JSON is nested more than {DEPTH_MAX} deep");
        }
        let has_member = !self.take(close);
        self.depth += usize::from(has_member);
        Ok(has_member)
    }

    /// After a member, says whether another follows. If not, it leaves the array or object.
    #[inline]
    pub(super) fn more(&mut self, bracket: u8) -> Result<bool, DataError> {
        if self.take(b",") {
            Ok(true)
        } else if self.take(&[bracket]) {
            self.depth -= 1;
            Ok(false)
        } else {
            Err(self.expected(&format!("',' or '{}'", char::from(bracket))))
        }
    }

    /// A member's name and its colon.
    #[inline]
    pub(super) fn key(&mut self) -> Result<Cow<'a, [u8]>, DataError> {
        let name = self.unquoted()?;
        if self.take(b":") { Ok(name) } else { Err(self.expected("':'")) }
    }

    pub(super) fn string(&mut self) -> Result<Str, DataError> {
        let bytes = self.unquoted()?;
        self.text(bytes)
    }

    pub(super) fn text(&self, bytes: Cow<'a, [u8]>) -> Result<Str, DataError> {
        let bytes = match bytes {
            Cow::Borrowed(part) => self.input.slice_ref(part),
            Cow::Owned(own) => own.into(),
        };
        Str::from_utf8(bytes).map_err(|_| self.expected("UTF-8 in the string that ends"))
    }

    /// The bytes of a string, which are not yet known to be UTF-8.
    #[inline]
    pub(super) fn unquoted(&mut self) -> Result<Cow<'a, [u8]>, DataError> {
        if !self.take(b"\"") {
            return Err(self.expected("a string"));
        }
        let plain = self.plain();
        match self.rest {
            [b'"', rest @ ..] => {
                self.rest = rest;
                Ok(plain.into())
            }
            _ => self.unescaped(plain).map(Cow::Owned),
        }
    }

    #[inline]
    fn plain(&mut self) -> &'a [u8] {
        let plain;
        (plain, self.rest) = self.rest.split_at(plain_length::<false>(self.rest));
        plain
    }

    fn unescaped(&mut self, start: &[u8]) -> Result<Vec<u8>, DataError> {
        let mut bytes = Vec::with_capacity(start.len() + self.rest.len().min(256));
        bytes.extend_from_slice(start);
        loop {
            let (byte, rest) = match *self.rest {
                [b'"', ref rest @ ..] => {
                    self.rest = rest;
                    return Ok(bytes);
                }
                [b'\\', byte @ (b'"' | b'\\' | b'/'), ref rest @ ..] => (byte, rest),
                [b'\\', b'b', ref rest @ ..] => (8, rest),
                [b'\\', b'f', ref rest @ ..] => (12, rest),
                [b'\\', b'n', ref rest @ ..] => (b'\n', rest),
                [b'\\', b'r', ref rest @ ..] => (b'\r', rest),
                [b'\\', b't', ref rest @ ..] => (b'\t', rest),
                _ => {
                    self.code_units(&mut bytes)?;
                    bytes.extend_from_slice(self.plain());
                    continue;
                }
            };
            self.rest = rest;
            bytes.push(byte);
            bytes.extend_from_slice(self.plain());
        }
    }

    /// A run of `\uXXXX`. Half a surrogate pair becomes U+FFFD.
    fn code_units(&mut self, bytes: &mut Vec<u8>) -> Result<(), DataError> {
        let before = bytes.len();
        let units = std::iter::from_fn(|| {
            let (digits, rest) = self.rest.strip_prefix(br"\u")?.split_at_checked(4)?;
            let add = |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16);
            digits.iter().try_fold(0, add).inspect(|_| self.rest = rest)
        });
        for decoded in char::decode_utf16(units) {
            let character = decoded.unwrap_or(char::REPLACEMENT_CHARACTER);
            bytes.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
        if bytes.len() > before { Ok(()) } else { Err(self.expected("an escape or a quote")) }
    }

    /// A number's text, and whether it is only digits and a sign. Kafka allows leading zeros.
    pub(super) fn number(&mut self) -> Result<(&'a str, bool), DataError> {
        self.peek();
        let start = self.rest;
        self.digits(b"-")?;
        let after_whole = self.rest.len();
        if let [b'.', rest @ ..] = self.rest {
            self.rest = rest;
            self.digits(b"")?;
        }
        if let [b'e' | b'E', rest @ ..] = self.rest {
            self.rest = rest;
            self.digits(b"+-")?;
        }
        let text = str::from_utf8(&start[..start.len() - self.rest.len()]).unwrap_or_default();
        Ok((text, self.rest.len() == after_whole))
    }

    fn digits(&mut self, signs: &[u8]) -> Result<(), DataError> {
        let sign = usize::from(self.rest.first().is_some_and(|it| signs.contains(it)));
        let count = self.rest[sign..].iter().take_while(|it| it.is_ascii_digit()).count();
        self.rest = &self.rest[sign + count..];
        if count > 0 { Ok(()) } else { Err(self.expected("a number")) }
    }

    /// Passes over a value, and returns its text.
    pub(super) fn skip(&mut self) -> Result<&'a [u8], DataError> {
        let (first, start) = (self.peek(), self.rest);
        match first {
            Some(b'"') => drop(self.unquoted()?),
            Some(b'-' | b'0'..=b'9') => drop(self.number()?),
            Some(bracket @ (b'[' | b'{')) => {
                let mut more = self.open(bracket)?;
                while more {
                    if bracket == b'{' {
                        self.key()?;
                    }
                    self.skip()?;
                    more = self.more(if bracket == b'{' { b'}' } else { b']' })?;
                }
            }
            _ if self.take(b"null") || self.take(b"true") || self.take(b"false") => {}
            _ => return Err(self.expected("a value")),
        }
        Ok(&start[..start.len() - self.rest.len()])
    }

    /// Passes over a value, and returns a scanner that stands before it.
    pub(super) fn set_aside(&mut self) -> Result<Self, DataError> {
        let before = *self;
        self.skip().map(|_| before)
    }
}
