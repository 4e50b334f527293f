//! Groups of the consumer protocol, and groups that change their protocol.

use expect_test::expect;

use crate::script::check;

const PAIR: &str = "topic t 2; enter a; enter b; hb a; hb a; hb b";

#[test]
fn a_partition_moves_only_after_its_owner_has_let_go() {
    check(
        "topic t 2; enter a; enter b; hb b; hb a; hb b; commit a t-1 5; show; hb a; hb b; show",
        expect![[r#"
            enter a: epoch 1 [t-0 t-1]
            enter b: epoch 2 []
            hb b: epoch 2 []
            hb a: epoch 1 [t-0]
            hb b: epoch 2 []
            commit a t-1 5: ok
            show: consumer Reconciling, 2 members
            hb a: epoch 2 [t-0]
            hb b: epoch 2 [t-1]
            show: consumer Stable, 2 members
        "#]],
    );
}

#[test]
fn a_silent_member_loses_its_partitions() {
    check(
        &format!("{PAIR}; wait 40s; hb a; wait 6s; show; hb a; hb b"),
        expect![[r#"
        enter a: epoch 1 [t-0 t-1]
        enter b: epoch 2 []
        hb a: epoch 1 [t-0]
        hb a: epoch 2 [t-0]
        hb b: epoch 2 [t-1]
        hb a: epoch 2 [t-0]
        show: consumer Assigning, 1 members
        hb a: epoch 3 [t-0 t-1]
        hb b: UNKNOWN_MEMBER_ID
    "#]],
    );
}

#[test]
fn a_member_that_keeps_what_it_should_give_up_is_removed() {
    check(
        "topic t 2; enter a; enter b; lose a; wait 40s; lose a; hb b; wait 21s; hb b; hb a",
        expect![[r#"
            enter a: epoch 1 [t-0 t-1]
            enter b: epoch 2 []
            lose a: epoch 1 [t-0]
            lose a: epoch 1 [t-0]
            hb b: epoch 2 []
            hb b: epoch 3 [t-0 t-1]
            hb a: UNKNOWN_MEMBER_ID
        "#]],
    );
}

#[test]
fn a_member_that_missed_its_new_epoch_is_not_fenced() {
    check(
        "topic t 2; topic u 1; enter a; topic t 3; lose a; enter b topics=u; lose a; hb a",
        expect![[r#"
            enter a: epoch 1 [t-0 t-1]
            lose a: epoch 2 [t-0 t-1 t-2]
            enter b topics=u: epoch 3 [u-0]
            lose a: epoch 3 [t-0 t-1 t-2]
            hb a: epoch 3 [t-0 t-1 t-2]
        "#]],
    );
}

#[test]
fn a_member_of_a_long_gone_epoch_is_fenced() {
    check(
        &format!("{PAIR}; as a old; exit b; hb a; topic t 3; hb a; hb old"),
        expect![[r#"
        enter a: epoch 1 [t-0 t-1]
        enter b: epoch 2 []
        hb a: epoch 1 [t-0]
        hb a: epoch 2 [t-0]
        hb b: epoch 2 [t-1]
        exit b: epoch -1 []
        hb a: epoch 3 [t-0 t-1]
        hb a: epoch 4 [t-0 t-1 t-2]
        hb old: FENCED_MEMBER_EPOCH
    "#]],
    );
}

#[test]
fn members_ride_through_a_change_of_coordinator_in_the_middle_of_a_move() {
    check(
        "topic t 2; enter a; enter b; lose a; failover; hb b; hb a; hb b; hb a; failover; hb b; show",
        expect![[r#"
            enter a: epoch 1 [t-0 t-1]
            enter b: epoch 2 []
            lose a: epoch 1 [t-0]
            hb b: epoch 2 []
            hb a: epoch 1 [t-0]
            hb b: epoch 2 []
            hb a: epoch 2 [t-0]
            hb b: epoch 2 [t-1]
            show: consumer Stable, 2 members
        "#]],
    );
}

#[test]
fn a_late_heartbeat_does_not_give_up_a_partition_that_came_after_it() {
    check(
        "topic t 4; enter a; enter b; as b late; hb a; hb a; connection 2; hb b; enter c; lose b; connection 1; hb late",
        expect![[r#"
            enter a: epoch 1 [t-0 t-1 t-2 t-3]
            enter b: epoch 2 []
            hb a: epoch 1 [t-0 t-1]
            hb a: epoch 2 [t-0 t-1]
            hb b: epoch 2 [t-2 t-3]
            enter c: epoch 3 []
            lose b: epoch 2 [t-2]
            hb late: closed
        "#]],
    );
}

#[test]
fn a_commit_from_an_earlier_epoch_counts_only_for_partitions_held_since() {
    check(
        &format!(
            "{PAIR}; as a old; exit b; hb a; commit old t-0 1; commit old t-1 1; commit a t-1 1"
        ),
        expect![[r#"
            enter a: epoch 1 [t-0 t-1]
            enter b: epoch 2 []
            hb a: epoch 1 [t-0]
            hb a: epoch 2 [t-0]
            hb b: epoch 2 [t-1]
            exit b: epoch -1 []
            hb a: epoch 3 [t-0 t-1]
            commit old t-0 1: ok
            commit old t-1 1: STALE_MEMBER_EPOCH
            commit a t-1 1: ok
        "#]],
    );
}

#[test]
fn a_pattern_follows_the_topics() {
    check(
        "topic logs-a 1; topic xlogs-b 1; enter a topics= regex=logs-.*; topic logs-c 1; hb a; drop logs-a; hb a; enter b topics= regex=a)(b",
        expect![[r#"
            enter a topics= regex=logs-.*: epoch 1 [logs-a-0]
            hb a: epoch 2 [logs-a-0 logs-c-0]
            hb a: epoch 2 [logs-c-0]
            enter b topics= regex=a)(b: INVALID_REGULAR_EXPRESSION
        "#]],
    );
}

#[test]
fn a_static_member_keeps_its_partitions_while_it_is_away() {
    check(
        "topic t 2; enter a static=1; enter b; hb a; hb a; hb b; enter x static=1; away a; wait 30s; hb b; failover; enter a2 static=1; hb b; hb a",
        expect![[r#"
            enter a static=1: epoch 1 [t-0 t-1]
            enter b: epoch 2 []
            hb a: epoch 1 [t-0]
            hb a: epoch 2 [t-0]
            hb b: epoch 2 [t-1]
            enter x static=1: UNRELEASED_INSTANCE_ID
            away a: epoch -2 []
            hb b: epoch 2 [t-1]
            enter a2 static=1: epoch 2 [t-0]
            hb b: epoch 2 [t-1]
            hb a: FENCED_INSTANCE_ID
        "#]],
    );
}

#[test]
fn a_static_member_that_stays_away_is_removed() {
    check(
        "topic t 2; enter a static=1; away a; enter b; wait 30s; hb b; wait 16s; hb b",
        expect![[r#"
            enter a static=1: epoch 1 [t-0 t-1]
            away a: epoch -2 []
            enter b: epoch 2 []
            hb b: epoch 2 []
            hb b: epoch 3 [t-0 t-1]
        "#]],
    );
}

#[test]
fn range_splits_topics_alike() {
    check(
        "topic t 3; topic u 3; enter a topics=t,u assignor=range; enter b topics=t,u; hb a; hb a; hb b; enter c assignor=best",
        expect![[r#"
            enter a topics=t,u assignor=range: epoch 1 [t-0 t-1 t-2 u-0 u-1 u-2]
            enter b topics=t,u: epoch 2 []
            hb a: epoch 1 [t-0 t-1 u-0 u-1]
            hb a: epoch 2 [t-0 t-1 u-0 u-1]
            hb b: epoch 2 [t-2 u-2]
            enter c assignor=best: UNSUPPORTED_ASSIGNOR
        "#]],
    );
}

#[test]
fn a_classic_group_is_upgraded_without_stopping_its_members() {
    check(
        "topic t 3; join a; join b; wait 3s; sync a; sync b; enter c; show; commit a t-0 1; beat a; join a; sync a; hb c; beat b; join b; sync b; failover; beat a; show",
        expect![[r#"
              a <- generation 1 with range, leads 2
              b <- generation 1 with range
              a <- [t-0 t-2]
              b <- [t-1]
            enter c: epoch 2 []
            show: consumer Reconciling, 3 members
            commit a t-0 1: ok
            beat a: REBALANCE_IN_PROGRESS
              a <- generation 2 with range
              a <- [t-0]
            hb c: epoch 2 [t-2]
            beat b: REBALANCE_IN_PROGRESS
              b <- generation 2 with range
              b <- [t-1]
            beat a: ok
            show: consumer Stable, 3 members
        "#]],
    );
}

#[test]
fn a_group_is_classic_again_once_its_last_new_member_has_left() {
    check(
        "topic t 2; join a; wait 3s; sync a; enter b; join a; sync a; hb b; exit b; beat a; join a; sync a; failover; show; beat a; join a",
        expect![[r#"
              a <- generation 1 with range, leads 1
              a <- [t-0 t-1]
            enter b: epoch 2 []
              a <- generation 2 with range
              a <- [t-0]
            hb b: epoch 2 [t-1]
            exit b: epoch -1 []
            beat a: REBALANCE_IN_PROGRESS
              a <- generation 3 with range
              a <- [t-0 t-1]
            show: classic Stable, 1 members
            beat a: ok
              a <- generation 4 with range, leads 1
        "#]],
    );
}

#[test]
fn a_group_of_another_protocol_type_is_not_upgraded() {
    check(
        "join a type=connect; wait 3s; sync a; enter b; leave a; enter b; exit b; join c; wait 3s; sync c; failover; show",
        expect![[r#"
              a <- generation 1 with range, leads 1
              a <- []
            enter b: GROUP_ID_NOT_FOUND
            leave a: ok
            enter b: epoch 1 []
            exit b: epoch -1 []
              c <- generation 1 with range, leads 1
              c <- []
            show: classic Stable, 1 members
        "#]],
    );
}
