//! Changing configs, and which value wins.

use expect_test::expect;

use crate::script::check;

#[test]
fn the_most_specific_value_wins() {
    check(
        "up 1; create t 1x1; show t retention.ms; set cluster log.retention.ms=3;
         show t retention.ms; set 1 log.retention.ms=2; show t retention.ms;
         set t retention.ms=1; show t retention.ms; set t retention.ms; show t retention.ms",
        expect![[r#"
            retention.ms=7200000 from File
            retention.ms=3 from Cluster
            retention.ms=2 from Broker
            retention.ms=1 from Topic
            retention.ms=2 from Broker"#]],
    );
}

#[test]
fn a_list_is_edited_from_its_default() {
    check(
        "up 1; create t 1x1; set t cleanup.policy+=compact,delete; show t cleanup.policy;
         set t cleanup.policy-=delete; show t cleanup.policy; set t segment.ms+=1",
        expect![[r#"
            cleanup.policy=delete,compact from Topic
            cleanup.policy=compact from Topic
            set t segment.ms+=1: InvalidConfig"#]],
    );
}

#[test]
fn replacing_resets_the_keys_that_are_not_named() {
    check(
        "up 1; create t 1x1 flush.ms=1; replace t preallocate=TRUE; show t flush.ms;
         show t preallocate",
        expect![[r#"
            flush.ms=9223372036854775807 from Default
            preallocate=true from Topic"#]],
    );
}

#[test]
fn one_bad_edit_refuses_them_all() {
    check(
        "up 1; create t 1x1; set t segment.ms=5 segment.bytes=1;
         set t segment.ms=5 segmnet.ms=5; set t segment.ms=5 segment.ms=6;
         set t min.compaction.lag.ms=2 max.compaction.lag.ms=1; show t segment.ms",
        expect![[r#"
            set t segment.ms=5 segment.bytes=1: InvalidConfig
            set t segment.ms=5 segmnet.ms=5: InvalidConfig
            set t segment.ms=5 segment.ms=6: InvalidRequest
            set t min.compaction.lag.ms=2 max.compaction.lag.ms=1: InvalidConfig
            segment.ms=604800000 from Default"#]],
    );
}

#[test]
fn brokers_take_only_the_keys_that_can_change_for_them() {
    check(
        "up 1; set cluster node.id=2; set 1 min.insync.replicas=2; set 9 log.roll.ms=1",
        expect![[r#"
            set cluster node.id=2: InvalidRequest
            set 1 min.insync.replicas=2: InvalidConfig
            set 9 log.roll.ms=1: InvalidRequest"#]],
    );
}

#[test]
fn the_minimum_isr_follows_the_config_up_to_the_replica_count() {
    check(
        "up 1,2,3; create t 1,2,3; create u 1,2; set cluster min.insync.replicas=3; show t;
         show u; set t min.insync.replicas=2; show t",
        expect![[r#"
            t-0 on 1,2,3 leader 1 isr 1,2,3 min 3
            u-0 on 1,2 leader 1 isr 1,2 min 2
            t-0 on 1,2,3 leader 1 isr 1,2,3 min 2"#]],
    );
}
