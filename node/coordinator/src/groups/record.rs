//! The records of `__consumer_offsets`, in Kafka's formats.

use bytes::Bytes;
use millrace_wire::stored::{
    ClassicGroupValue, CurrentValue, GroupEpochValue, GroupKey, OffsetValue, Stored,
    SubscriptionValue, TargetEpochValue, TargetValue, leading_number,
};
use millrace_wire::{DecodeError, Str};

use super::offsets::Place;
use crate::Entry;

const OFFSET: i16 = 1;
const CLASSIC: i16 = 2;
const EPOCH: i16 = 3;
const SUBSCRIPTION: i16 = 5;
const TARGET_EPOCH: i16 = 6;
const TARGET: i16 = 7;
const CURRENT: i16 = 8;

/// A change to one group. `None` deletes.
pub(super) enum Change {
    Offset(Place, Option<OffsetValue>),
    Classic(Option<ClassicGroupValue>),
    Epoch(Option<GroupEpochValue>),
    Subscription(Str, Option<SubscriptionValue>),
    TargetEpoch(Option<TargetEpochValue>),
    Target(Str, Option<TargetValue>),
    Current(Str, Option<CurrentValue>),
}

impl Change {
    pub(super) fn is_deletion(&self) -> bool {
        matches!(
            self,
            Self::Offset(_, None)
                | Self::Classic(None)
                | Self::Epoch(None)
                | Self::Subscription(_, None)
                | Self::TargetEpoch(None)
                | Self::Target(_, None)
                | Self::Current(_, None)
        )
    }

    pub(super) fn encode(&self, group: &Str) -> Entry {
        fn bytes(value: &Option<impl Stored>) -> Option<Bytes> {
            value.as_ref().map(|value| value.to_bytes().into())
        }
        let mut key = GroupKey { group: group.clone(), ..GroupKey::default() };
        match self {
            Self::Offset(place, _) => (key.topic, key.partition) = place.clone(),
            Self::Subscription(member, _) | Self::Target(member, _) | Self::Current(member, _) => {
                key.member = member.clone();
            }
            Self::Classic(_) | Self::Epoch(_) | Self::TargetEpoch(_) => {}
        }
        let (kind, value) = match self {
            Self::Offset(_, value) => (OFFSET, bytes(value)),
            Self::Classic(value) => (CLASSIC, bytes(value)),
            Self::Epoch(value) => (EPOCH, bytes(value)),
            Self::Subscription(_, value) => (SUBSCRIPTION, bytes(value)),
            Self::TargetEpoch(value) => (TARGET_EPOCH, bytes(value)),
            Self::Target(_, value) => (TARGET, bytes(value)),
            Self::Current(_, value) => (CURRENT, bytes(value)),
        };
        Entry { key: key.to_bytes(kind).into(), value }
    }

    /// The group and its change. A type of record that a later release has added gives `None`.
    pub(super) fn decode(entry: &Entry) -> Result<Option<(Str, Self)>, DecodeError> {
        fn value<S: Stored>(entry: &Entry) -> Result<Option<S>, DecodeError> {
            entry.value.as_ref().map(S::from_bytes).transpose()
        }
        if leading_number(&entry.key)? > CURRENT {
            return Ok(None);
        }
        let (kind, key) = GroupKey::from_bytes(&entry.key)?;
        let change = match kind {
            OFFSET => Self::Offset((key.topic, key.partition), value(entry)?),
            CLASSIC => Self::Classic(value(entry)?),
            EPOCH => Self::Epoch(value(entry)?),
            SUBSCRIPTION => Self::Subscription(key.member, value(entry)?),
            TARGET_EPOCH => Self::TargetEpoch(value(entry)?),
            TARGET => Self::Target(key.member, value(entry)?),
            CURRENT => Self::Current(key.member, value(entry)?),
            _ => return Ok(None),
        };
        Ok(Some((key.group, change)))
    }
}
