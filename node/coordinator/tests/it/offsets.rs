//! Committed offsets: who may write them, transactions, deletion and expiry.

use expect_test::expect;

use crate::script::check;

#[test]
fn an_outsider_commits_only_while_the_group_is_empty() {
    check(
        "topic t 1; commit - t-0 1; commit - t-1 1; enter a; commit - t-0 2; exit a; commit - t-0 3; failover; fetch",
        expect![[r#"
            commit - t-0 1: ok
            commit - t-1 1: UNKNOWN_TOPIC_OR_PARTITION
            enter a: epoch 1 [t-0]
            commit - t-0 2: UNKNOWN_MEMBER_ID
            exit a: epoch -1 []
            commit - t-0 3: ok
            fetch: [t-0=3]
        "#]],
    );
}

#[test]
fn offsets_of_a_transaction_count_once_it_commits() {
    check(
        "topic t 1; commit - t-0 1; pend 7 t-0 2; fetch; failover; fetch; end 7 abort; fetch; pend 7 t-0 3; end 7 commit; failover; fetch",
        expect![[r#"
            commit - t-0 1: ok
            pend 7 t-0 2: ok
            fetch: [t-0=UNSTABLE_OFFSET_COMMIT]
            fetch: [t-0=UNSTABLE_OFFSET_COMMIT]
            fetch: [t-0=1]
            pend 7 t-0 3: ok
            fetch: [t-0=3]
        "#]],
    );
}

#[test]
fn a_later_commit_wins_over_a_transaction_that_ends_after_it() {
    check(
        "topic t 1; pend 7 t-0 2; commit - t-0 5; end 7 commit; fetch; failover; fetch",
        expect![[r#"
            pend 7 t-0 2: ok
            commit - t-0 5: ok
            fetch: [t-0=5]
            fetch: [t-0=5]
        "#]],
    );
}

#[test]
fn a_late_commit_does_not_undo_its_retry() {
    check(
        "topic t 1; enter a; connection 2; commit a t-0 9; connection 1; commit a t-0 5; connection 2; commit a t-0 3; fetch",
        expect![[r#"
            enter a: epoch 1 [t-0]
            commit a t-0 9: ok
            commit a t-0 5: closed
            commit a t-0 3: ok
            fetch: [t-0=3]
        "#]],
    );
}

#[test]
fn a_late_offset_of_an_aborted_transaction_does_not_join_the_next() {
    check(
        "topic t 1; connection 2; pend 7 t-0 9; end 7 abort; pend 7 t-0 5; connection 1; pend 7 t-0 9; end 7 commit; fetch",
        expect![[r#"
            pend 7 t-0 9: ok
            pend 7 t-0 5: ok
            pend 7 t-0 9: closed
            fetch: [t-0=5]
        "#]],
    );
}

#[test]
fn only_what_nobody_reads_can_be_deleted() {
    check(
        "topic t 1; topic u 1; enter a; commit a t-0 1; commit a u-0 1; delete t-0; delete u-0; delete; fetch; exit a; delete; delete; failover; show",
        expect![[r#"
            enter a: epoch 1 [t-0]
            commit a t-0 1: ok
            commit a u-0 1: ok
            delete t-0: GROUP_SUBSCRIBED_TO_TOPIC
            delete u-0: ok
            delete: NON_EMPTY_GROUP
            fetch: [t-0=1]
            exit a: epoch -1 []
            delete: ok
            delete: GROUP_ID_NOT_FOUND
            show: no group
        "#]],
    );
}

#[test]
fn offsets_expire_a_week_after_the_last_member_has_left() {
    check(
        "topic t 1; commit - t-0 1; wait 6d; enter a; exit a; wait 6d; failover; expire; fetch; wait 1d; expire; fetch; failover; show",
        expect![[r#"
            commit - t-0 1: ok
            enter a: epoch 1 [t-0]
            exit a: epoch -1 []
            fetch: [t-0=1]
            fetch: []
            show: no group
        "#]],
    );
}

#[test]
fn offsets_of_a_topic_that_is_read_do_not_expire() {
    check(
        "topic t 1; topic u 1; commit - t-0 1; commit - u-0 1; wait 8d; join a; wait 3s; sync a; expire; fetch",
        expect![[r#"
            commit - t-0 1: ok
            commit - u-0 1: ok
              a <- generation 1 with range, leads 1
              a <- [t-0]
            fetch: [t-0=1]
        "#]],
    );
}

#[test]
fn offsets_go_with_their_topic() {
    check(
        "topic t 1; topic u 1; commit - t-0 1; commit - u-0 2; drop t; topic t 1; failover; fetch",
        expect![[r#"
            commit - t-0 1: ok
            commit - u-0 2: ok
            fetch: [u-0=2]
        "#]],
    );
}
