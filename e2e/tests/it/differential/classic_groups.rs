//! The classic group protocol.

use millrace_wire::Str;
use millrace_wire::messages::heartbeat::HeartbeatRequest;
use millrace_wire::messages::join_group::{JoinGroupRequest, RequestProtocol};
use millrace_wire::messages::leave_group::{LeaveGroupRequest, MemberIdentity};
use millrace_wire::messages::sync_group::{RequestAssignment, SyncGroupRequest};

use super::peer::Peer;
use super::requests::*;

const GROUP: &str = "classic";

pub(super) fn joining(member: &str, protocols: &[&'static str]) -> JoinGroupRequest {
    let protocol =
        |&name: &&'static str| RequestProtocol { name: name.into(), metadata: name.into() };
    JoinGroupRequest {
        group_id: GROUP.into(),
        session_timeout_ms: TIMEOUT_MS,
        rebalance_timeout_ms: TIMEOUT_MS,
        member_id: member.into(),
        protocol_type: "other".into(),
        protocols: protocols.iter().map(protocol).collect(),
        ..Default::default()
    }
}

fn syncing(
    member: &str,
    generation_id: i32,
    protocol: &str,
    shares: &[(&str, &'static str)],
) -> SyncGroupRequest {
    let share = |&(id, share): &(&str, &'static str)| RequestAssignment {
        member_id: id.into(),
        assignment: share.into(),
    };
    SyncGroupRequest {
        group_id: GROUP.into(),
        generation_id,
        member_id: member.into(),
        group_instance_id: None,
        protocol_type: Some("other".into()),
        protocol_name: Some(protocol.into()),
        assignments: shares.iter().map(share).collect(),
    }
}

fn beat(member: &str, generation_id: i32) -> HeartbeatRequest {
    HeartbeatRequest {
        group_id: GROUP.into(),
        generation_id,
        member_id: member.into(),
        group_instance_id: None,
    }
}

fn leaving(member: &str, instance: Option<&str>) -> LeaveGroupRequest {
    let members = vec![MemberIdentity {
        member_id: member.into(),
        group_instance_id: instance.map(Into::into),
        reason: None,
    }];
    LeaveGroupRequest { group_id: GROUP.into(), member_id: member.into(), members }
}

pub(super) fn script(peer: &mut Peer) {
    provide(peer, "shared", 1, &[]);
    peer.ask("no group", &beat("m", 1));
    peer.ask("no group", &syncing("m", 1, "p", &[]));
    peer.ask("no group", &leaving("m", None));
    peer.ask("no group", &joining("m", &["p"]));
    peer.ask("no name", &JoinGroupRequest { group_id: Str::EMPTY, ..joining("", &["p"]) });
    peer.ask("short session", &JoinGroupRequest { session_timeout_ms: 1, ..joining("", &["p"]) });
    peer.ask("no protocols", &joining("", &[]));
    let first = one_member(peer);
    two_members(peer, &first);
    static_member(peer);
}

fn one_member(peer: &mut Peer) -> Str {
    let id = peer.ask("first", &joining("", &["p", "q"])).member_id;
    peer.ask("with its id", &joining(&id, &["p", "q"]));
    peer.ask("completing", &describing(GROUP));
    peer.ask("completing", &beat(&id, 1));
    peer.ask("completing", &commit(GROUP, &id, 1, "shared", 1));
    peer.ask("wrong generation", &syncing(&id, 2, "p", &[]));
    peer.ask("wrong protocol", &syncing(&id, 1, "q", &[]));
    peer.ask("leader", &syncing(&id, 1, "p", &[(&id, "all")]));
    peer.ask("again", &syncing(&id, 1, "p", &[]));
    peer.ask("stable", &describing(GROUP));
    peer.ask("classic", &describing_consumers(GROUP));
    list_groups(peer, &["stable"], &["CLASSIC"]);
    list_groups(peer, &["Empty", "nonsense"], &[]);
    for (step, member, generation) in
        [("member", &*id, 1), ("old", &id, 0), ("stranger", "m", 1), ("outsider", "", -1)]
    {
        peer.ask(step, &beat(member, generation));
        peer.ask(step, &commit(GROUP, member, generation, "shared", 1));
    }
    peer.ask("in use", &deleting(GROUP));
    peer.ask("in use", &forgetting(GROUP, "shared"));
    peer.ask("other protocol", &joining("", &["r"]));
    peer.ask(
        "other type",
        &JoinGroupRequest { protocol_type: "consumer".into(), ..joining("", &["p"]) },
    );
    id
}

fn two_members(peer: &mut Peer, first: &str) {
    let second = peer.ask("second", &joining("", &["q"])).member_id;
    let waiting = peer.begin(&joining(&second, &["q"]));
    peer.expect(&beat(first, 1), "REBALANCE_IN_PROGRESS");
    peer.ask("preparing", &commit(GROUP, first, 1, "shared", 2));
    peer.ask("preparing", &syncing(first, 1, "p", &[]));
    let mut joined = peer.send(&joining(first, &["p", "q"]));
    joined.members.sort_by_key(|member| member.member_id != first);
    peer.note("JoinGroup, the leader", &joined);
    let joined = waiting(peer);
    peer.note("JoinGroup, the follower", &joined);
    peer.ask("one share", &syncing(first, 2, "q", &[(&second, "second's"), ("stranger", "x")]));
    peer.ask("follower", &syncing(&second, 2, "q", &[]));
    peer.ask("an unchanged follower", &joining(&second, &["q"]));
    peer.ask_at(2, "stranger", &leaving("m", None));
    peer.ask("stranger", &leaving("m", None));
    peer.ask_at(2, "second", &leaving(&second, None));
    peer.ask("after a leave", &beat(first, 2));
    peer.ask("first", &leaving(first, None));
    peer.ask("empty", &describing(GROUP));
    peer.ask("empty", &committed(GROUP, None));
}

fn static_member(peer: &mut Peer) {
    let group_instance_id = Some(Str::from("i"));
    let joining = |id: &str| JoinGroupRequest {
        group_instance_id: group_instance_id.clone(),
        ..joining(id, &["p"])
    };
    let joined = peer.ask("static", &joining(""));
    let (old, generation) = (joined.member_id, joined.generation_id);
    peer.ask("static", &syncing(&old, generation, "p", &[(&old, "all")]));
    peer.ask_at(8, "replaced, before KIP-814", &joining(""));
    let new = peer.ask("replaced", &joining("")).member_id;
    peer.ask("replaced", &syncing(&new, generation, "p", &[]));
    peer.ask("fenced", &joining(&old));
    peer.ask(
        "fenced",
        &HeartbeatRequest {
            group_instance_id: group_instance_id.clone(),
            ..beat(&old, generation)
        },
    );
    let mut request = commit(GROUP, &old, generation, "shared", 3);
    request.group_instance_id = group_instance_id.clone();
    peer.ask("fenced", &request);
    peer.ask("fenced", &leaving(&old, Some("i")));
    peer.ask("no such instance", &leaving("", Some("j")));
    peer.ask("by an admin", &leaving("", Some("i")));
    peer.ask("empty", &deleting(GROUP));
}
