//! What the leader and a follower of one partition say to each other.
//!
//! A follower opens with [`Follow`]. The leader answers with a [`Correction`], or starts to
//! [`Push`] records, which the follower [`Ack`]s. Any message may come late or twice: each names its
//! leader epoch, and the leader's name the `round` of the `Follow` that they answer.

use millrace_metadata::BrokerEpoch;
use millrace_wire::{LeaderEpoch, Offset};
use serde::{Deserialize, Serialize};

use crate::EpochEnd;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Follow {
    pub leader_epoch: LeaderEpoch,
    pub broker_epoch: BrokerEpoch,
    /// Rises with every `Follow` of one process in one leader epoch.
    pub round: u32,
    pub start: Offset,
    pub end: Offset,
    pub last_epoch: Option<LeaderEpoch>,
    /// As in [`Ack`].
    pub stored: Offset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ack {
    pub leader_epoch: LeaderEpoch,
    pub broker_epoch: BrokerEpoch,
    /// The follower holds all before this as durably as the topic demands.
    pub stored: Offset,
    /// The follower has deleted all before this, and will not serve it again.
    pub start: Offset,
}

/// Heads the records that start at `from`. There may be none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Push {
    pub leader_epoch: LeaderEpoch,
    pub round: u32,
    pub from: Offset,
    pub high_watermark: Offset,
    pub start: Offset,
}

/// The follower's log is no prefix of the leader's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Correction {
    pub leader_epoch: LeaderEpoch,
    pub round: u32,
    /// Where the leader's log leaves the follower's last epoch. `None` if the follower has nothing
    /// that the leader could build on.
    pub shared: Option<EpochEnd>,
    pub start: Offset,
    /// The epoch of the record before `start`.
    pub epoch_before_start: Option<LeaderEpoch>,
}
