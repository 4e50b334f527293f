//! Kafka's words for who may do what, and how much: ACLs, SCRAM credentials and quotas.
//!
//! Brokers store these types by position: new variants and fields go at the end.

mod acl;
mod quota;
mod scram;

pub use acl::{
    Acl, AclFilter, CLUSTER_NAME, Operation, PatternFilter, PatternType, Permission, ResourceType,
    WILDCARD,
};
pub use quota::{Quota, QuotaEntity, QuotaKey, QuotaName};
pub use scram::{ScramCredential, ScramMechanism};

/// A message, or a person, has used a word or a number that stands for nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Unrecognized(String);

/// Declares an enum whose variants have numbers in messages, and names for people.
macro_rules! coded {
    ($(#[$doc:meta])* $name:ident, $what:literal: $($variant:ident = $code:literal $text:literal),*) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($variant),*
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub const fn code(self) -> i8 {
                match self {
                    $(Self::$variant => $code),*
                }
            }

            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text),*
                }
            }

            pub fn from_code(code: i8) -> Result<Self, super::Unrecognized> {
                let known = Self::ALL.iter().copied().find(|it| it.code() == code);
                known.ok_or_else(|| super::Unrecognized(format!("{code} is no {}", $what)))
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        /// Case, dashes and underscores make no difference.
        impl std::str::FromStr for $name {
            type Err = super::Unrecognized;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let bare = |text: &str| text.trim().replace(['-', '_'], "").to_ascii_lowercase();
                Self::ALL.iter().copied().find(|it| bare(it.name()) == bare(text)).ok_or_else(|| {
                    let known = [$($text),*].join(", ");
                    super::Unrecognized(format!("{text:.100} is no {}: there are {known}", $what))
                })
            }
        }
    };
}
use coded;
