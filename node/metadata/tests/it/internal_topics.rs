//! The coordinators' topics, whose replicas follow the size of the cluster.

use expect_test::expect;

use crate::script::check;

#[test]
fn it_gains_replicas_up_to_three() {
    check(
        "up 1; offsets; offsets; show __consumer_offsets; up 2,3,4; wait 1; show __consumer_offsets;
         isr __consumer_offsets +2; isr __consumer_offsets +3; wait 1; show __consumer_offsets",
        expect![[r#"
            __consumer_offsets-0 on 1 leader 1 isr 1
            __consumer_offsets-0 on 1,2,3 leader 1 isr 1 adding 2,3
            __consumer_offsets-0 on 1,2,3 leader 1 isr 1,2,3"#]],
    );
}

#[test]
fn it_waits_for_a_broker_that_is_down_and_replaces_one_that_is_unregistered() {
    check(
        "up 1,2,3; offsets; up 4; kill 3; wait 5; show __consumer_offsets;
         unregister 3; wait 1; show __consumer_offsets",
        expect![[r#"
            __consumer_offsets-0 on 1,2,3 leader 1 isr 1,2
            __consumer_offsets-0 on 1,2,4,3 leader 1 isr 1,2 adding 4 removing 3"#]],
    );
}
