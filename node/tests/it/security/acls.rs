//! What ACLs mean, as clients see it.

use millrace_client::access::AclFilter;
use millrace_wire::messages::consumer_group_heartbeat::ConsumerGroupHeartbeatRequest;
use millrace_wire::messages::fetch::FetchRequest;
use millrace_wire::messages::init_producer_id::InitProducerIdRequest;

use super::*;

const REFUSED: ErrorCode = ErrorCode::TOPIC_AUTHORIZATION_FAILED;

fn names(client: &Client) -> Vec<String> {
    client.topics().into_iter().map(|it| it.name.unwrap().into()).collect()
}

#[test]
fn a_denial_wins_and_a_super_user_is_above_it_and_all_outlasts_a_restart() {
    let mut it = Guarded::start(&[]);
    ["shop.a", "shop.b", "shop.c", "other"]
        .iter()
        .for_each(|name| _ = it.client("root").create(name, 1, &[]));
    it.rule(&[
        "Allow alice Write Topic shop..",
        "Deny * All Topic shop.b",
        "Deny alice Describe Topic shop.c 10.9.9.9",
        "Allow bob Read Topic *",
    ]);
    it.broker.restart();
    assert_eq!(names(&it.client("alice")), ["shop.a", "shop.c"]);
    assert_eq!(names(&it.client("bob")), ["other", "shop.a", "shop.c"]);
    assert_eq!(it.client("root").partition("shop.b").write(&["a"]), 0);
    assert_eq!(it.client("alice").partition("shop.a").write(&["a"]), 0);
    assert_eq!(it.client("bob").partition("shop.a").produce(batch(&["a"])), Err(REFUSED));
    await_log(&it.broker, &["refused to Write Topic \"shop.a\"", "User:bob", "address=127."]);
}

#[test]
fn leniency_opens_only_what_no_acl_covers() {
    let it = Guarded::start(&["allow.everyone.if.no.acl.found=true"]);
    ["mine", "free"].iter().for_each(|name| _ = it.client("root").create(name, 1, &[]));
    it.rule(&["Allow alice Read Topic mi.."]);
    assert_eq!(names(&it.client("bob")), ["free"]);
}

#[test]
fn a_refusal_does_not_tell_whether_a_topic_exists_and_creates_none() {
    let it = Guarded::start(&[]);
    let (root, alice) = (it.client("root"), it.client("alice"));
    root.create("there", 1, &[]);
    assert_eq!(
        ["there", "absent"].map(|name| (alice.metadata(name, true).error_code, alice.delete(name))),
        [(REFUSED, REFUSED); 2]
    );
    it.rule(&["Allow alice Write Topic absent"]);
    assert_eq!(alice.metadata("absent", true).error_code, REFUSED);
    assert_eq!(names(&root), ["there"]);
    it.rule(&["Allow alice Write Topic absent", "Allow alice Create Cluster"]);
    until("the topic", || alice.metadata("absent", true).error_code.is_ok());
}

#[test]
fn a_fetch_that_waits_gets_no_record_once_its_right_is_gone() {
    let it = Guarded::start(&[]);
    let t = it.client("root").create("t", 1, &[]);
    it.rule(&["Allow alice Read Topic t"]);
    let waiting = it.client("alice").begin(&FetchRequest {
        max_wait_ms: TIMEOUT_MS,
        min_bytes: 1,
        ..t.fetch_request(0)
    });
    it.rule(&["Allow alice Describe Topic t"]);
    t.write(&["private"]);
    assert_eq!(fetched(waiting())[0].error_code, REFUSED);
}

#[test]
fn a_producer_id_needs_the_right_to_write_somewhere() {
    let it = Guarded::start(&[]);
    let request = InitProducerIdRequest { transactional_id: None, ..Default::default() };
    for (acls, expected) in [
        (&["Allow alice Read Topic t"][..], ErrorCode::CLUSTER_AUTHORIZATION_FAILED),
        (
            &["Allow alice Write Topic shop.a", "Deny alice Write Topic sh.."],
            ErrorCode::CLUSTER_AUTHORIZATION_FAILED,
        ),
        (&["Allow alice Write Topic shop..", "Deny alice Write Topic shop"], ErrorCode::NONE),
        (&["Allow alice IdempotentWrite Cluster"], ErrorCode::NONE),
    ] {
        it.rule(acls);
        assert_eq!(it.client("alice").send(&request).error_code, expected, "{acls:?}");
    }
}

#[test]
fn a_pattern_matches_the_topics_that_its_member_may_see() {
    let it = Guarded::start(&[]);
    let (root, alice) = (it.client("root"), it.client("alice"));
    let [open, _] = ["open", "closed"].map(|name| root.create(name, 1, &[]));
    it.rule(&["Allow alice Read Group g", "Allow alice Read Topic open"]);
    let mut request = ConsumerGroupHeartbeatRequest {
        group_id: alice.group("g").id,
        member_id: "m".into(),
        rebalance_timeout_ms: TIMEOUT_MS,
        subscribed_topic_regex: Some(".*".into()),
        topic_partitions: Some(Vec::new()),
        ..Default::default()
    };
    let mut assigned = || {
        let response = millrace_testkit::until_some("the group", || {
            Some(alice.send(&request)).filter(|it| it.error_code.is_ok())
        });
        request.member_epoch = response.member_epoch;
        Vec::from_iter(response.assignment.unwrap().topic_partitions.iter().map(|it| it.topic_id))
    };
    assert_eq!(assigned(), [open.topic_id]);
    it.rule(&["Allow alice Read Group g", "Allow alice Read Topic *"]);
    assert_eq!(assigned().len(), 2);
}

#[test]
fn an_acl_that_could_never_match_is_refused() {
    let it = Guarded::start(&[]);
    let sound = acl("Deny bob Read Topic t");
    for (bad, cause) in [
        (Acl { host: "example.com".into(), ..sound.clone() }, "an IP address"),
        (Acl { principal: "bob".into(), ..sound.clone() }, "User:NAME"),
        (Acl { name: "x".repeat(1025), ..sound.clone() }, "1 to 1024 bytes"),
        (Acl { resource_type: ResourceType::Cluster, ..sound.clone() }, "kafka-cluster"),
    ] {
        assert!(
            block_on(it.admin.create_acls(&[bad, sound.clone()]))
                .unwrap_err()
                .to_string()
                .contains(cause)
        );
    }
    assert_eq!(block_on(it.admin.describe_acls(&AclFilter::default())).unwrap(), [sound]);
}

#[test]
fn without_an_authorizer_no_acl_is_taken() {
    let (broker, _) = start(&[]);
    let refused = block_on(admin(&broker, &[""; 0]).create_acls(&[acl("Deny bob Read Topic t")]));
    assert_eq!(refused.unwrap_err().code(), Some(ErrorCode::SECURITY_DISABLED));
}

#[test]
fn acls_can_be_put_in_place_before_they_count() {
    let mut it = Guarded::start(&["authorizer.enforce=false"]);
    ["a", "b"].iter().for_each(|name| _ = it.client("bob").create(name, 1, &[]));
    it.rule(&["Allow bob Read Topic a"]);
    assert_eq!(names(&it.client("bob")), ["a", "b"]);
    it.broker.set("authorizer.enforce", true).restart();
    assert_eq!(names(&it.client("bob")), ["a"]);
}
