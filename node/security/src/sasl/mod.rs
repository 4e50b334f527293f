//! The mechanisms PLAIN and SCRAM, for both sides, without I/O.

mod client;
mod jaas;
pub mod scram;
mod server;

use std::fmt;
use std::str::FromStr;

pub use client::{Client, Login};
pub use jaas::Jaas;
use millrace_wire::access::ScramMechanism;
pub use server::{Denied, Server, Step, Users};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mechanism {
    Plain,
    Scram(ScramMechanism),
}

impl Mechanism {
    pub const ALL: [Self; 3] =
        [Self::Plain, Self::Scram(ScramMechanism::Sha256), Self::Scram(ScramMechanism::Sha512)];

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::Scram(scram) => scram.name(),
        }
    }
}

impl FromStr for Mechanism {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let known = Self::ALL.into_iter().find(|it| it.name().eq_ignore_ascii_case(text.trim()));
        known.ok_or("expected PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
    }
}

impl fmt::Display for Mechanism {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
