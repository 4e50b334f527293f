//! Followers finding where their logs leave the leader's.

use expect_test::expect;

use crate::script::check;

#[test]
fn a_follower_keeps_what_is_above_its_high_watermark() {
    check(
        "lead 1 isr 1,2,3; write 2; sync 2; sync 3; lead 3 isr 2,3; follow 2; show",
        expect!["1: 00/2, 2: 00/0, 3: 00/2"],
    );
}

#[test]
fn a_former_leader_drops_what_only_it_had() {
    check(
        "lead 1 isr 1,2; write 1; sync 2; write 2; lead 2 isr 2; write 3; sync 1; show",
        expect![[r#"
            1 truncates to 1
            1: 0111/4, 2: 0111/4"#]],
    );
}

#[test]
fn logs_of_equal_length_from_alternating_leaders_converge() {
    check(
        "lead 1 isr 1,2; write 1; sync 2; write 1; lead 2 isr 1,2; write 2; lead 1 isr 1,2;
         write 1; sync 2; show",
        expect![[r#"
            2 truncates to 1
            1: 002/3, 2: 002/3"#]],
    );
}

#[test]
fn a_log_with_nothing_in_common_starts_anew() {
    check(
        "lead 1 isr 1,2; write 2; lead 2 isr 2; write 1; sync 1; show",
        expect![[r#"
            1 resets to 0
            1: 1/1, 2: 1/1"#]],
    );
}

#[test]
fn a_follower_that_retention_has_passed_starts_at_the_leaders_start() {
    check(
        "lead 1 isr 1; write 1; sync 2; write 3; trim 3; sync 2; show",
        expect![[r#"
            2 resets to 3
            1: ...0/4, 2: ...0/4"#]],
    );
}

#[test]
fn clients_learn_where_each_epoch_ends() {
    check(
        "lead 1 isr 1,2; write 2; lead 2 isr 1,2; lead 1 isr 1; write 1; epoch 0; epoch 1;
         epoch 2; epoch 3",
        expect![[r#"
            epoch 0 ends at 2
            epoch 0 ends at 2
            epoch 2 ends at 3
            no such epoch"#]],
    );
}

#[test]
fn a_follower_that_ends_before_forgotten_deletions_starts_again() {
    check(
        "lead 1 isr 1; write 4; copy 2 to 2; copy 3 to 3; forget 3; sync 2; sync 3; show",
        expect![[r#"
            2 resets to 0
            1: 0000/4, 2: 0000/4, 3: 0000/4"#]],
    );
}

#[test]
fn a_copy_goes_on_past_forgotten_deletions_only_under_the_leader_that_began_it() {
    check(
        "lead 1 isr 1,2; write 4; sync 2; forget 4; copy 3 to 1; copy 3 to 2; show;
         lead 2 isr 2; forget 4; sync 3",
        expect![[r#"
            1: 0000/4, 2: 0000/4, 3: 00/0
            3 resets to 0"#]],
    );
}
