//! Builds the objects that make up a ConnectWorker.

use k8s_openapi::api::core::v1::Service;
use serde_json::{Value, json};

use crate::pods::names::{Names, Owner, Reasons, Role};
use crate::resources::worker::{ConnectWorker, REST_PORT};
use crate::runtime::apply::Manifest;

impl Owner for ConnectWorker {
    const ROLE: &'static Role = &Role {
        name: "worker",
        label: "millrace.dev/worker",
        file: "worker.properties",
        asks_first: false,
        reasons: Reasons {
            failing: "WorkerFailing",
            unscheduled: "WorkerUnscheduled",
            starting: "WorkerStarting",
            stopping: "WorkerStopping",
            missing: "WorkerMissing",
        },
    };
}

/// What follows a pod's name in the host name that it advertises.
pub(crate) fn domain(names: &Names) -> String {
    format!(".{}", names.host(&names.pool()))
}

/// In the order in which to apply them.
pub(super) fn objects(worker: &ConnectWorker, pod: Value) -> Vec<Manifest> {
    let names = Names::of(worker);
    let ports = json!([{"name": "rest", "port": REST_PORT, "targetPort": REST_PORT}]);
    let rest = json!({"selector": names.selector(), "ports": ports});
    // A worker may lead its group before the kubelet has found it ready.
    let peers = json!({
        "selector": names.selector(),
        "ports": ports,
        "clusterIP": "None",
        "publishNotReadyAddresses": true,
    });
    vec![
        names.owned::<Service>(worker.rest_service(), rest),
        names.owned::<Service>(names.pool(), peers),
        // A worker that is not ready has nothing to lose.
        names.budget(1, false),
        names.stateful_set(worker.spec.replicas, pod, None),
    ]
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// The ConnectWorker home/pipes, with these fields in its spec.
    pub(in crate::worker) fn worker(spec: &str) -> ConnectWorker {
        let metadata = "{namespace: home, name: pipes, uid: u}";
        serde_yaml::from_str(&format!("{{metadata: {metadata}, spec: {{cluster: demo, {spec}}}}}"))
            .unwrap()
    }

    #[test]
    fn peers_reach_a_worker_that_is_not_ready_and_users_do_not() {
        let objects = objects(&worker(""), json!({}));
        let services: Vec<_> = (objects.iter().filter(|it| it.body["kind"] == "Service"))
            .map(|it| (it.name.as_str(), it.body["spec"]["publishNotReadyAddresses"] == true))
            .collect();
        assert_eq!(services, [("pipes-connect", false), ("pipes-worker", true)]);
    }
}
