//! One member of a classic group.

use std::time::{Duration, Instant};

use bytes::Bytes;
use millrace_wire::stored::{ClassicMemberValue, Protocol};
use millrace_wire::{ErrorCode, Str};

use crate::groups::turn::millis;
use crate::groups::{Ticket, Turn};

/// A member, its stored form, and their places in maps.
pub(super) const MEMBER_BYTES: usize = 2 * size_of::<Member>() + size_of::<ClassicMemberValue>();

/// What a member says about itself when it joins.
#[derive(Clone)]
pub(in crate::groups) struct Terms {
    pub(in crate::groups) instance_id: Option<Str>,
    pub(in crate::groups) client_id: Str,
    pub(in crate::groups) client_host: Str,
    pub(in crate::groups) session_timeout_ms: i32,
    pub(in crate::groups) rebalance_timeout_ms: i32,
    /// In the order of its preference.
    pub(in crate::groups) protocols: Vec<Protocol>,
}

impl Terms {
    pub(super) fn offers(&self, protocol: &Str) -> bool {
        self.protocols.iter().any(|it| it.name == *protocol)
    }

    pub(in crate::groups) fn metadata(&self, protocol: &Str) -> Bytes {
        let found = self.protocols.iter().find(|it| it.name == *protocol);
        found.map_or(Bytes::new(), |it| it.metadata.clone())
    }

    pub(in crate::groups) fn size_bytes(&self) -> usize {
        let protocol = |it: &Protocol| size_of::<Protocol>() + it.name.len() + it.metadata.len();
        // The member's id begins with one of these.
        let names = self.client_id.len() + self.instance_id.as_ref().map_or(0, |it| it.len());
        MEMBER_BYTES + 2 * names + self.protocols.iter().map(protocol).sum::<usize>()
    }

    pub(super) fn session(&self) -> Duration {
        millis(self.session_timeout_ms)
    }
}

pub(in crate::groups) struct Member {
    pub(in crate::groups) terms: Terms,
    pub(in crate::groups) assignment: Bytes,
    pub(super) heard: Instant,
    pub(super) joining: Option<Ticket>,
    pub(super) syncing: Option<Ticket>,
    /// It has joined this generation, and must ask for its assignment by then.
    pub(super) sync_due: Option<Instant>,
}

impl Member {
    pub(super) fn new(terms: Terms, assignment: Bytes, now: Instant) -> Self {
        Self { terms, assignment, heard: now, joining: None, syncing: None, sync_due: None }
    }

    pub(super) fn restore(stored: &ClassicMemberValue, protocol: &Str, now: Instant) -> Self {
        let terms = Terms {
            instance_id: stored.instance_id.clone(),
            client_id: stored.client_id.clone(),
            client_host: stored.client_host.clone(),
            session_timeout_ms: stored.session_timeout_ms,
            rebalance_timeout_ms: stored.rebalance_timeout_ms,
            protocols: vec![Protocol {
                name: protocol.clone(),
                metadata: stored.subscription.clone(),
            }],
        };
        Self::new(terms, stored.assignment.clone(), now)
    }

    pub(super) fn to_value(&self, id: &Str, protocol: &Str) -> ClassicMemberValue {
        ClassicMemberValue {
            member_id: id.clone(),
            instance_id: self.terms.instance_id.clone(),
            client_id: self.terms.client_id.clone(),
            client_host: self.terms.client_host.clone(),
            rebalance_timeout_ms: self.terms.rebalance_timeout_ms,
            session_timeout_ms: self.terms.session_timeout_ms,
            subscription: self.terms.metadata(protocol),
            assignment: self.assignment.clone(),
        }
    }

    /// A member that waits for the coordinator cannot send heartbeats.
    pub(super) fn deadline(&self) -> Option<Instant> {
        let waits = self.joining.is_some() || self.syncing.is_some();
        (!waits).then(|| self.heard + self.terms.session()).into_iter().chain(self.sync_due).min()
    }

    pub(super) fn turn_away(&mut self, turn: &mut Turn<'_>, id: &Str, code: ErrorCode) {
        if let Some(ticket) = self.joining.take() {
            turn.refuse_join(ticket, id, code);
        }
        self.refuse_sync(turn, code);
    }

    pub(super) fn refuse_sync(&mut self, turn: &mut Turn<'_>, code: ErrorCode) {
        if let Some(ticket) = self.syncing.take() {
            self.heard = turn.now.instant;
            turn.refuse_sync(ticket, code);
        }
    }
}
