//! Text that must not be shown.

use std::fmt;
use std::io::Read;

use ring::digest::{SHA256, digest};
use ring::rand::{SecureRandom, SystemRandom};
use subtle::ConstantTimeEq;

const FILE_BYTES_MAX: u64 = 4096;

/// It has no `Display`, hides itself in `Debug`, and compares in constant time.
#[derive(Clone, Default, Eq)]
pub struct Secret(String);

impl Secret {
    /// From a file of up to 4 KiB, without the mark and the line's end that an editor adds.
    pub fn read(path: &str) -> Result<Self, String> {
        let mut text = String::new();
        let read = std::fs::File::open(path)
            .and_then(|it| it.take(FILE_BYTES_MAX + 1).read_to_string(&mut text));
        match read.map_err(|cause| format!("cannot read {path:.200}: {cause}"))? as u64 {
            ..=FILE_BYTES_MAX => {
                Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into())
            }
            _ => Err(format!("{path:.200} is larger than {FILE_BYTES_MAX} bytes")),
        }
    }

    /// 128 random bits, as 32 hexadecimal digits.
    pub fn generate() -> Self {
        Self(format!("{:032x}", u128::from_be_bytes(random())))
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    /// The time that it takes tells nothing of either text, nor of their lengths being equal.
    pub fn is(&self, offered: &[u8]) -> bool {
        digest(&SHA256, self.0.as_bytes()).as_ref().ct_eq(digest(&SHA256, offered).as_ref()).into()
    }
}

impl<T: Into<String>> From<T> for Secret {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.is(other.0.as_bytes())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[hidden]")
    }
}

pub(crate) fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).expect("the kernel gives random bytes");
    bytes
}
