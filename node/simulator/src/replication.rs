//! A process's part in replication: carries the rules' messages, and obeys what they return.

use millrace_metadata::PartitionId;
use millrace_replica::{Answer, Reaction, Repair};
use millrace_wire::Offset;

use crate::broker::Process;
use crate::disk::{Disk, marker_in};
use crate::network::{Message, Node, Port};
use crate::world::Around;

impl Process {
    pub(crate) fn follow(&mut self, id: PartitionId, around: &mut Around<'_>) {
        let (Some(replica), Some(epoch)) = (self.replicas.get_mut(&id), self.epoch) else { return };
        if let (Some(leader), Some(follow)) = (replica.leader_followed(), replica.follow(epoch)) {
            self.acked.remove(&id);
            let port = *self.leaders.entry(leader).or_insert(around.port_of(leader));
            around.network.send(self.port, port, Message::Follow(id, follow));
        }
    }

    /// Follows anew wherever a connection has broken, or its leader has restarted.
    pub(crate) fn reconnect(&mut self, around: &mut Around<'_>) {
        for (leader, port) in self.leaders.clone() {
            let broken = around.network.broken.remove(&(self.port.node, port.node));
            if broken || port != around.port_of(leader) {
                self.leaders.remove(&leader);
                let following = self
                    .replicas
                    .iter()
                    .filter(|(_, replica)| replica.leader_followed() == Some(leader));
                for id in following.map(|(id, _)| *id).collect::<Vec<_>>() {
                    self.follow(id, around);
                }
            }
        }
    }

    pub(crate) fn replicate(
        &mut self,
        from: Port,
        message: Message,
        disk: &mut Disk,
        around: &mut Around<'_>,
    ) {
        let Node::Broker(peer) = from.node else { return };
        let now = around.network.now();
        match message {
            Message::Follow(id, follow) => {
                match self.replicas.get_mut(&id).map(|replica| replica.on_follow(peer, follow, now))
                {
                    None | Some(Answer::Early) => {
                        let newest = self.early.entry((id, peer)).or_insert((from, follow));
                        let order = |it: &millrace_replica::Follow| {
                            (it.leader_epoch, it.broker_epoch, it.round)
                        };
                        if order(&follow) > order(&newest.1) {
                            *newest = (from, follow);
                        }
                    }
                    Some(Answer::Accepted) => _ = self.followers.insert((id, peer), from),
                    Some(Answer::Correct(correction)) => {
                        around.network.send(self.port, from, Message::Correct(id, correction))
                    }
                    Some(Answer::Stale) => {}
                }
            }
            Message::Ack(id, ack) => {
                if let Some(replica) = self.replicas.get_mut(&id) {
                    replica.on_ack(peer, ack, now);
                }
            }
            Message::Push(id, push, batches) => {
                let (Some(replica), Some(log)) =
                    (self.replicas.get_mut(&id), disk.logs.get_mut(&id))
                else {
                    return;
                };
                match replica.on_push(&push) {
                    Reaction::Ignore => {}
                    Reaction::FollowAgain => self.follow(id, around),
                    Reaction::Append => {
                        assert!(
                            replica.fits(batches.iter().copied()),
                            "a leader's batches fit its followers' logs"
                        );
                        for batch in batches {
                            log.push(batch);
                            replica.appended(&batch, marker_in(&batch), now, 0);
                        }
                        let start = replica.took(&push);
                        replica.advance_start(start);
                        log.start = replica.span().start;
                    }
                }
            }
            Message::Correct(id, correction) => {
                let (Some(replica), Some(log)) =
                    (self.replicas.get_mut(&id), disk.logs.get_mut(&id))
                else {
                    return;
                };
                let Some(repair) = replica.on_correction(&correction) else { return };
                match repair {
                    Repair::Truncate(end) => {
                        around.tally.truncations += 1;
                        log.truncate(end);
                    }
                    Repair::Reset(start, _) => {
                        around.tally.resets += 1;
                        log.reset(start);
                    }
                }
                replica.repaired(repair, log.span(), log.history());
                log.checkpoint(replica);
                self.follow(id, around);
            }
            _ => unreachable!("brokers send each other nothing else"),
        }
    }

    pub(crate) fn send_records_and_acks(&mut self, disk: &Disk, around: &mut Around<'_>) {
        for (&(id, follower), &port) in &self.followers {
            let Some(replica) = self.replicas.get_mut(&id) else { continue };
            loop {
                match replica.next_push(follower) {
                    Ok(None) => break,
                    Err(correction) => {
                        around.network.send(self.port, port, Message::Correct(id, correction))
                    }
                    Ok(Some(push)) => {
                        let log = &disk.logs[&id];
                        let next = log.end().min(push.from + around.network.rng.i64(1..=40));
                        let batches = (push.from.0..next.0)
                            .map(|offset| *log.at(Offset(offset)).expect("it is in the log"));
                        around.network.send(
                            self.port,
                            port,
                            Message::Push(id, push, batches.collect()),
                        );
                        assert!(replica.pushed(follower, &push, next), "nothing came between");
                    }
                }
            }
        }
        let Some(epoch) = self.epoch else { return };
        for (&id, replica) in &self.replicas {
            let leader = replica.leader_followed().and_then(|leader| self.leaders.get(&leader));
            if let (Some(&leader), Some(ack)) = (leader, replica.ack(epoch))
                && self.acked.insert(id, ack) != Some(ack)
            {
                around.network.send(self.port, leader, Message::Ack(id, ack));
            }
        }
    }
}
