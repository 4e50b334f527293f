//! Kafka's four security protocols.

use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Protocol {
    pub has_tls: bool,
    pub has_sasl: bool,
}

impl Protocol {
    pub const PLAINTEXT: Self = Self { has_tls: false, has_sasl: false };
    pub const NAMES: [&str; 4] = ["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"];
}

impl FromStr for Protocol {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let nth = Self::NAMES.iter().position(|name| name.eq_ignore_ascii_case(text.trim()));
        let nth = nth.ok_or("expected PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL")?;
        Ok(Self { has_tls: nth % 2 == 1, has_sasl: nth >= 2 })
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::NAMES[usize::from(self.has_tls) + 2 * usize::from(self.has_sasl)])
    }
}
