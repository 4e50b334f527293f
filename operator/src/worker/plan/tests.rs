//! The ConnectWorker plan as tables: a spec and the state of the pods, and the step that follows.

use super::*;
use crate::pods::template::tests::image;
use crate::worker::manifests::tests::worker;

const SERVERS: &str = "kafka:9092";

fn observed(worker: &ConnectWorker, states: &str) -> Observed {
    let revision = pod::template(worker, SERVERS, &image()).ok().map(|it| it.revision);
    Observed {
        pool: Pool::with(&Names::of(worker), revision, states),
        bootstrap_servers: Ok(SERVERS.into()),
        secrets: Some(BTreeMap::from([("db".into(), "1".into())])),
    }
}

fn check(rows: &[(i32, &str, &str)]) {
    for (replicas, states, expected) in rows {
        let worker = worker(&format!("replicas: {replicas}"));
        let plan = plan(&worker, &observed(&worker, states), &image());
        let step = plan.restart.map_or(plan.verdict.reason.into(), |restart| restart.to_string());
        assert_eq!(step, *expected, "{replicas}: {states}");
        assert_eq!(plan.objects.last().unwrap().body["spec"]["replicas"], *replicas);
    }
}

#[test]
fn workers_scale_both_ways_and_to_nothing() {
    check(&[
        (3, "ready", "WorkerMissing"),
        (3, "ready starting ready", "WorkerStarting"),
        (2, "ready ready ready", "WorkerStopping"),
        (2, "ready ready", "Ready"),
        (0, "stopping", "WorkerStopping"),
        (0, "", "Ready"),
    ]);
}

#[test]
fn workers_restart_one_at_a_time_and_not_while_others_come_or_go() {
    check(&[
        (2, "ready* ready*", "evict pipes-worker-1"),
        (2, "ready* starting", "WorkerStarting"),
        (2, "ready* ready", "evict pipes-worker-0"),
        (2, "ready* ready* ready*", "WorkerStopping"),
        (3, "ready* ready*", "WorkerMissing"),
    ]);
}

#[test]
fn a_bad_change_stops_after_one_pod_which_its_correction_replaces_first() {
    check(&[
        (2, "ready* failing", "WorkerFailing"),
        (2, "ready* unscheduled", "WorkerUnscheduled"),
        (2, "failing* ready*", "delete pipes-worker-0"),
    ]);
}

#[test]
fn without_a_cluster_or_a_valid_spec_only_secrets_are_kept_fresh() {
    for (spec, unusable, reason) in [
        ("", Some(Unusable::Gone), "ClusterNotFound"),
        ("", Some(Unusable::NotAdmitted), "NamespaceNotAllowed"),
        ("config: {a: [b]}", None, "InvalidSpec"),
        ("config: {listeners: 'http://:1'}", None, "InvalidSpec"),
    ] {
        let worker = worker(&format!("secrets: [db], {spec}"));
        let mut observed = observed(&worker, "ready*");
        if let Some(why) = unusable {
            observed.bootstrap_servers = Err((worker.cluster_name().unwrap(), why));
        }
        let plan = plan(&worker, &observed, &image());
        assert_eq!((plan.verdict.reason, plan.stamps.len()), (reason, 1));
        assert!(plan.objects.is_empty() && plan.restart.is_none());
    }
}

#[test]
fn a_new_version_of_a_secret_stamps_the_pods_once_and_restarts_none() {
    let worker = worker("replicas: 2, secrets: [db]");
    let mut observed = observed(&worker, "ready ready stopping");
    for (version, expected) in [("1", 2), ("1", 0), ("2", 2), ("2", 0)] {
        observed.secrets = Some(BTreeMap::from([("db".into(), version.into())]));
        let plan = plan(&worker, &observed, &image());
        assert_eq!((plan.stamps.len(), plan.restart.is_some()), (expected, false));
        for (pod, stamp) in plan.stamps {
            observed
                .pool
                .pods
                .get_mut(&pod)
                .unwrap()
                .annotations
                .insert(SECRETS_STAMP.into(), stamp);
        }
    }
}

#[test]
fn a_missing_secret_is_named_if_secrets_are_watched() {
    let worker = worker("secrets: [db, queue]");
    let mut observed = observed(&worker, "ready");
    let verdict = plan(&worker, &observed, &image()).verdict;
    assert!(verdict.message.starts_with("there is no Secret queue;"), "{verdict:?}");
    observed.secrets = None;
    let plan = plan(&worker, &observed, &image());
    assert_eq!((plan.verdict.reason, plan.stamps.len()), ("Ready", 0));
}
