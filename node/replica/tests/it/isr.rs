//! What a leader asks the controller to change.

use expect_test::expect;

use crate::script::check;

#[test]
fn a_follower_is_dropped_once_it_has_lagged_too_long() {
    check(
        "lead 1 isr 1,2,3; write 1; sync 2; wait 30; propose; wait 1; propose",
        expect![[r#"
            no change
            add [] remove [3]"#]],
    );
}

#[test]
fn an_idle_follower_stays_and_gets_its_full_time_for_the_next_write() {
    check(
        "lead 1 isr 1,2; sync 2; wait 999; propose; write 1; wait 30; propose",
        expect![[r#"
            no change
            no change"#]],
    );
}

#[test]
fn a_follower_joins_only_with_all_that_has_committed() {
    check(
        "lead 1 isr 1; write 2; follow 2; propose; sync 2; propose",
        expect![[r#"
            no change
            add [2] remove []"#]],
    );
}

#[test]
fn a_follower_joins_only_as_the_process_that_caught_up() {
    check(
        "lead 1 isr 1; write 1; sync 2; crash 2 keeping 0; propose; sync 2; propose",
        expect![[r#"
            no change
            add [2] remove []"#]],
    );
}

#[test]
fn a_joining_follower_is_awaited_before_the_controller_answers() {
    check(
        "lead 1 isr 1; sync 2; propose; write 1; fate; isr 1; fate",
        expect![[r#"
            add [2] remove []
            Pending
            Done"#]],
    );
}

#[test]
fn a_leaving_follower_is_awaited_until_the_controller_answers() {
    check(
        "lead 1 isr 1,2; write 1; wait 31; propose; fate; propose; isr 1; fate; propose",
        expect![[r#"
            add [] remove [2]
            Pending
            add [] remove [2]
            Done
            no change"#]],
    );
}
