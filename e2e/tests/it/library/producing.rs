//! What the producer writes, and how its sends end.

use std::collections::BTreeMap;

use anyhow::Result;
use millrace_client::producer::{Record, SendError};
use millrace_client::{Compression, ErrorCode, Header, Isolation};
use millrace_e2e::clients::Client;

use super::rig::{PATIENCE, Rig, text, until};

pub(super) async fn every_part_of_a_record_arrives_in_every_codec(rig: &mut Rig) -> Result<()> {
    let partitions = rig.topic("parts", 1, "retention.ms=-1").await;
    let headers = [Header { key: b"h", value: Some(b"1") }, Header { key: b"h", value: None }];
    let settings = Compression::ALL.map(|codec| format!("compression.type={codec}"));
    let mut offset = 0;
    for settings in
        settings.iter().map(String::as_str).chain(["acks=1", "enable.idempotence=false", "acks=0"])
    {
        let producer = rig.producer(settings)?;
        let full = producer
            .send(Record::to("parts").key("k").value(settings).headers(&headers).timestamp(1234))
            .await?;
        let bare = producer.send(Record::to("parts")).await?;
        let offsets = [full.await?.offset, bare.await?.offset];
        assert_eq!(
            offsets,
            [offset, offset + 1].map(|it| Some(it).filter(|_| settings != "acks=0"))
        );
        offset += 2;
    }
    until(async || {
        (rig.ends(&partitions, Isolation::ReadCommitted).await == [offset]).then_some(())
    })
    .await;
    for [full, bare] in rig.read(&partitions).await?.as_chunks().0 {
        assert_eq!(
            (full.key.as_deref(), full.timestamp),
            (Some(&b"k"[..]), 1234),
            "{}",
            text(full)
        );
        assert_eq!(full.headers, [("h".into(), Some("1".into())), ("h".into(), None)]);
        assert_eq!((&bare.key, &bare.value, bare.headers.len()), (&None, &None, 0));
    }
    Ok(())
}

pub(super) async fn keys_go_where_java_puts_them_and_each_reads_the_other(
    rig: &mut Rig,
) -> Result<()> {
    let partitions = rig.topic("keys", 7, "").await;
    let address = rig.bootstrap().addresses()[0].to_string().parse()?;
    let keys: Vec<_> = (0..200)
        .map(|n| format!("{}{n}", "é€k".chars().cycle().take(n % 9).collect::<String>()))
        .collect();
    let lines =
        |from: &str| keys.iter().map(|key| format!("{key}\t{from}\th={from}")).collect::<Vec<_>>();
    Client::Java.produce(address, "keys", Some("lz4"), &lines("java"))?;
    let producer = rig.producer("compression.type=snappy")?;
    for key in &keys {
        producer
            .send(
                Record::to("keys")
                    .key(key)
                    .value("rust")
                    .headers(&[Header { key: b"h", value: Some(b"rust") }]),
            )
            .await?;
    }
    producer.flush().await?;

    let mut places = BTreeMap::<_, Vec<_>>::new();
    for record in rig.read(&partitions).await? {
        places.entry(record.key.clone()).or_default().push((record.partition, text(&record)));
    }
    assert_eq!(places.len(), keys.len());
    for found in places.values() {
        assert_eq!(*found, ["java", "rust"].map(|from| (found[0].0, from.to_owned())));
    }
    let (mut read, mut written) = (
        Client::Java.subscribe(address, "keys", 400, "classic")?,
        [lines("java"), lines("rust")].concat(),
    );
    read.sort();
    written.sort();
    assert_eq!(read, written);
    Ok(())
}

pub(super) async fn a_large_batch_is_split_and_a_bad_record_fails_alone(
    rig: &mut Rig,
) -> Result<()> {
    let partitions = rig.topic("narrow", 1, "max.message.bytes=1000").await;
    let producer = rig.producer("linger.ms=60000 max.block.ms=2000")?;
    let mut deliveries = Vec::new();
    for n in 0..40 {
        let value = format!("{n:width$}", width = if n == 25 { 2000 } else { 200 });
        deliveries.push(producer.send(Record::to("narrow").value(&value)).await?);
    }
    assert_eq!(producer.flush().await.unwrap_err().code(), Some(ErrorCode::MESSAGE_TOO_LARGE));
    assert!(deliveries.remove(25).await.is_err());
    for (delivery, offset) in deliveries.into_iter().zip(0..) {
        assert_eq!(delivery.await?.offset, Some(offset));
    }
    let numbers: Vec<usize> =
        rig.values(&partitions).await?.iter().map(|it| it.trim().parse().unwrap()).collect();
    assert!(numbers.into_iter().eq((0..40).filter(|&n| n != 25)));

    let refusal = async |record| producer.send(record).await.unwrap_err();
    let huge = vec![0; 1 << 20];
    assert!(matches!(refusal(Record::to("narrow").value(&huge)).await, SendError::TooLarge { .. }));
    assert!(matches!(
        refusal(Record::to("narrow").partition(1)).await,
        SendError::NoSuchPartition { .. }
    ));
    assert!(matches!(refusal(Record::to("absent")).await, SendError::Blocked { .. }));
    Ok(())
}

pub(super) async fn closing_sends_what_is_left_or_fails_it(rig: &mut Rig) -> Result<()> {
    let partitions = rig.topic("closing", 1, "").await;
    let [gentle, forced, dropped] = [(); 3].map(|()| rig.producer("linger.ms=60000").unwrap());
    let sent = gentle.send(Record::to("closing").value("sent")).await?;
    let pending =
        [forced.send(Record::to("closing")).await?, dropped.send(Record::to("closing")).await?];
    gentle.close(PATIENCE).await?;
    forced.close_now();
    drop(dropped);
    sent.await?;
    for delivery in pending {
        assert!(matches!(delivery.await, Err(SendError::Closed)));
    }
    assert!(matches!(gentle.send(Record::to("closing")).await, Err(SendError::Closed)));
    assert_eq!(rig.values(&partitions).await?, ["sent"]);

    // Each send has to wait for the one before it to leave.
    let cramped = rig.producer("linger.ms=60000 buffer.memory=300")?;
    for _ in 0..20 {
        cramped.send(Record::to("closing").value(&[0; 150])).await?;
    }
    cramped.close(PATIENCE).await?;
    assert_eq!(rig.values(&partitions).await?.len(), 21);
    Ok(())
}
