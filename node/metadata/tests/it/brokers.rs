//! Brokers registering, falling silent, draining and leaving.

use expect_test::expect;
use millrace_metadata::controller::{
    AllocateProducerIds, Heartbeat, Register, Registration, Standing,
};
use millrace_metadata::{BrokerEpoch, METADATA_VERSION};
use millrace_wire::{BrokerId, Uuid};

use crate::script::{Cluster, check};

#[test]
fn silence_fences_only_after_a_whole_session() {
    check(
        "up 1,2; create t 1,2; silence 1; wait 3; show t; wait 1; show t",
        expect![[r#"
            t-0 on 1,2 leader 1 isr 1,2
            t-0 on 1,2 leader 2 isr 2"#]],
    );
}

#[test]
fn a_stalled_controller_does_not_blame_the_brokers() {
    check("up 1,2; create t 1,2; stall 60; wait 1; show t", expect!["t-0 on 1,2 leader 1 isr 1,2"]);
}

#[test]
fn a_new_controller_gives_every_broker_a_whole_session() {
    check(
        "up 1,2; create t 1,2; silence 1; wait 2; failover; wait 3; show t; wait 1; show t",
        expect![[r#"
            t-0 on 1,2 leader 1 isr 1,2
            t-0 on 1,2 leader 2 isr 2"#]],
    );
}

#[test]
fn a_clean_restart_of_the_last_replica_leads_again() {
    check(
        "up 1; create t 1; kill 1; show t; restart 1 clean; show t",
        expect![[r#"
            t-0 on 1 eligible 1
            t-0 on 1 leader 1 isr 1"#]],
    );
}

#[test]
fn an_unclean_restart_is_not_trusted_even_if_nobody_saw_it_die() {
    check(
        "up 1,2; create t 1,2/1,2; create u 1; restart 1 unclean; show t; show u",
        expect![[r#"
            t-0 on 1,2 leader 2 isr 2
            t-1 on 1,2 leader 2 isr 2
            u-0 on 1"#]],
    );
}

#[test]
fn a_marker_from_another_epoch_is_no_clean_stop() {
    check("up 1; create t 1; kill 1; restart 1 from-backup; show t", expect!["t-0 on 1"]);
}

#[test]
fn a_drain_hands_over_all_that_has_a_successor() {
    check(
        "up 1,2; create t 1,2; create alone 1; drain 1; show t; show alone; kill 1;
         show alone",
        expect![[r#"
            1 still leads 1
            t-0 on 1,2 leader 2 isr 2
            alone-0 on 1 leader 1 isr 1
            alone-0 on 1 eligible 1"#]],
    );
}

#[test]
fn a_drain_passes_over_a_follower_that_lacks_the_tail() {
    check(
        "up 1,2,3; create t 1,2,3; drain 1 t:2; show t",
        expect![[r#"
            1 still leads 0
            t-0 on 1,2,3 leader 3 isr 2,3"#]],
    );
}

#[test]
fn a_drain_changes_nothing_while_every_successor_lacks_the_tail_unless_it_must() {
    check(
        "up 1,2,3; create t 1,2,3; create u 1,2; create alone 1,3; kill 3;
         drain 1 t:2 alone:3; show t; show u; drain 1 t:2 alone:3 anyway; show t",
        expect![[r#"
            1 waits for 1
            t-0 on 1,2,3 leader 1 isr 1,2
            u-0 on 1,2 leader 1 isr 1,2
            1 still leads 1
            t-0 on 1,2,3 leader 2 isr 2"#]],
    );
}

#[test]
fn a_drained_process_never_returns_but_its_successor_does() {
    check(
        "up 1,2; create t 1,2; drain 1; isr t +1; kill 1; resume 1; isr t +1; show t;
         restart 1 clean; isr t +1; show t",
        expect![[r#"
            1 still leads 0
            t-0 on 1,2 leader 2 isr 2
            t-0 on 1,2 leader 2 isr 2,1"#]],
    );
}

#[test]
fn a_running_broker_with_replicas_cannot_be_unregistered() {
    check(
        "up 1,2; create t 2; unregister 2; unregister 9; kill 2; unregister 2; unregister 1;
         show t",
        expect![[r#"
            unregister 2: InvalidRequest
            unregister 9: UnknownBroker
            unregister 1: InvalidRequest
            t-0 on 2"#]],
    );
}

const ONE: BrokerId = BrokerId(1);

#[test]
fn a_repeated_registration_keeps_its_epoch_and_a_late_one_displaces_nobody() {
    let mut cluster = Cluster::after("up 1");
    let (late, live) = (cluster.registration(ONE), cluster.registration(ONE));
    assert_eq!(cluster.ask(live.clone()), Registration::Accepted(BrokerEpoch(2)));
    assert_eq!(cluster.ask(live), Registration::Accepted(BrokerEpoch(2)));
    assert_eq!(cluster.ask(late), Registration::Replaces(Some(BrokerEpoch(2))));
}

#[test]
fn another_disk_gets_an_id_only_once_its_holder_is_fenced() {
    let mut cluster = Cluster::after("up 1");
    let twin = Register { directory: Uuid([9; 16]), ..cluster.registration(ONE) };
    assert!(matches!(cluster.ask(twin.clone()), Registration::IdInUse(_)));
    cluster.run("kill 1");
    assert_eq!(cluster.ask(twin), Registration::Accepted(BrokerEpoch(2)));
}

#[test]
fn a_broker_that_cannot_read_the_metadata_is_refused() {
    let mut cluster = Cluster::after("");
    let old = Register { metadata_version_max: 0, ..cluster.registration(ONE) };
    assert_eq!(cluster.ask(old), Registration::TooOld(METADATA_VERSION));
}

#[test]
fn a_fence_lifts_only_for_a_broker_that_has_seen_it() {
    let mut cluster = Cluster::after("up 1; kill 1");
    let beat = |epoch, fences| Heartbeat {
        broker: ONE,
        epoch: BrokerEpoch(epoch),
        fences,
        reports: vec![],
    };
    assert_eq!(cluster.ask(beat(1, 0)), Standing::Fenced);
    assert_eq!(cluster.ask(beat(0, 1)), Standing::Replaced);
    assert!(!cluster.image.is_active(ONE));
    assert_eq!(cluster.ask(beat(1, 1)), Standing::Good);
    assert!(cluster.image.is_active(ONE));
}

#[test]
fn a_new_controller_keeps_the_cluster_id_and_reuses_no_producer_id() {
    let mut cluster = Cluster::after("");
    let (id, first) = (cluster.image.cluster_id().unwrap(), cluster.ask(AllocateProducerIds));
    cluster.run("failover");
    assert_eq!(cluster.image.cluster_id(), Some(id));
    assert!(!first.is_empty() && cluster.ask(AllocateProducerIds).start >= first.end);
}
