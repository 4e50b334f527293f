//! Creating, growing and deleting topics.

use expect_test::expect;
use millrace_metadata::controller::{CreateTopics, Layout, NewTopic};
use millrace_wire::Uuid;

use crate::script::{Cluster, check};

#[test]
fn a_topic_takes_the_defaults_or_its_own_assignment() {
    check(
        "up 1,2; create d default; create a 2,1/1,2; show d; show a",
        expect![[r#"
            d-0 on 1 leader 1 isr 1
            d-1 on 2 leader 2 isr 2
            a-0 on 2,1 leader 2 isr 2,1
            a-1 on 1,2 leader 1 isr 1,2"#]],
    );
}

#[test]
fn names_are_legal_and_differ_in_more_than_dots() {
    check(
        "up 1; create a.b 1x1; create a.b 1x1; create a_b 1x1; create .. 1x1; create a/b 1x1;
         create c_d 1x1; create c.d 1x1",
        expect![[r#"
            create a.b 1x1: TopicExists
            create a_b 1x1: InvalidTopic
            create .. 1x1: InvalidTopic
            create a/b 1x1: InvalidTopic
            create c.d 1x1: InvalidTopic"#]],
    );
}

#[test]
fn an_impossible_layout_leaves_no_topic_behind() {
    check(
        "up 1,2; create t 0x1; create t 1x0; create t 1x3; create t 10001x1; create t 1,1;
         create t 1,9; create t 1,2/1; show t",
        expect![[r#"
            create t 0x1: InvalidPartitions
            create t 1x0: InvalidReplicationFactor
            create t 1x3: InvalidReplicationFactor
            create t 10001x1: OverLimit
            create t 1,1: InvalidAssignment
            create t 1,9: InvalidAssignment
            create t 1,2/1: InvalidAssignment
            no topic t"#]],
    );
}

#[test]
fn a_topic_only_grows_and_keeps_its_replication_factor() {
    check(
        "up 1,2; create t 1,2; grow t 1; grow t 2 1; grow t 3 2,1; grow u 2; grow t 2 2,1;
         show t",
        expect![[r#"
            grow t 1: InvalidPartitions
            grow t 2 1: InvalidAssignment
            grow t 3 2,1: InvalidAssignment
            grow u 2: UnknownTopicOrPartition
            t-0 on 1,2 leader 1 isr 1,2
            t-1 on 2,1 leader 2 isr 2,1"#]],
    );
}

#[test]
fn deletion_frees_the_name_and_drops_the_configs() {
    check(
        "up 1; create a.b 2x1 segment.ms=5; delete a.b; delete a.b; create a_b 1x1;
         delete a_b; create a.b 1x1; show a.b; show a.b segment.ms",
        expect![[r#"
            delete a.b: UnknownTopicOrPartition
            a.b-0 on 1 leader 1 isr 1
            segment.ms=604800000 from Default"#]],
    );
}

#[test]
fn a_broker_that_is_down_gets_replicas_only_when_it_must() {
    check(
        "up 1,2,3; kill 1; create few 1x2; create all 1x3; create none 1; show few; show all",
        expect![[r#"
            create none 1: InvalidAssignment
            few-0 on 2,3 leader 2 isr 2,3
            all-0 on 2,3,1 leader 2 isr 2,3"#]],
    );
}

fn request(validate_only: bool) -> CreateTopics {
    let layout = Layout::Counts { partitions: None, replicas: None };
    let topic = NewTopic { id: Uuid([1; 16]), name: "t".into(), layout, configs: Vec::new() };
    CreateTopics { topics: vec![topic], validate_only }
}

#[test]
fn validation_answers_like_creation_and_changes_nothing() {
    let mut cluster = Cluster::after("up 1");
    let validated = cluster.ask(request(true));
    assert_eq!(cluster.image.topic_count(), 0);
    assert_eq!(cluster.ask(request(false)), validated);
    assert_eq!(cluster.image.topic_count(), 1);
}

#[test]
fn a_repeated_request_finds_its_own_topic() {
    let mut cluster = Cluster::after("up 1");
    let first = cluster.ask(request(false));
    assert_eq!(cluster.ask(request(false)), first);
    assert_eq!(cluster.image.partition_count(), 2);
}
