//! The life of a Cluster: bad changes, restarts, size, and what becomes of its volume.

use anyhow::{Result, ensure};
use millrace_client::admin::NewTopic;
use millrace_e2e::process::Run;
use millrace_e2e::wait;
use serde_json::json;

use super::sandbox;

const BROKER: &str = "pod/demo-broker-0";
const CLAIM: &str = "pvc/data-demo-broker-0";

#[test]
fn a_bad_config_is_explained_and_its_correction_applied() -> Result<()> {
    sandbox::operated("bad-config", |sandbox| {
        sandbox.apply_cluster("config: {num.partitons: 4}")?;
        let message = sandbox.await_reason("mrc/demo", "InvalidSpec")?;
        ensure!(
            message.contains("num.partitons") && message.contains("num.partitions"),
            "{message}"
        );
        assert!(!sandbox.exists(BROKER)?);

        // Only the broker checks one key against another.
        sandbox.apply_cluster("config: {broker.heartbeat.interval.ms: 9000}")?;
        let message = sandbox.await_reason("mrc/demo", "BrokerFailing")?;
        ensure!(message.contains("at least twice"), "{message}");
        sandbox.await_event("demo", "BrokerFailing")?;

        sandbox.start_cluster("config: {num.partitions: 4}")?;
        sandbox.apply_topic("orders", "")?;
        sandbox.await_ready("mrt/orders")?;
        assert_eq!(sandbox.get("mrt/orders")?["status"]["partitions"], 4);
        Ok(())
    })
}

#[test]
fn a_pod_restarts_for_a_changed_config_and_for_nothing_else() -> Result<()> {
    sandbox::operated("restarts", |sandbox| {
        sandbox.start_cluster("")?;
        let first = sandbox.uid(BROKER)?;
        sandbox.patch_spec("mrc/demo", "config: {num.partitions: 2}")?;
        sandbox.delete("service/demo-bootstrap")?;
        wait::until("the Service to be back", || sandbox.get("service/demo-bootstrap"))?;
        sandbox.await_ready("mrc/demo")?;

        sandbox.patch_spec("mrc/demo", "paused: true, config: {num.worker.threads: 1}")?;
        sandbox.await_reason("mrc/demo", "Paused")?;
        assert_eq!(sandbox.uid(BROKER)?, first);
        sandbox.patch_spec("mrc/demo", "paused: false")?;
        sandbox.await_ready("mrc/demo")?;
        assert_ne!(sandbox.uid(BROKER)?, first);

        wait::until("a drain to be allowed", || sandbox.evict("demo-broker-0"))
    })
}

#[test]
fn a_bad_class_is_mended_as_told_and_the_fixed_user_can_be_removed() -> Result<()> {
    sandbox::operated("class", |sandbox| {
        sandbox.apply_cluster("storage: {size: 1Gi, storageClassName: mistyped}")?;
        sandbox.await_reason("mrc/demo", "BrokerUnscheduled")?;
        sandbox.kubectl("delete mrc/demo --cascade=foreground").read()?;

        sandbox.apply_cluster(
            "resources: {requests: {cpu: 0.01}}, podTemplate: {spec: {securityContext: {runAsUser: {$patch: delete}, runAsGroup: {$patch: delete}}}}",
        )?;
        let message = sandbox.await_reason("mrc/demo", "WrongStorageClass")?;
        sandbox.kubectl(message.split_once("run: kubectl ").unwrap().1).read()?;
        sandbox.await_ready("mrc/demo")?;
        let pod = &sandbox.get(BROKER)?["spec"];
        assert_eq!(pod["securityContext"].get("runAsUser"), None);
        assert_eq!(pod["containers"][0]["resources"]["requests"]["cpu"], "10m");
        Ok(())
    })
}

