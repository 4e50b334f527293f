//! The file that says whose a data directory is.

use std::path::Path;

use millrace_wire::batch::crc32c;
use millrace_wire::{BrokerId, Uuid};
use rustix::rand::{GetRandomFlags, getrandom};

use crate::error::{Attempt, IoError};
use crate::{OpenError, durable};

/// Not Kafka's `meta.properties`, so that neither broker takes the other's directory for its own.
pub(crate) const IDENTITY_FILE: &str = "millrace.properties";
pub(crate) const FORMAT_VERSION: u32 = 1;
const CHECKSUM_KEY: &str = "checksum=";

/// Who a data directory belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    pub node_id: BrokerId,
    /// Tells this disk from any other that the node has had.
    pub directory_id: Uuid,
    /// Unknown until the node has formed or joined a cluster.
    pub cluster_id: Option<Uuid>,
}

impl Identity {
    pub(crate) fn read(directory: &Path) -> Result<Option<Self>, OpenError> {
        let path = directory.join(IDENTITY_FILE);
        let Some(bytes) = durable::read(&path)? else { return Ok(None) };
        let text = String::from_utf8_lossy(&bytes);
        // A newer format may have another checksum too.
        match property(&text, "format.version").and_then(|version| version.parse().ok()) {
            Some(version) if version > FORMAT_VERSION => Err(OpenError::Newer { path, version }),
            _ => Self::parse(&text).map(Some).ok_or(OpenError::Damaged(path)),
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let (text, checksum) = text.rsplit_once(CHECKSUM_KEY)?;
        if u32::from_str_radix(checksum.trim_end(), 16).ok()? != crc32c(text.as_bytes()) {
            return None;
        }
        Some(Self {
            node_id: BrokerId(property(text, "node.id")?.parse().ok()?),
            directory_id: property(text, "directory.id")?.parse().ok()?,
            cluster_id: property(text, "cluster.id").map(str::parse).transpose().ok()?,
        })
    }

    pub(crate) fn write(&self, directory: &Path) -> Result<(), IoError> {
        let Self { node_id, directory_id, cluster_id } = self;
        let cluster = cluster_id.map(|id| format!("cluster.id={id}\n")).unwrap_or_default();
        let text = format!(
            "format.version={FORMAT_VERSION}\nnode.id={node_id}\n\
             directory.id={directory_id}\n{cluster}"
        );
        let text = format!("{text}{CHECKSUM_KEY}{:08x}\n", crc32c(text.as_bytes()));
        durable::replace(directory, IDENTITY_FILE, text.as_bytes())
    }
}

fn property<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='))
}

/// A fresh id for the directory at `path`.
pub(crate) fn random_id(path: &Path) -> Result<Uuid, IoError> {
    let mut bytes = [0; 16];
    getrandom(&mut bytes, GetRandomFlags::empty()).to("draw a random id for", path)?;
    Ok(Uuid::from_random(u128::from_be_bytes(bytes)))
}
