//! When records commit, and what clients are shown.

use expect_test::expect;

use crate::script::check;

#[test]
fn a_write_commits_once_the_whole_isr_has_it() {
    check(
        "lead 1 isr 1,2,3; write 2; sync 2; fate; sync 3; fate; show",
        expect![[r#"
            Pending
            Done
            1: 00/2, 2: 00/0, 3: 00/2"#]],
    );
}

#[test]
fn a_replica_outside_the_isr_holds_nothing_up() {
    check("lead 1 isr 1,2; write 1; sync 2; fate", expect!["Done"]);
}

#[test]
fn nothing_commits_under_the_minimum() {
    check(
        "min 2; lead 1 isr 1,2; write 1; isr 1; fate; write 1; show; sync 2; isr 1,2; fate",
        expect![[r#"
            Stalled
            write 1: too few replicas
            1: 0/0
            Done"#]],
    );
}

#[test]
fn the_leaders_own_disk_counts_too() {
    check(
        "lead 1 isr 1,2; unsynced 1; sync 2; fate; flush; fate",
        expect![[r#"
            Pending
            Done"#]],
    );
}

#[test]
fn the_mark_stays_when_a_follower_comes_back_with_less() {
    check("lead 1 isr 1,2; write 2; sync 2; crash 2 keeping 0; follow 2; show", expect!["1: 00/2"]);
}

#[test]
fn an_acknowledgement_dies_with_the_process_that_gave_it() {
    check(
        "lead 1 isr 1,2,3; write 1; sync 2; crash 2 keeping 0; follow 2; sync 3; fate; sync 2;
         fate",
        expect![[r#"
            Pending
            Done"#]],
    );
}

#[test]
fn a_write_that_was_open_at_a_failover_has_no_known_fate() {
    check("lead 1 isr 1,2; write 1; lead 2 isr 1,2; fate", expect!["Unknown"]);
}

#[test]
fn a_write_that_committed_before_a_failover_is_done() {
    check("lead 1 isr 1,2; write 1; sync 2; lead 2 isr 1,2; fate", expect!["Done"]);
}

#[test]
fn a_new_leader_shows_no_end_until_it_is_sure_of_the_old_one() {
    check(
        "lead 1 isr 1,2,3; write 2; sync 2; sync 3; end; lead 2 isr 2,3; end; sync 3; end",
        expect![[r#"
            end 2
            no end yet
            end 2"#]],
    );
}

#[test]
fn the_mark_catches_up_after_a_restart_without_new_writes() {
    check("lead 1 isr 1; write 3; crash 1 keeping 3; end", expect!["end 3"]);
}
