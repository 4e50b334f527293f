//! The life of a Topic, checked against what the broker says.

use std::time::Instant;

use anyhow::{Result, ensure};
use millrace_client::admin::{ConfigChange, ConfigResource, ConfigSource, NewTopic};
use millrace_e2e::process::Run;
use millrace_e2e::wait;

use super::sandbox::{self, ForwardedAdmin, manifest};

const MANY_TOPICS: usize = 200;

/// The topic's partition count and its own settings, as in `3 retention.ms=1`.
fn live(admin: &ForwardedAdmin, name: &str) -> Result<String> {
    admin.call(async |admin| {
        let mut config = admin.describe_config(&ConfigResource::Topic(name.into())).await?;
        config.retain(|entry| entry.source == ConfigSource::Topic);
        config.sort_by(|a, b| a.name.cmp(&b.name));
        let settings =
            config.into_iter().map(|it| format!(" {}={}", it.name, it.value.unwrap_or_default()));
        Ok(admin.describe_topic(name).await?.partitions.len().to_string()
            + &String::from_iter(settings))
    })
}

fn names(admin: &ForwardedAdmin) -> Result<Vec<String>> {
    let topics = admin.call(async |admin| admin.list_topics().await)?;
    Ok(topics.into_iter().filter(|topic| !topic.is_internal).map(|topic| topic.name).collect())
}

#[test]
fn a_topic_is_created_grown_reconfigured_and_corrected_after_drift() -> Result<()> {
    sandbox::operated("topic-life", |sandbox| {
        sandbox.apply_topic(
            "orders",
            "partitions: 2, config: {retention.ms: 6.048e+08, segment.ms: 60000}",
        )?;
        sandbox.await_reason("mrt/orders", "ClusterNotFound")?;
        sandbox.start_cluster("")?;
        sandbox.await_ready("mrt/orders")?;
        let admin = sandbox.admin()?;
        assert_eq!(live(&admin, "orders")?, "2 retention.ms=604800000 segment.ms=60000");

        sandbox.apply_topic("orders", "partitions: 5, config: {retention.ms: soon}")?;
        let message = sandbox.await_reason("mrt/orders", "Refused")?;
        ensure!(message.contains("retention.ms"), "{message}");
        sandbox.apply_topic("orders", "partitions: 5, config: {retention.ms: 1000000}")?;
        sandbox.await_ready("mrt/orders")?;
        assert_eq!(live(&admin, "orders")?, "5 retention.ms=1000000");

        let corrected = || {
            let live = live(&admin, "orders")?;
            ensure!(live == "5 retention.ms=1000000", "it is {live}");
            Ok(())
        };
        let drift = ["retention.ms", "retention.bytes"]
            .map(|key| ConfigChange::Set(key.into(), "7".into()));
        admin.call(async |it| {
            it.alter_config(ConfigResource::Topic("orders".into()), drift.into()).await
        })?;
        wait::until("the settings to be corrected", corrected)?;
        admin.call(async |it| it.delete_topic("orders").await)?;
        wait::until("the topic to be created again", corrected)?;
        ["Created", "Grown", "Reconfigured", "Refused"]
            .iter()
            .try_for_each(|it| sandbox.await_event("orders", it))
    })
}

