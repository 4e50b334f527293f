//! The group protocol of KIP-848.

use millrace_wire::Uuid;
use millrace_wire::messages::consumer_group_heartbeat::{
    ConsumerGroupHeartbeatRequest as Beat, TopicPartitions,
};
use millrace_wire::messages::join_group::JoinGroupRequest;

use super::classic_groups;
use super::peer::Peer;
use super::requests::*;

const GROUP: &str = "modern";
const TOPIC: &str = "spread";

fn beat(member: &str, member_epoch: i32) -> Beat {
    Beat { group_id: GROUP.into(), member_id: member.into(), member_epoch, ..Default::default() }
}

/// With `range`, whose result is fixed by the members' names.
fn joining(member: &str) -> Beat {
    Beat {
        rebalance_timeout_ms: TIMEOUT_MS,
        subscribed_topic_names: Some(vec![TOPIC.into()]),
        server_assignor: Some("range".into()),
        topic_partitions: Some(Vec::new()),
        ..beat(member, 0)
    }
}

fn owning(member: &str, epoch: i32, topic_id: Uuid, partitions: &[i32]) -> Beat {
    let owned = vec![TopicPartitions { topic_id, partitions: partitions.into() }];
    Beat { topic_partitions: Some(owned), ..beat(member, epoch) }
}

/// Returns the member's epoch. Millrace asks a member that waits for partitions to come back
/// sooner, so the interval is left out.
fn send(peer: &mut Peer, step: &str, request: &Beat) -> i32 {
    let mut response = peer.send(request);
    response.heartbeat_interval_ms = 0;
    peer.note(&format!("ConsumerGroupHeartbeat, {step}"), &response);
    response.member_epoch
}

fn describe(peer: &mut Peer, step: &str) {
    let mut described = peer.send(&describing_consumers(GROUP));
    described.groups[0].members.sort_by(|a, b| a.member_id.cmp(&b.member_id));
    peer.note(&format!("ConsumerGroupDescribe, {step}"), &described);
}

pub(super) fn script(peer: &mut Peer) {
    let topic = provide(peer, TOPIC, 2, &[]);
    for (step, request) in [
        ("no group", beat("a", 1)),
        ("leaving no group", beat("a", -1)),
        ("no name", Beat { group_id: " ".into(), ..joining("a") }),
        ("no member id", joining("")),
        ("no topics", Beat { subscribed_topic_names: None, ..joining("a") }),
        (
            "owns already",
            Beat { topic_partitions: owning("a", 0, topic, &[0]).topic_partitions, ..joining("a") },
        ),
        ("empty instance", Beat { instance_id: Some("".into()), ..joining("a") }),
        ("empty rack", Beat { rack_id: Some("".into()), ..joining("a") }),
        ("no such assignor", Beat { server_assignor: Some("x".into()), ..joining("a") }),
        ("bad pattern", Beat { subscribed_topic_regex: Some("[".into()), ..joining("a") }),
        ("away without an instance", beat("a", -2)),
        ("bad epoch", beat("a", -3)),
    ] {
        peer.ask(step, &request);
    }
    describe(peer, "no group");
    let epoch = peer.ask("first", &joining("a")).member_epoch;
    peer.ask("acknowledged", &owning("a", epoch, topic, &[0, 1]));
    peer.ask("stranger", &beat("z", epoch));
    peer.ask("ahead", &beat("a", epoch + 1));
    describe(peer, "stable");
    for version in [5, 6] {
        peer.ask_at(version, "not classic", &describing(GROUP));
    }
    list_groups(peer, &[], &["consumer"]);
    offsets(peer, epoch);
    let classic =
        JoinGroupRequest { group_id: GROUP.into(), ..classic_groups::joining("", &["p"]) };
    peer.ask("of another type", &classic);
    hand_over(peer, topic, epoch);
    static_member(peer);
    describe(peer, "empty");
    peer.ask("empty", &deleting(GROUP));
    let bare = Beat { subscribed_topic_names: Some(vec![TOPIC.into()]), ..beat("a", 0) };
    peer.differs(&bare, ["partitions: [0, 1]", "INVALID_REQUEST"]);
}

fn offsets(peer: &mut Peer, epoch: i32) {
    for (step, member, epoch) in [
        ("member", "a", epoch),
        ("ahead", "a", epoch + 1),
        ("behind", "a", epoch - 1),
        ("stranger", "z", epoch),
        ("outsider", "", -1),
    ] {
        peer.ask(step, &commit(GROUP, member, epoch, TOPIC, 1));
        let mut request = committed(GROUP, None);
        (request.groups[0].member_id, request.groups[0].member_epoch) =
            (Some(member.into()).filter(|_| epoch >= 0), epoch);
        peer.ask(step, &request);
    }
    peer.ask_at(8, "too old", &commit(GROUP, "a", epoch, TOPIC, 1));
    peer.ask("subscribed", &forgetting(GROUP, TOPIC));
    peer.ask("in use", &deleting(GROUP));
}

fn hand_over(peer: &mut Peer, topic: Uuid, first: i32) {
    let second = send(peer, "second", &joining("b"));
    send(peer, "told to give up", &beat("a", first));
    describe(peer, "reconciling");
    peer.ask("while giving up", &commit(GROUP, "a", first, TOPIC, 2));
    send(peer, "still waiting", &beat("b", second));
    send(peer, "has given up", &owning("a", first, topic, &[0]));
    send(peer, "the answer was lost", &owning("a", first, topic, &[0]));
    send(peer, "behind, with too much", &owning("a", first, topic, &[0, 1]));
    send(peer, "takes over", &beat("b", second));
    describe(peer, "shared");
    for member in ["a", "b", "b"] {
        peer.ask("leaving", &beat(member, -1));
    }
}

fn static_member(peer: &mut Peer) {
    let fixed = |request: Beat| Beat { instance_id: Some("i".into()), ..request };
    let epoch = peer.ask("static", &fixed(joining("s"))).member_epoch;
    peer.ask("taken", &fixed(joining("t")));
    peer.ask("fenced", &fixed(beat("t", epoch)));
    peer.ask("away", &fixed(beat("s", -2)));
    describe(peer, "away");
    peer.ask("back", &fixed(joining("t")));
    peer.ask("for good", &fixed(beat("t", -1)));
}
