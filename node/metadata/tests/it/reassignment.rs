//! Moving partitions between brokers.

use expect_test::expect;

use crate::script::check;

#[test]
fn a_move_ends_when_the_new_replica_is_in_sync_even_under_a_new_controller() {
    check(
        "up 1,2,3; create t 1,2; move t 2,3; show t; failover; isr t +3; show t",
        expect![[r#"
            t-0 on 2,3,1 leader 1 isr 1,2 adding 3 removing 1
            t-0 on 2,3 leader 2 isr 2,3"#]],
    );
}

#[test]
fn a_cancelled_move_restores_the_replicas() {
    check(
        "up 1,2,3,4; create t 1,2; move t back; move t 3,4; isr t +3; move t back; show t",
        expect![[r#"
            move t back: NoReassignment
            t-0 on 1,2 leader 1 isr 1,2"#]],
    );
}

#[test]
fn a_cancellation_never_drops_the_only_complete_replica() {
    check(
        "up 1,2,3; create t 1; move t 2,3; isr t +2; restart 1 unclean; move t back; show t",
        expect![[r#"
            move t back: InvalidAssignment
            t-0 on 2,3,1 leader 2 isr 2 adding 2,3 removing 1"#]],
    );
}

#[test]
fn a_cancellation_never_drops_the_replica_that_was_last_complete() {
    check(
        "up 1,2,3; create t 1; move t 2,3; isr t +2; kill 1; restart 2 unclean; move t back",
        expect!["move t back: InvalidAssignment"],
    );
}

#[test]
fn a_move_waits_until_those_who_stay_can_commit() {
    check(
        "up 1,2,3; create t 1,2,3 min.insync.replicas=2; isr t -2; move t 1,2; show t;
         isr t +2; show t",
        expect![[r#"
            t-0 on 1,2,3 leader 1 isr 1,3 removing 3 min 2
            t-0 on 1,2 leader 1 isr 1,2 min 2"#]],
    );
}

#[test]
fn replicas_being_added_do_not_raise_the_minimum() {
    check(
        "up 1,2; create t 1 min.insync.replicas=2; move t 1,2; show t; isr t +2; show t",
        expect![[r#"
            t-0 on 1,2 leader 1 isr 1 adding 2
            t-0 on 1,2 leader 1 isr 1,2 min 2"#]],
    );
}

#[test]
fn a_move_names_known_brokers_once() {
    check(
        "up 1,2; create t 1; move t 9; move t 2,2; move u 2",
        expect![[r#"
            move t 9: InvalidAssignment
            move t 2,2: InvalidAssignment
            move u 2: UnknownTopicOrPartition"#]],
    );
}
