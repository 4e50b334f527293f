//! The bound on the memory of groups.

use std::time::Duration;

use millrace_coordinator::Usage;
use millrace_coordinator::groups::{Commit, Deferred, Groups, Ticket};
use millrace_wire::ErrorCode;
use millrace_wire::messages::join_group::{JoinGroupRequest, RequestProtocol};

use crate::stage::{Consumer, Stage};

const OK: Option<ErrorCode> = Some(ErrorCode::NONE);
const CAP_BYTES: usize = 100_000;

fn capped() -> Stage {
    let mut stage = Stage::new();
    stage.settings.cap.bytes.1 = CAP_BYTES;
    stage.settings.classic_initial_delay = Duration::ZERO;
    stage
}

fn outsider(producer: Option<i64>) -> Commit {
    Commit { epoch: -1, producer, ..Default::default() }
}

fn join(stage: &mut Stage, group: &str, metadata_bytes: usize) -> ErrorCode {
    let metadata = vec![0; metadata_bytes].into();
    let request = JoinGroupRequest {
        group_id: group.into(),
        group_instance_id: Some("i".into()),
        session_timeout_ms: 10_000,
        protocol_type: "test".into(),
        protocols: vec![RequestProtocol { name: "p".into(), metadata }],
        ..Default::default()
    };
    let caller = stage.caller("client", 5);
    stage.turn(None, |groups, turn| groups.join(turn, &caller, Ticket(0), &request));
    let Some((_, Deferred::Joined(response))) = stage.replies.pop() else { panic!("no answer") };
    response.error_code
}

#[test]
fn a_full_coordinator_takes_no_new_offset_but_replaces_and_loads_those_that_it_has() {
    let mut stage = capped();
    stage.topic("t", 1000);
    let refused =
        (0..1000).find(|&index| stage.commit(outsider(None), "t", index, 1) != OK).unwrap();
    let usage = stage.groups.usage();
    assert!((CAP_BYTES - 1000..=CAP_BYTES).contains(&usage.bytes));

    stage.settings.cap.bytes.1 = 1;
    stage.fail_over(false);
    assert_eq!(stage.groups.usage(), usage);
    assert_eq!(stage.commit(outsider(None), "t", 0, 2), OK);
    assert_eq!(stage.commit(outsider(Some(7)), "t", 0, 3), OK);
    let too_large = Some(ErrorCode::INVALID_COMMIT_OFFSET_SIZE);
    assert_eq!(stage.commit(outsider(Some(8)), "t", 0, 4), too_large);
    assert_eq!(stage.commit(outsider(None), "t", refused, 1), too_large);
    stage.groups.end_transaction(7, true);
    assert_eq!(stage.groups.usage(), usage);
}

#[test]
fn a_flood_of_groups_leaves_room_for_those_before_it() {
    let mut stage = capped();
    assert_eq!(join(&mut stage, "old", 100), ErrorCode::NONE);
    let refusal = (0..99).map(|n| join(&mut stage, &n.to_string(), 5000)).find(|it| !it.is_ok());
    assert_eq!(refusal, Some(ErrorCode::GROUP_MAX_SIZE_REACHED));
    assert_eq!(join(&mut stage, "old", 20_000), ErrorCode::NONE);
    assert_eq!(join(&mut stage, "old", 60_000), ErrorCode::GROUP_MAX_SIZE_REACHED);
    assert!(stage.groups.usage().bytes <= CAP_BYTES);

    stage.wait(Duration::from_secs(60));
    stage.turn(None, Groups::expire);
    assert_eq!(stage.groups.usage(), Usage::default());
}

#[test]
fn a_consumer_group_grows_by_members_and_partitions_only_while_there_is_room() {
    let mut stage = capped();
    stage.topic("t", 2);
    let mut first = [Consumer::new("first", &["t"], None)];
    stage.settle(&mut first);
    stage.topic("t", 1000);
    stage.settle(&mut first);
    assert_eq!(first[0].owned.len(), 2);

    stage.settings.cap.bytes.1 = 4 * CAP_BYTES;
    stage.settle(&mut first);
    assert_eq!(first[0].owned.len(), 1000);
    let mut join = |n: i32| stage.heartbeat(&mut Consumer::new(&format!("{n:0>999}"), &[], None));
    assert_eq!(
        (0..99).map(&mut join).find(|&it| it != OK),
        Some(Some(ErrorCode::GROUP_MAX_SIZE_REACHED))
    );
    assert_eq!(stage.heartbeat(&mut first[0]), OK);
    assert!(stage.groups.usage().bytes <= 4 * CAP_BYTES);
}
