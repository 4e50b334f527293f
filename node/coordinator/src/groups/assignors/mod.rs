//! The coordinator's ways to share partitions among the members of a consumer group.

mod lag;
mod range;
mod uniform;

use std::collections::BTreeMap;

pub(super) use lag::{Pace, Position};
use millrace_wire::{Str, Uuid};

use super::partitions::Partitions;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Assignor {
    Uniform,
    Range,
    /// Starts out as `Uniform`, and then follows how the members keep up.
    Lag,
}

pub(super) struct Candidate<'a> {
    pub(super) id: &'a Str,
    pub(super) instance: Option<&'a Str>,
    /// What it subscribes to, each with its number of partitions.
    pub(super) topics: BTreeMap<Uuid, i32>,
    /// Its target so far.
    pub(super) held: &'a Partitions,
    /// The `lag` assignor has lately had to relieve it.
    pub(super) is_slow: bool,
}

impl Assignor {
    /// By its name, or by that of Kafka's class.
    pub fn named(name: &str) -> Option<Self> {
        match name.strip_prefix("org.apache.kafka.coordinator.group.assignor.").unwrap_or(name) {
            "uniform" | "UniformAssignor" => Some(Self::Uniform),
            "range" | "RangeAssignor" => Some(Self::Range),
            "lag" => Some(Self::Lag),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Range => "range",
            Self::Lag => "lag",
        }
    }

    /// Gives every partition of every subscribed topic to one of its subscribers.
    pub(super) fn assign(self, candidates: &[Candidate<'_>]) -> Vec<Partitions> {
        match self {
            Self::Range => range::assign(candidates),
            Self::Uniform => uniform::assign(candidates, |_| false),
            Self::Lag => uniform::assign(candidates, |candidate| candidate.is_slow),
        }
    }
}

/// Each topic with its number of partitions, and the places of its subscribers.
fn subscribers(candidates: &[Candidate<'_>]) -> BTreeMap<(Uuid, i32), Vec<usize>> {
    let mut subscribers = BTreeMap::<_, Vec<_>>::new();
    for (place, candidate) in candidates.iter().enumerate() {
        for (&topic, &count) in &candidate.topics {
            subscribers.entry((topic, count)).or_default().push(place);
        }
    }
    subscribers
}
