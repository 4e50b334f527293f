//! Groups of the classic protocol.

use expect_test::expect;

use crate::script::check;

const PAIR: &str = "topic t 2; join a; join b; wait 3s; sync a; sync b";

#[test]
fn a_new_group_gathers_its_members_into_one_generation() {
    check(
        "topic t 3; join a; wait 2s; join b; wait 2s; show; wait 1s; sync b; show; sync a; show",
        expect![[r#"
            show: classic PreparingRebalance, 2 members
              a <- generation 1 with range, leads 2
              b <- generation 1 with range
            show: classic CompletingRebalance, 2 members
              a <- [t-0 t-2]
              b <- [t-1]
            show: classic Stable, 2 members
        "#]],
    );
}

#[test]
fn a_newcomer_starts_a_rebalance_in_which_members_can_still_commit() {
    check(
        &format!(
            "{PAIR}; join c; beat a; commit a t-0 1; join a; join b; commit a t-0 2; sync a; commit a t-0 3"
        ),
        expect![[r#"
              a <- generation 1 with range, leads 2
              b <- generation 1 with range
              a <- [t-0]
              b <- [t-1]
            beat a: REBALANCE_IN_PROGRESS
            commit a t-0 1: ok
              a <- generation 2 with range, leads 3
              b <- generation 2 with range
              c <- generation 2 with range
            commit a t-0 2: REBALANCE_IN_PROGRESS
              a <- [t-0]
            commit a t-0 3: ok
        "#]],
    );
}

#[test]
fn a_silent_member_is_removed_and_the_rest_rebalance() {
    check(
        &format!(
            "{PAIR}; wait 6s; beat a; wait 5s; beat a; join a; sync a; commit b t-1 1; beat b"
        ),
        expect![[r#"
              a <- generation 1 with range, leads 2
              b <- generation 1 with range
              a <- [t-0]
              b <- [t-1]
            beat a: ok
            beat a: REBALANCE_IN_PROGRESS
              a <- generation 2 with range, leads 1
              a <- [t-0 t-1]
            commit b t-1 1: UNKNOWN_MEMBER_ID
            beat b: UNKNOWN_MEMBER_ID
        "#]],
    );
}

#[test]
fn a_member_that_beats_and_never_rejoins_is_removed_at_the_rebalance_timeout() {
    check(
        &format!(
            "{PAIR}; join a; wait 9s; beat b; wait 9s; beat b; wait 9s; beat b; wait 4s; beat b"
        ),
        expect![[r#"
              a <- generation 1 with range, leads 2
              b <- generation 1 with range
              a <- [t-0]
              b <- [t-1]
            beat b: REBALANCE_IN_PROGRESS
            beat b: REBALANCE_IN_PROGRESS
            beat b: REBALANCE_IN_PROGRESS
              a <- generation 2 with range, leads 1
            beat b: UNKNOWN_MEMBER_ID
        "#]],
    );
}

#[test]
fn a_leader_that_never_assigns_is_removed() {
    check(
        "topic t 2; join a; join b; wait 3s; sync b; wait 9s; beat a; wait 9s; beat a; wait 9s; beat a; wait 4s; beat a; join b",
        expect![[r#"
              a <- generation 1 with range, leads 2
              b <- generation 1 with range
            beat a: ok
            beat a: ok
            beat a: ok
              b <- REBALANCE_IN_PROGRESS
            beat a: UNKNOWN_MEMBER_ID
              b <- generation 2 with range, leads 1
        "#]],
    );
}

#[test]
fn members_ride_through_a_change_of_coordinator() {
    check(
        &format!(
            "{PAIR}; wait 9s; failover; wait 9s; beat a; beat b; commit b t-1 4; sync b; show"
        ),
        expect![[r#"
              a <- generation 1 with range, leads 2
              b <- generation 1 with range
              a <- [t-0]
              b <- [t-1]
            beat a: ok
            beat b: ok
            commit b t-1 4: ok
              b <- [t-1]
            show: classic Stable, 2 members
        "#]],
    );
}

#[test]
fn a_rebalance_that_a_change_of_coordinator_cuts_short_starts_again() {
    check(
        &format!("{PAIR}; join a; join b; failover; sync a; join a; join b; show"),
        expect![[r#"
              a <- generation 1 with range, leads 2
              b <- generation 1 with range
              a <- [t-0]
              b <- [t-1]
              a <- generation 2 with range, leads 2
              b <- generation 2 with range
              a <- ILLEGAL_GENERATION
              a <- generation 2 with range, leads 2
              b <- generation 2 with range
            show: classic CompletingRebalance, 2 members
        "#]],
    );
}

#[test]
fn a_follower_that_lost_its_answer_gets_it_again_without_a_rebalance() {
    check(
        &format!("{PAIR}; join b; beat a; join b topics=t,u; beat a"),
        expect![[r#"
          a <- generation 1 with range, leads 2
          b <- generation 1 with range
          a <- [t-0]
          b <- [t-1]
          b <- generation 1 with range
        beat a: ok
        beat a: REBALANCE_IN_PROGRESS
    "#]],
    );
}

#[test]
fn a_member_of_an_earlier_generation_cannot_commit() {
    check(
        &format!("{PAIR}; as b old; join a; join b; sync a; commit old t-1 9; beat old"),
        expect![[r#"
              a <- generation 1 with range, leads 2
              b <- generation 1 with range
              a <- [t-0]
              b <- [t-1]
              a <- generation 2 with range, leads 2
              b <- generation 2 with range
              a <- [t-0]
            commit old t-1 9: ILLEGAL_GENERATION
            beat old: ILLEGAL_GENERATION
        "#]],
    );
}

#[test]
fn the_protocol_is_the_one_that_all_offer_and_most_prefer() {
    check(
        "join a protocols=x,y,z; join b protocols=z,y; join c protocols=z,y,x; join d protocols=x; join e type=connect protocols=z; wait 3s; show",
        expect![[r#"
              d <- INCONSISTENT_GROUP_PROTOCOL
              e <- INCONSISTENT_GROUP_PROTOCOL
              a <- generation 1 with z, leads 3
              b <- generation 1 with z
              c <- generation 1 with z
            show: classic CompletingRebalance, 3 members
        "#]],
    );
}

#[test]
fn the_last_member_to_leave_empties_the_group_for_any_protocol_type() {
    check(
        &format!("{PAIR}; leave a; leave a; leave b; failover; show; join c type=connect; wait 3s"),
        expect![[r#"
              a <- generation 1 with range, leads 2
              b <- generation 1 with range
              a <- [t-0]
              b <- [t-1]
            leave a: ok
            leave a: UNKNOWN_MEMBER_ID
            leave b: ok
            show: classic Empty, 0 members
              c <- generation 3 with range, leads 1
        "#]],
    );
}

#[test]
fn a_static_member_returns_without_a_rebalance_and_fences_its_former_self() {
    check(
        "topic t 2; join a static=1; join b static=2; wait 3s; sync a; join a2 static=1; sync a2; beat b; beat a; failover; beat a2; beat a",
        expect![[r#"
              a <- generation 1 with range, leads 2
              b <- generation 1 with range
              a <- [t-0]
              a2 <- generation 1 with range, leads without assigning
              a2 <- [t-0]
            beat b: ok
            beat a: FENCED_INSTANCE_ID
            beat a2: ok
            beat a: FENCED_INSTANCE_ID
        "#]],
    );
}

#[test]
fn a_static_member_that_returns_during_a_rebalance_is_known_to_the_next_coordinator() {
    check(
        "topic t 2; join a static=1; join b static=2; wait 3s; sync a; join c; join b2 static=2; join a; failover; beat b2; beat b",
        expect![[r#"
              a <- generation 1 with range, leads 2
              b <- generation 1 with range
              a <- [t-0]
              a <- generation 2 with range, leads 3
              b2 <- generation 2 with range
              c <- generation 2 with range
            beat b2: ILLEGAL_GENERATION
            beat b: FENCED_INSTANCE_ID
        "#]],
    );
}

#[test]
fn a_static_member_that_returns_with_other_topics_starts_a_rebalance() {
    check(
        "topic t 2; join a static=1; join b static=2; wait 3s; sync a; join b2 static=2 topics=u; beat a",
        expect![[r#"
              a <- generation 1 with range, leads 2
              b <- generation 1 with range
              a <- [t-0]
            beat a: REBALANCE_IN_PROGRESS
        "#]],
    );
}
