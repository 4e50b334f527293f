//! The Cluster plan as tables: a spec and the state of the pods, and the step that follows.

mod changes;

use super::*;
use crate::cluster::manifests::tests::cluster;
use crate::cluster::observe::Claim;
use crate::pods::health::Health;
use crate::pods::observe::Pool;
use crate::pods::template::tests::image;

/// A StatefulSet that is up to date, with a pod in each of the `states`. A `*` marks an outdated one.
fn observed(cluster: &Cluster, states: &str) -> Observed {
    let size = states.split(' ').count() as i32;
    let settings = properties::settings(&cluster.spec, &Names::of(cluster), size, size).ok();
    let revision =
        settings.and_then(|it| pod::template(cluster, &it, &image()).ok()).map(|it| it.revision);
    Observed {
        pool: Pool::with(&Names::of(cluster), revision, states),
        answer: Some(Ok("id".into())),
        ..Observed::default()
    }
}

fn step(cluster: &Cluster, observed: &Observed) -> String {
    let plan = plan(cluster, observed, &image());
    plan.restart.map_or(plan.verdict.reason.into(), |restart| restart.to_string())
}

fn check(rows: &[(&str, &str)]) {
    let cluster = cluster("replicas: 3");
    for (states, expected) in rows {
        assert_eq!(step(&cluster, &observed(&cluster, states)), *expected, "{states}");
    }
}

fn claim(broker: i32, size: &str) -> Claim {
    Claim {
        name: format!("data-demo-broker-{broker}"),
        broker,
        size: size.into(),
        bound: true,
        ..Claim::default()
    }
}

#[test]
fn healthy_pods_restart_one_at_a_time() {
    check(&[
        ("ready* ready* ready*", "evict demo-broker-2"),
        ("ready* ready* stopping*", "BrokerStopping"),
        ("ready* ready* starting", "BrokerStarting"),
        ("ready* ready* ready", "evict demo-broker-1"),
        ("ready ready ready", "Ready"),
    ]);
}

#[test]
fn a_bad_change_stops_after_one_pod() {
    check(&[
        ("ready* ready* missing", "BrokerMissing"),
        ("failing* failing* missing", "BrokerFailing"),
        ("ready* ready* failing", "BrokerFailing"),
        ("ready* starting* failing", "BrokerFailing"),
        ("ready* starting* unscheduled", "BrokerStarting"),
        ("ready* ready* unscheduled", "BrokerUnscheduled"),
    ]);
}

#[test]
fn broken_outdated_pods_are_replaced_first() {
    check(&[
        ("failing* ready* ready*", "delete demo-broker-0"),
        ("unscheduled* ready* ready*", "delete demo-broker-0"),
        ("failing* starting* ready*", "delete demo-broker-0"),
        ("failing* failing* starting", "delete demo-broker-1"),
        ("starting* starting* starting", "delete demo-broker-1"),
    ]);
}

#[test]
fn a_recovering_broker_is_left_alone() {
    check(&[("recovering* ready* ready*", "BrokerRecovering")]);
}

#[test]
fn no_pod_restarts_before_the_stateful_set_has_the_new_template() {
    let cluster = cluster("");
    let mut observed = observed(&cluster, "ready*");
    observed.pool.set.as_mut().unwrap().revision = None;
    assert_eq!(step(&cluster, &observed), "Updating");
}

#[test]
fn a_paused_or_invalid_spec_changes_no_object() {
    for (spec, reason) in [
        ("paused: true", "Paused"),
        ("config: {a: [b]}", "InvalidSpec"),
        ("config: {num.partitons: 4}", "InvalidSpec"),
    ] {
        let cluster = cluster(spec);
        let plan = plan(&cluster, &observed(&cluster, "ready*"), &image());
        assert_eq!(plan.verdict.reason, reason);
        assert!(plan.objects.is_empty() && plan.restart.is_none());
    }
}

