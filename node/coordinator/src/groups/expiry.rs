//! Deletes the offsets that nobody will ask for again, and the groups that are left with nothing.

use millrace_wire::Uuid;

use super::classic::Phase;
use super::{Group, Groups, Kind, Turn};

impl Groups {
    /// Call it at every [`Settings::retention_interval`](super::Settings).
    pub fn expire(&mut self, turn: &mut Turn<'_>) {
        self.for_each(turn, Group::expire);
    }

    /// Deletes the offsets of deleted topics. It is cheap if no topic has gone since the last call.
    pub fn forget_deleted_topics(&mut self, turn: &mut Turn<'_>) {
        let image = turn.image;
        if self.seen_removals.replace(image.topic_removals()) != Some(image.topic_removals()) {
            self.for_each(turn, |group, turn| {
                let is_gone = |id| id != Uuid::ZERO && image.topic(id).is_none();
                group.offsets.delete_where(turn, |_, offset| is_gone(offset.topic_id));
            });
        }
    }
}

impl Group {
    fn expire(&mut self, turn: &mut Turn<'_>) {
        let idle_since_ms = match &self.kind {
            Kind::Classic(classic) if classic.phase == Phase::Empty => {
                classic.stored.as_ref().map(|stored| stored.state_timestamp)
            }
            Kind::Classic(classic) if classic.phase != Phase::Stable => return,
            Kind::Consumer(consumer) if consumer.members.is_empty() => Some(consumer.changed_ms),
            Kind::Classic(_) | Kind::Consumer(_) => None,
        };
        let Some(subscribed) = self.subscribed(turn.image) else { return };
        let oldest_kept_ms = turn.now.unix_ms.saturating_sub(turn.settings.retention_ms);
        if !self.offsets.is_in_transaction() {
            self.offsets.delete_where(turn, |(topic, _), offset| {
                let used_ms = offset.commit_timestamp.max(idle_since_ms.unwrap_or_default());
                used_ms <= oldest_kept_ms && !subscribed.contains(topic)
            });
        }
        let is_awaited =
            matches!(&self.kind, Kind::Classic(classic) if !classic.invited.is_empty());
        if self.offsets.is_empty() && !self.has_members() && !is_awaited {
            self.dissolve(turn);
        }
    }
}
