//! The last stable offset, aborted transactions, and requests that come late. The numbers after
//! `enlisted` and `decided` are places in the coordinator's log.

use expect_test::expect;

use crate::script::check;

#[test]
fn a_transaction_is_stable_only_once_its_marker_has_committed() {
    check(
        "lead 1 isr 1,2; write 1; txn 0 enlisted 1; write 1; sync 2; stable;
         commit decided 2; stable; sync 2; stable",
        expect![[r#"
            stable 1 aborted []
            stable 1 aborted []
            stable 4 aborted []"#]],
    );
}

#[test]
fn a_new_leader_knows_the_open_and_the_aborted_transactions() {
    check(
        "lead 1 isr 1,2; txn 0 enlisted 1; txn 1; abort decided 2; txn 2 enlisted 4; sync 2;
         lead 2 isr 2; stable; txn 3; commit decided 5; stable",
        expect![[r#"
            stable 3 aborted [0..2]
            stable 6 aborted [0..2]"#]],
    );
}

#[test]
fn a_transaction_is_open_again_when_its_marker_is_truncated() {
    check(
        "lead 1 isr 1,2; txn 0 enlisted 1; sync 2; abort decided 2; lead 2 isr 1,2; sync 1;
         lead 1 isr 1; stable",
        expect![[r#"
            1 truncates to 1
            stable 0 aborted []"#]],
    );
}

#[test]
fn a_late_marker_does_not_end_the_next_transaction() {
    check(
        "lead 1 isr 1; txn 0 enlisted 1; commit decided 2; txn 1 enlisted 4; commit decided 2; stable",
        expect![[r#"
            commit decided 2: duplicate of 1
            stable 2 aborted []"#]],
    );
}

#[test]
fn a_batch_begins_a_transaction_only_with_a_word_that_no_marker_has_overtaken() {
    check(
        "lead 1 isr 1; txn 0; abort decided 2; txn 0 enlisted 1; txn 0 enlisted 4; send 1; stable",
        expect![[r#"
            txn 0: NotEnlisted
            txn 0 enlisted 1: NotEnlisted
            send 1: OutsideTransaction
            stable 1 aborted []"#]],
    );
}
