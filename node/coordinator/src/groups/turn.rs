//! What one operation on the groups is given, and what it leaves to be done.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use millrace_metadata::Image;
use millrace_metadata::access::Subject;
use millrace_wire::messages::join_group::JoinGroupResponse;
use millrace_wire::messages::sync_group::SyncGroupResponse;
use millrace_wire::{ErrorCode, Str, Uuid};

use super::group::GROUP_BYTES;
use super::{Change, Settings};
use crate::{Connection, Entry, Full, ID_BYTES_MAX, Now, Usage};

/// Who sent a request.
#[derive(Clone, Debug, Default)]
pub struct Caller {
    pub client_id: Str,
    /// As Kafka shows it: a slash, and the address.
    pub host: Str,
    pub connection: Connection,
    /// Of the request.
    pub version: i16,
    pub subject: Arc<Subject>,
}

/// Stands for a request that may have to wait for other members.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(pub u64);

/// The answer to a [`Ticket`]. Each gets exactly one.
#[derive(Clone, Debug)]
pub enum Deferred {
    Joined(JoinGroupResponse),
    Synced(SyncGroupResponse),
}

pub struct Turn<'a> {
    pub(super) now: Now,
    pub(super) image: &'a Image,
    pub(super) settings: &'a Settings,
    /// The group that is being worked on.
    pub(super) group: Str,
    /// Whether that group did not exist.
    pub(super) is_new: bool,
    /// What these groups held when the work on it began.
    pub(super) here: Usage,
    /// What the broker's other groups hold. The caller sets it.
    pub elsewhere: Usage,
    /// Set if something was refused for want of room.
    pub full: Option<Full>,
    rng: Rng,
    /// To be appended. The groups have already changed by them.
    pub entries: Vec<Entry>,
    pub replies: Vec<(Ticket, Deferred)>,
    /// What people may want to know, with the group that it is about.
    pub notices: Vec<(Str, String)>,
}

impl<'a> Turn<'a> {
    /// `seed` makes the ids of new members.
    pub fn new(now: Now, image: &'a Image, settings: &'a Settings, seed: u64) -> Self {
        let (entries, replies, notices) = Default::default();
        Self {
            now,
            image,
            settings,
            group: Str::EMPTY,
            is_new: false,
            here: Usage::default(),
            elsewhere: Usage::default(),
            full: None,
            rng: Rng::with_seed(seed),
            entries,
            replies,
            notices,
        }
    }

    pub fn image(&self) -> &'a Image {
        self.image
    }

    pub fn settings(&self) -> &'a Settings {
        self.settings
    }

    /// Decides whether the group may grow by so much.
    pub(super) fn admit(&mut self, bytes: usize) -> Result<(), Full> {
        let bytes = bytes + if self.is_new { GROUP_BYTES + self.group.len() } else { 0 };
        let admitted = self.settings.cap.admit(self.here + self.elsewhere, self.is_new, bytes);
        admitted.inspect_err(|&full| self.full = Some(full))
    }

    pub(super) fn log(&mut self, change: &Change) {
        self.entries.push(change.encode(&self.group));
    }

    pub(super) fn notify(&mut self, notice: String) {
        self.notices.push((self.group.clone(), notice));
    }

    pub(super) fn new_id(&mut self) -> Uuid {
        Uuid::from_random(self.rng.u128(..))
    }

    /// An id for a member of the classic protocol, shaped as Kafka's are.
    pub(super) fn new_member_id(&mut self, prefix: &str) -> Str {
        let prefix = &prefix[..prefix.floor_char_boundary(ID_BYTES_MAX / 2)];
        let hex = format!("{:032x}", u128::from_be_bytes(self.new_id().0));
        let parts = [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]];
        format!("{prefix}-{}", parts.join("-")).into()
    }

    pub(super) fn refuse_join(&mut self, ticket: Ticket, member_id: &Str, error_code: ErrorCode) {
        let member_id = member_id.clone();
        let response =
            JoinGroupResponse { error_code, member_id, protocol_name: None, ..Default::default() };
        self.replies.push((ticket, Deferred::Joined(response)));
    }

    pub(super) fn refuse_sync(&mut self, ticket: Ticket, error_code: ErrorCode) {
        let response = SyncGroupResponse { error_code, ..Default::default() };
        self.replies.push((ticket, Deferred::Synced(response)));
    }
}

pub(super) fn millis(number: i32) -> Duration {
    Duration::from_millis(number.max(0) as u64)
}