#[test]
fn a_topic_is_adopted_and_deleted_only_by_its_oldest_claimant_on_request() -> Result<()> {
    sandbox::operated("topic-owner", |sandbox| {
        sandbox.start_cluster("")?;
        let admin = sandbox.admin()?;
        let config = [("retention.ms".into(), "-1".into())].into();
        let old = NewTopic {
            name: "Old_Orders".into(),
            partitions: Some(2),
            config,
            ..NewTopic::default()
        };
        let id = admin.call(async |admin| admin.create_topic(&old).await)?.id.to_string();

        sandbox.apply_topic("older", "topicName: Old_Orders, partitions: 3")?;
        sandbox.await_ready("mrt/older")?;
        let older = sandbox.get("mrt/older")?;
        assert_eq!(older["status"]["topicId"], id);
        assert!(older["metadata"]["finalizers"].is_null());
        assert_eq!(live(&admin, "Old_Orders")?, "3 retention.ms=-1");

        let claim = || {
            sandbox.apply_topic(
                "newer",
                "topicName: Old_Orders, partitions: 9, deletionPolicy: Delete",
            )?;
            sandbox.await_reason("mrt/newer", "Conflict")
        };
        ensure!(claim()?.contains("/older"));
        sandbox.delete("mrt/newer")?;
        assert_eq!(live(&admin, "Old_Orders")?, "3 retention.ms=-1");

        claim()?;
        sandbox.delete("mrt/older")?;
        sandbox.await_ready("mrt/newer")?;
        assert_eq!(sandbox.get("mrt/newer")?["status"]["topicId"], id);
        sandbox.delete("mrt/newer")?;
        assert!(names(&admin)?.is_empty());
        Ok(())
    })
}

#[test]
fn the_finalizer_waits_for_a_broker_and_is_released_when_the_cluster_goes() -> Result<()> {
    sandbox::operated("finalizer", |sandbox| {
        sandbox.apply_topic("orders", "deletionPolicy: Delete")?;
        sandbox.apply_cluster("")?;
        sandbox.await_ready("mrt/orders")?;
        sandbox.patch_spec("mrc/demo", "podTemplate: {spec: {nodeSelector: {no-such: node}}}")?;
        let message = sandbox.await_reason("mrc/demo", "BrokerUnscheduled")?;
        ensure!(message.contains("node affinity/selector"), "{message}");

        sandbox.delete("mrt/orders --wait=false")?;
        let message = sandbox.await_reason("mrt/orders", "ClusterUnavailable")?;
        ensure!(message.contains("set deletionPolicy to Retain"), "{message}");
        sandbox.delete("mrc/demo")?;
        sandbox.delete("mrt/orders --ignore-not-found")
    })
}

#[test]
fn many_topics_become_ready_and_then_nothing_is_written() -> Result<()> {
    sandbox::operated("settled", |sandbox| {
        sandbox.start_cluster("resources: {requests: {cpu: '0.01', memory: 65536Ki}}")?;
        let spec =
            "cluster: demo, config: {cleanup.policy: ' delete', min.cleanable.dirty.ratio: '0.50'}";
        let topics: Vec<_> =
            (0..MANY_TOPICS).map(|n| manifest("Topic", &format!("t{n}"), spec)).collect();
        let start = Instant::now();
        sandbox.kubectl("create -f -").pipe(topics.join("---\n").as_bytes())?;
        wait::until("every Topic to be Ready", || {
            let reasons = sandbox.kubectl("get mrt -o jsonpath={..reason}").read()?;
            let ready = reasons.split(' ').filter(|&reason| reason == "Ready").count();
            ensure!(ready == MANY_TOPICS, "{ready} are");
            Ok(())
        })?;
        println!("{MANY_TOPICS} Topics were Ready after {:?}", start.elapsed());
        assert_eq!(names(&sandbox.admin()?)?.len(), MANY_TOPICS);

        let leader = sandbox.leader()?;
        let writes_after_two_rounds = || {
            let passes = |kind| sandbox.metric(&leader, &format!("passes_total{{kind=\"{kind}\""));
            let (topics, clusters) =
                (passes("Topic")? + 2 * MANY_TOPICS as u64, passes("Cluster")? + 2);
            wait::until("two more passes over everything", || {
                ensure!(passes("Topic")? >= topics && passes("Cluster")? >= clusters);
                Ok(())
            })?;
            sandbox.metric(&leader, "writes_total")
        };
        let settled = writes_after_two_rounds()?;
        assert!(settled >= MANY_TOPICS as u64);
        assert_eq!(writes_after_two_rounds()?, settled);
        Ok(())
    })
}
