//! DatagenConnector.

use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, advance, timeout};

use crate::rig::{Rig, offset};

async fn datagen(settings: &[(&str, &str)]) -> Rig {
    Rig::new("DatagenConnector", &[&[("kafka.topic", "t")], settings].concat()).await
}

#[tokio::test(start_paused = true)]
async fn a_task_counts_on_from_its_own_offset_up_to_the_iterations() {
    let rig = datagen(&[("iterations", "7"), ("records.per.second", "1000000")]).await;
    let stored = [1, 2].map(|task| offset(json!({"task": task}), json!({"next": task + 3})));
    let mut source = rig.source(2, &stored).await;
    let records = source.records(2).await;
    let shown =
        records.iter().map(|it| format!("{} {} {}", it.topic, it.key.value, it.value.value));
    let expected = ["t 2-5 Struct{task=2,number=5}", "t 2-6 Struct{task=2,number=6}"];
    assert_eq!(shown.collect::<Vec<_>>(), expected);
    assert_eq!(source.offsets, [offset(json!({"task": 2}), json!({"next": 7}))]);
    timeout(Duration::from_secs(10), source.task.poll()).await.unwrap_err();
    assert_eq!(rig.source(0, &stored).await.values(1).await[0], "Struct{task=0,number=0}");
}

#[tokio::test(start_paused = true)]
async fn the_rate_holds_on_a_simulated_clock_and_a_stall_is_not_made_up_for() {
    for rate in [1, 7, 30_000] {
        let rig = datagen(&[("records.per.second", &rate.to_string())]).await;
        let (mut source, start) = (rig.source(0, &[]).await, Instant::now());
        source.records(2 * rate + 1).await;
        assert_eq!(start.elapsed().as_millis() / 10, 200, "{rate} a second");
        advance(Duration::from_secs(100)).await;
        let resumed = Instant::now();
        source.records(2 * rate + 1).await;
        assert_eq!(resumed.elapsed().as_millis() / 10, 100, "{rate} a second");
    }
}

#[tokio::test]
async fn confluents_name_works_and_its_other_keys_are_refused() {
    let settings = [("quickstart", "users"), ("max.interval", "100"), ("schema.string", "")];
    let rig = Rig::new("io.confluent.kafka.connect.datagen.DatagenConnector", &settings).await;
    assert_eq!(
        rig.problems().await,
        "quickstart: it is not supported: this Datagen makes only numbered records; \
         max.interval: it is not supported: set records.per.second"
    );
}

#[tokio::test]
async fn only_offsets_that_a_task_would_read_are_accepted() {
    let rig = datagen(&[]).await;
    rig.check(offset(json!({"task": 3}), json!({"next": 0}))).await.unwrap();
    rig.check(offset(json!({"other": 3}), json!(null))).await.unwrap();
    rig.check(offset(json!({"task": "3"}), json!({"next": 0}))).await.unwrap_err();
    let negative = offset(json!({"task": 0}), json!({"next": -1}));
    rig.check(negative.clone()).await.unwrap_err();
    assert!(rig.start(0, &[negative]).await.is_err());
}