#[test]
fn a_changed_listener_keeps_its_old_port_until_the_pod_is_replaced() -> Result<()> {
    sandbox::operated("listeners", |sandbox| {
        sandbox.start_cluster("")?;
        let ports = || -> Result<Vec<_>> {
            let ports = sandbox.get("service/demo-bootstrap")?["spec"]["ports"].take();
            Ok(ports.as_array().into_iter().flatten().map(|it| it["targetPort"].clone()).collect())
        };
        // A second budget makes Kubernetes refuse the eviction.
        sandbox
            .kubectl("create pdb hold --selector=millrace.dev/cluster=demo --min-available=1")
            .read()?;
        sandbox.patch_spec("mrc/demo", "listeners: [{name: apps, port: 9094}]")?;
        sandbox.await_reason("mrc/demo", "RestartRefused")?;
        assert_eq!(ports()?, [9094, 9092, 9091]);

        sandbox.delete("pdb/hold")?;
        sandbox.await_ready("mrc/demo")?;
        assert_eq!(ports()?, [9094, 9091]);
        Ok(())
    })
}

#[test]
fn a_recreated_cluster_adopts_its_volume_which_goes_only_on_request() -> Result<()> {
    sandbox::operated("volume", |sandbox| {
        sandbox.start_cluster("")?;
        let id = sandbox.get("mrc/demo")?["status"]["clusterId"].take();
        assert!(id.is_string());
        let topic = NewTopic { name: "kept".into(), ..NewTopic::default() };
        sandbox.admin()?.call(async |admin| admin.create_topic(&topic).await)?;

        sandbox.delete("mrc/demo")?;
        sandbox.start_cluster("storage: {size: 2Gi, deleteClaims: true}")?;
        assert_eq!(sandbox.get("mrc/demo")?["status"]["clusterId"], id);
        sandbox.admin()?.call(async |admin| admin.describe_topic("kept").await)?;
        assert_eq!(sandbox.get(CLAIM)?["spec"]["resources"]["requests"]["storage"], "2Gi");

        sandbox.delete("mrc/demo")?;
        sandbox.await_gone(CLAIM)
    })
}

#[test]
fn three_brokers_get_pods_and_services_and_a_bad_image_is_named() -> Result<()> {
    sandbox::operated("three", |sandbox| {
        sandbox.apply_cluster("replicas: 3, image: 'localhost/millrace:absent', podTemplate: {spec: {containers: [{name: broker, imagePullPolicy: Never}]}}")?;
        wait::until("the image to be blamed", || {
            let message = sandbox.await_reason("mrc/demo", "BrokerFailing")?;
            ensure!(message.contains("localhost/millrace:absent"), "{message}");
            Ok(())
        })?;
        for id in 0..3 {
            wait::until("the Service of an unready broker to have its address", || {
                let address =
                    sandbox.get(&format!("pod/demo-broker-{id}"))?["status"]["podIP"].take();
                let slices = sandbox.get(&format!(
                    "endpointslices -l kubernetes.io/service-name=demo-broker-{id}"
                ))?;
                let endpoint = &slices["items"][0]["endpoints"][0];
                ensure!(
                    endpoint["addresses"] == json!([address])
                        && endpoint["conditions"]["ready"] == true
                );
                Ok(())
            })?;
        }
        assert_eq!(sandbox.get("pdb/demo-broker")?["spec"]["maxUnavailable"], 1);
        Ok(())
    })
}

#[test]
fn an_object_of_the_same_name_is_not_taken_over() -> Result<()> {
    sandbox::operated("taken", |sandbox| {
        sandbox.kubectl("create service clusterip demo-bootstrap --tcp=80").read()?;
        sandbox.apply_cluster("")?;
        let message = sandbox.await_reason("mrc/demo", "NameTaken")?;
        ensure!(message.contains("Service demo-bootstrap"), "{message}");
        assert_eq!(sandbox.get("service/demo-bootstrap")?["spec"]["ports"][0]["port"], 80);
        Ok(())
    })
}
