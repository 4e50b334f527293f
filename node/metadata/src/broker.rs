//! A broker's registration.

use std::fmt;
use std::str::FromStr;

use millrace_wire::{BrokerId, Uuid, distinct_number};
use serde::{Deserialize, Serialize};

distinct_number! {
    /// Names one registration of a broker. Every start of a process gets a higher one.
    BrokerEpoch(i64)
}

/// A host, by name or number, and a port.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}

/// The longest name that DNS allows.
const HOST_BYTES_MAX: usize = 253;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("'{0}' is not HOST:PORT, with a port up to 65535")]
pub struct ParseAddressError(String);

impl FromStr for Address {
    type Err = ParseAddressError;

    /// The host may be empty, which listeners take to mean every interface.
    fn from_str(text: &str) -> Result<Self, ParseAddressError> {
        let error = || ParseAddressError(text.to_owned());
        let (host, port) = text.rsplit_once(':').ok_or_else(error)?;
        let host = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
        let legal = |c: char| c.is_ascii_alphanumeric() || ".-_:%".contains(c);
        if host.len() > HOST_BYTES_MAX || !host.chars().all(legal) {
            return Err(error());
        }
        Ok(Self { host: host.to_owned(), port: port.parse().map_err(|_| error())? })
    }
}

/// Where the clients of one listener reach a broker.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    pub listener: String,
    pub address: Address,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BrokerState {
    /// Starting, or taken for dead. It leads nothing and is in no ISR.
    Fenced,
    Active,
    /// On its way out. It keeps only the partitions that have no successor.
    Draining,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Broker {
    pub id: BrokerId,
    pub epoch: BrokerEpoch,
    /// The process that registered.
    pub incarnation: Uuid,
    /// The data directory that it runs on.
    pub directory: Uuid,
    pub rack: Option<String>,
    pub endpoints: Vec<Endpoint>,
    /// Its controller listener, which carries all traffic between brokers.
    pub peer_address: Address,
    /// The newest metadata version that it can read.
    pub metadata_version_max: u16,
    pub state: BrokerState,
    /// How often this registration was fenced. A heartbeat lifts a fence only if it names this
    /// count, which proves that the broker has seen what the fence took from it.
    pub fences: u32,
    /// Set by a drain, and for good: this process never turns active again.
    pub barred: bool,
}

impl Broker {
    pub fn is_active(&self) -> bool {
        self.state == BrokerState::Active
    }

    pub fn is_fenced(&self) -> bool {
        self.state == BrokerState::Fenced
    }

    pub fn address(&self, listener: &str) -> Option<&Address> {
        let endpoint = self.endpoints.iter().find(|endpoint| endpoint.listener == listener)?;
        Some(&endpoint.address)
    }
}
