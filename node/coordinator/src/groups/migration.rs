//! Carries a group with its members from one protocol to the other, as an application is rolled.

use millrace_wire::ErrorCode;
use millrace_wire::stored::{
    ClassicGroupValue, ClassicMemberValue, ConsumerAssignment, GroupEpochValue, Stored,
    TargetEpochValue, TargetValue,
};

use super::classic::{ClassicGroup, Phase};
use super::consumer::{ConsumerGroup, Current, Denial, Progress, read_classic};
use super::group::CONSUMER;
use super::partitions::{self, Partitions};
use super::{Change, Group, Kind, Turn};

impl Group {
    /// The consumer group that a heartbeat is for. Only a member that `joins` can bring it about.
    pub(super) fn as_consumer(
        &mut self,
        turn: &mut Turn<'_>,
        joins: bool,
    ) -> Result<&mut ConsumerGroup, Denial> {
        if let Kind::Classic(classic) = &self.kind {
            if !joins {
                let why = if self.is_void() { "does not exist" } else { "is not a consumer group" };
                return Err(not_found(turn, why));
            }
            let changes = upgrade(turn, classic)?;
            self.dissolve(turn);
            let mut consumer = Box::<ConsumerGroup>::default();
            changes.into_iter().for_each(|change| consumer.write(turn, change));
            self.kind = Kind::Consumer(consumer);
        }
        let Kind::Consumer(consumer) = &mut self.kind else { unreachable!("it was just made one") };
        Ok(consumer)
    }

    /// Once only classic members are left, and all have settled, one of them assigns again.
    pub(super) fn downgrade_if_due(&mut self, turn: &mut Turn<'_>) {
        let Some(stored) =
            self.consumer().filter(|_| turn.settings.downgrades).and_then(|it| downgrade(turn, it))
        else {
            return;
        };
        self.dissolve(turn);
        turn.log(&Change::Classic(Some(stored.clone())));
        let mut classic = ClassicGroup::restore(stored, turn.now.instant);
        classic.rebalance(turn);
        self.kind = Kind::Classic(classic.into());
    }
}

fn not_found(turn: &Turn<'_>, why: &str) -> Denial {
    Denial::Error(ErrorCode::GROUP_ID_NOT_FOUND, format!("the group {} {why}", turn.group))
}

fn upgrade(turn: &Turn<'_>, classic: &ClassicGroup) -> Result<Vec<Change>, Denial> {
    if classic.members.is_empty() {
        return Ok(Vec::new());
    }
    if !turn.settings.upgrades {
        return Err(not_found(
            turn,
            "is classic, and group.consumer.migration.policy allows no upgrade",
        ));
    }
    if classic.protocol_type != CONSUMER {
        return Err(not_found(turn, "is classic, and its members are not consumers"));
    }
    if classic.phase != Phase::Stable {
        let why = "the classic group is rebalancing, and is upgraded after that".into();
        return Err(Denial::Error(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS, why));
    }
    let unreadable = || not_found(turn, "is classic, and has an assignor with data of its own");
    let mut members = Vec::new();
    for (id, member) in &classic.members {
        let (subscription, owned) =
            read_classic(&member.terms, turn.image).ok_or_else(unreadable)?;
        let assignment = match &member.assignment {
            bytes if bytes.is_empty() => ConsumerAssignment::default(),
            bytes => ConsumerAssignment::from_bytes(bytes).map_err(|_| unreadable())?,
        };
        if assignment.user_data.is_some_and(|data| !data.is_empty()) {
            return Err(unreadable());
        }
        members.push((
            id,
            subscription,
            owned,
            partitions::from_names(&assignment.partitions, turn.image),
        ));
    }
    let all_assigned: Partitions =
        members.iter().flat_map(|(.., assigned)| assigned).copied().collect();
    let epoch = classic.generation;
    let mut changes = vec![Change::Epoch(Some(GroupEpochValue { epoch, metadata_hash: 0 }))];
    for (id, subscription, owned, assigned) in members {
        // A cooperative member may still be giving these up.
        let revoking: Partitions = owned.difference(&all_assigned).copied().collect();
        let progress = if revoking.is_empty() { Progress::Settled } else { Progress::Revoking };
        let target = TargetValue { partitions: partitions::to_ids(&assigned) };
        let current = Current { epoch, previous_epoch: epoch, progress, assigned, revoking };
        changes.extend([
            Change::Subscription(id.clone(), Some(subscription)),
            Change::Target(id.clone(), Some(target)),
            Change::Current(id.clone(), Some(current.to_value())),
        ]);
    }
    changes.push(Change::TargetEpoch(Some(TargetEpochValue { epoch })));
    Ok(changes)
}

fn downgrade(turn: &Turn<'_>, consumer: &ConsumerGroup) -> Option<ClassicGroupValue> {
    let (leader, first) = consumer.members.first_key_value()?;
    if !consumer.members.values().all(|it| it.is_classic() && it.due.is_none())
        || !consumer.is_settled()
    {
        return None;
    }
    let mut offered = first.subscription.classic.iter().flat_map(|terms| &terms.protocols);
    let protocol = &offered.find(|it| consumer.all_classic_offer(&it.name, None))?.name;
    let mut members = Vec::new();
    for (id, member) in &consumer.members {
        let (subscription, terms) = (&member.subscription, member.subscription.classic.as_ref()?);
        members.push(ClassicMemberValue {
            member_id: id.clone(),
            instance_id: subscription.instance_id.clone(),
            client_id: subscription.client_id.clone(),
            client_host: subscription.client_host.clone(),
            rebalance_timeout_ms: subscription.rebalance_timeout_ms,
            session_timeout_ms: terms.session_timeout_ms,
            subscription: terms.protocols.iter().find(|it| it.name == *protocol)?.metadata.clone(),
            assignment: member.classic_assignment(turn.image),
        });
    }
    Some(ClassicGroupValue {
        protocol_type: CONSUMER,
        generation: consumer.epoch,
        protocol: Some(protocol.clone()),
        leader: Some(leader.clone()),
        state_timestamp: turn.now.unix_ms,
        members,
    })
}