#[test]
fn a_recreated_cluster_runs_a_broker_for_each_retained_volume() {
    let observed =
        Observed { claims: vec![claim(0, "2Gi"), claim(2, "2Gi")], ..Observed::default() };
    assert_eq!(scale::size(&cluster("replicas: 1"), &observed).now, 3);
}

#[test]
fn the_volume_of_a_failing_broker_still_grows() {
    let cluster = cluster("");
    let observed = Observed { claims: vec![claim(0, "1Gi")], ..observed(&cluster, "failing") };
    assert_eq!(plan(&cluster, &observed, &image()).claims.len(), 1);
}

#[test]
fn ready_pods_are_not_enough_unless_the_right_cluster_answers() {
    let mut cluster = cluster("");
    cluster.status.get_or_insert_default().cluster_id = Some("id".into());
    for (answer, expected) in
        [(Ok("id"), "Ready"), (Ok("other"), "ForeignCluster"), (Err("refused"), "Unreachable")]
    {
        let answer = Some(answer.map(String::from).map_err(String::from));
        let brokers = answer.clone().and_then(Result::err).map(Err);
        assert_eq!(
            step(&cluster, &Observed { answer, brokers, ..observed(&cluster, "ready") }),
            expected
        );
    }
}

#[test]
fn services_keep_reaching_pods_that_have_the_old_listeners() {
    for (listener, pods_port, expected) in [
        ("{name: apps, port: 9092}", 9092, "apps 9092"),
        ("{name: kafka, port: 9094}", 9092, "kafka 9094, outgoing-listener-9092 9092"),
        ("{name: kafka, port: 9094}", 9094, "kafka 9094"),
    ] {
        let cluster = cluster(&format!("listeners: [{listener}]"));
        let mut observed = observed(&cluster, "ready");
        for pod in observed.pool.pods.values_mut() {
            let file = format!("listeners=KAFKA://:{pods_port}");
            pod.annotations.insert("millrace.dev/server.properties".into(), file);
        }
        let objects = plan(&cluster, &observed, &image()).objects;
        let ports = |at: usize| {
            let ports = objects[at].body["spec"]["ports"].as_array().unwrap().iter();
            let show = |it: &serde_json::Value| {
                format!("{} {}", it["name"].as_str().unwrap(), it["targetPort"])
            };
            ports.map(show).collect::<Vec<_>>().join(", ")
        };
        assert_eq!(ports(0), format!("{expected}, millrace 9091"));
        assert_eq!(ports(1), format!("{expected}, millrace 9091, controller 9093"));
    }
}

#[test]
fn a_claim_that_waits_for_another_class_is_named_with_its_remedy() {
    let verdict = |class: &str, bound, adopted| {
        let cluster = cluster(&format!("storage: {{size: 2Gi, {class}}}"));
        let claims = vec![Claim { class: Some("fats".into()), bound, adopted, ..claim(0, "2Gi") }];
        plan(&cluster, &Observed { claims, ..observed(&cluster, "unscheduled") }, &image()).verdict
    };
    assert_eq!(
        verdict("storageClassName: fast", false, true).message,
        "claim data-demo-broker-0 has no volume and asks for storage class \"fats\", but the spec \
         asks for storage class \"fast\"; to have it made anew, run: \
         kubectl delete --wait=false -n home pvc/data-demo-broker-0 pod/demo-broker-0"
    );
    assert_eq!(verdict("", false, true).reason, "WrongStorageClass");
    for (class, bound, adopted) in [
        ("storageClassName: fast", true, true),
        ("storageClassName: fats", false, true),
        ("", false, false),
    ] {
        assert_eq!(verdict(class, bound, adopted).reason, "BrokerUnscheduled");
    }
}

#[test]
fn what_a_starting_broker_waits_for_is_passed_on() {
    let cluster = cluster("");
    let mut observed = observed(&cluster, "starting");
    observed
        .pool
        .pods
        .values_mut()
        .for_each(|pod| pod.health = Health::Starting(Some("a peer".into())));
    assert_eq!(
        plan(&cluster, &observed, &image()).verdict.message,
        "demo-broker-0 is waiting for a peer"
    );
}
