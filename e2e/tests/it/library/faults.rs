//! The clients while brokers die.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use anyhow::Result;
use millrace_client::admin::Election;
use millrace_client::consumer::Event;
use millrace_client::producer::{Record, TransactionError};
use millrace_client::{BrokerId, Consumer, Producer};

use super::consuming::PROTOCOLS;
use super::rig::{Rig, next_record, text, until};
use super::transactions::VERSIONS;

const PARTITIONS: i32 = 3;

/// Writes rising numbers until it is told to end, and returns how many.
async fn count_up(
    producer: Producer,
    written: Arc<AtomicUsize>,
    ends: Arc<AtomicBool>,
) -> Result<usize> {
    let mut pace = tokio::time::interval(Duration::from_millis(5));
    while !ends.load(SeqCst) {
        let n = written.fetch_add(1, SeqCst);
        producer
            .send(Record::to("source").partition(n as i32 % PARTITIONS).value(&n.to_string()))
            .await?;
        pace.tick().await;
    }
    producer.flush().await?;
    Ok(written.load(SeqCst))
}

/// Copies `source` in transactions, and counts the records that have committed.
async fn copy(
    mut consumer: Consumer,
    producer: Producer,
    to: String,
    copied: Arc<AtomicUsize>,
) -> Result<()> {
    producer.init_transactions().await?;
    consumer.subscribe(&["source"])?;
    loop {
        let mut records = vec![next_record(&mut consumer).await?];
        let mut is_whole = true;
        while is_whole && let Some(event) = consumer.try_recv() {
            match event? {
                Event::Record(record) => records.push(record),
                Event::Retrying(_) => {}
                _ => is_whole = false,
            }
        }
        producer.begin().await?;
        let (identity, positions) = (consumer.identity()?, consumer.positions());
        let outcome = async {
            for record in &records {
                let sent = producer
                    .send(Record::to(&to).partition(record.partition).value(&text(record)))
                    .await;
                sent.map_err(TransactionError::Abortable)?;
            }
            producer.send_offsets(&identity, &positions).await?;
            producer.commit().await
        };
        match if is_whole { Some(outcome.await) } else { None } {
            Some(Ok(())) => _ = copied.fetch_add(records.len(), SeqCst),
            None | Some(Err(TransactionError::Abortable(_))) => {
                producer.abort().await?;
                consumer.unsubscribe().await?;
                consumer.subscribe(&["source"])?;
            }
            Some(Err(error)) => return Err(error.into()),
        }
    }
}

pub(super) async fn a_copy_stays_exact_while_each_broker_is_killed(rig: &mut Rig) -> Result<()> {
    let mut topics = vec![rig.topic("source", PARTITIONS, "").await];
    let (written, ends) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
    let writer = tokio::spawn(count_up(rig.producer("")?, written.clone(), ends.clone()));
    let (mut copiers, mut counts) = (tokio::task::JoinSet::new(), Vec::new());
    for (protocol, version) in PROTOCOLS.into_iter().zip(VERSIONS) {
        let name = format!("copy-{protocol}");
        topics.push(rig.topic(&name, PARTITIONS, "").await);
        let consumer = rig.consumer(&format!(
            "group.id={name} group.protocol={protocol} enable.auto.commit=false"
        ))?;
        let producer = rig.producer(&format!(
            "transactional.id={name} transaction.version={version} linger.ms=0"
        ))?;
        counts.push(Arc::new(AtomicUsize::new(0)));
        copiers.spawn(copy(consumer, producer, name, counts[counts.len() - 1].clone()));
    }
    let mut await_copies = async |count| {
        let reached =
            until(async || counts.iter().all(|it| it.load(SeqCst) >= count).then_some(()));
        tokio::select! {
            () = reached => Ok(()),
            Some(ended) = copiers.join_next() => ended?,
        }
    };
    await_copies(10).await?;
    for id in 0..3 {
        rig.kill(id);
        await_copies(written.load(SeqCst) + 10).await?;
        rig.cluster.revive(id)?;
        rig.await_in_sync().await;
    }
    ends.store(true, SeqCst);
    let count = writer.await??;
    await_copies(count).await?;

    for partitions in topics {
        for (partition, first) in partitions.chunks(1).zip(0..) {
            let expected = (first..count).step_by(PARTITIONS as usize).map(|n| n.to_string());
            assert!(rig.values(partition).await?.into_iter().eq(expected), "{partition:?}");
        }
    }
    Ok(())
}

pub(super) async fn a_consumer_learns_that_what_it_read_was_cut_off(rig: &mut Rig) -> Result<()> {
    let partitions = rig.topic("cut", 1, "min.insync.replicas=1").await;
    let replicas = vec![BrokerId(0), BrokerId(1)];
    rig.admin.reassign(&[(partitions[0].clone(), Some(replicas.clone()))]).await?.remove(0)?;
    rig.await_topic("cut", |it| it.partitions[0].replicas == replicas).await;
    let (producer, mut consumer) = (rig.producer("")?, rig.consumer("")?);
    let write = async |value: &str| {
        anyhow::Ok(producer.send(Record::to("cut").value(value)).await?.await?.offset)
    };
    write("kept").await?;
    rig.kill(1);
    write("lost").await?;
    consumer.assign(partitions.clone())?;
    for expected in ["kept", "lost"] {
        assert_eq!(text(&next_record(&mut consumer).await?), expected);
    }
    consumer.pause(&partitions[0])?;

    rig.kill(0);
    rig.cluster.revive(1)?;
    until(async || {
        _ = rig.admin.elect_leaders(Election::Unclean, &partitions).await;
        rig.admin
            .describe_topic("cut")
            .await
            .ok()
            .filter(|it| it.partitions[0].leader == Some(BrokerId(1)))
    })
    .await;
    // The log is now as long as it was, so only the epochs show the loss.
    assert_eq!(write("new").await?, Some(1));
    consumer.resume(&partitions[0])?;
    while !matches!(consumer.recv().await?, Event::Truncated { from: 2, to: 1, .. }) {}
    assert_eq!(text(&next_record(&mut consumer).await?), "new");
    rig.cluster.revive(0)
}
