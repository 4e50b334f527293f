//! Each client reads what every client wrote.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use millrace_client::{Connection, Options};
use millrace_e2e::clients::Client;
use millrace_wire::batch::{Compression, batches};
use millrace_wire::messages::fetch::{FetchRequest, RequestPartition, RequestTopic};

use super::standalone;

const LAST_VERSION_WITH_NAMES: i16 = 12;

fn assert_all_read(broker: SocketAddr, written: &[String]) -> Result<()> {
    for client in Client::ALL {
        let read = client.consume(broker, "t", written.len())?;
        assert_eq!(read.len(), written.len(), "{client:?}");
        for (read, written) in read.iter().zip(written) {
            assert!(read == written, "{client:?} read {read:.200?} for {written:.200?}");
        }
    }
    Ok(())
}

#[test]
fn keys_null_values_and_repeated_headers_pass_between_all_clients() -> Result<()> {
    let broker = standalone();
    let mut written = Vec::new();
    for client in Client::ALL {
        let mut records = vec![
            format!("{client:?}\tgrüße\t"),
            format!("NULL\tno key from {client:?}\t"),
            format!("{client:?}\tNULL\t"),
            format!("{client:?}\theaders\tz=1,a=2,z=3"),
        ];
        // It refuses to send a header without a value, though it reads one.
        if client != Client::KafkaPython {
            records.push(format!("{client:?}\ta null header\ta=NULL,b=1"));
        }
        client.produce(broker.host().kafka(), "t", None, &records)?;
        written.extend(records);
    }
    assert_all_read(broker.host().kafka(), &written)
}

#[tokio::test]
async fn every_codec_of_every_client_is_stored_compressed_and_read_by_all() -> Result<()> {
    let broker = standalone();
    let (mut written, mut codecs) = (Vec::new(), Vec::new());
    for client in Client::ALL {
        for &codec in &Compression::ALL[1..] {
            let record = [compressible(&format!("{client:?} {codec}"))];
            client.produce(broker.host().kafka(), "t", Some(codec.name()), &record)?;
            written.extend(record);
            codecs.push(codec);
        }
    }
    assert_eq!(stored_codecs(broker.host().kafka()).await?, codecs);
    assert_all_read(broker.host().kafka(), &written)
}

#[tokio::test]
async fn what_the_broker_compresses_is_read_by_all() -> Result<()> {
    let mut broker = standalone();
    let mut written = Vec::new();
    for codec in &Compression::ALL[1..] {
        broker.set("compression.type", codec).restart();
        let record = [compressible(codec.name())];
        Client::Kcat.produce(broker.host().kafka(), "t", None, &record)?;
        written.extend(record);
    }
    assert_eq!(stored_codecs(broker.host().kafka()).await?, Compression::ALL[1..]);
    assert_all_read(broker.host().kafka(), &written)
}

/// A record that spans several blocks of every codec.
fn compressible(key: &str) -> String {
    format!("{key}\t{}\t", (0..30_000).map(|n| format!("{} ", n % 1000)).collect::<String>())
}

async fn stored_codecs(broker: SocketAddr) -> Result<Vec<Compression>> {
    let connection = Connection::connect(&broker.into(), &Options::default()).await?;
    let partitions = vec![RequestPartition { partition_max_bytes: i32::MAX, ..Default::default() }];
    let topics = vec![RequestTopic { topic: "t".into(), partitions, ..Default::default() }];
    let request = FetchRequest { topics, ..Default::default() };
    let response = connection.send_at(LAST_VERSION_WITH_NAMES, &request).await?;
    let records = response.responses[0].partitions[0].records.clone().context("null records")?;
    batches(&records.into_bytes()?).map(|batch| Ok(batch?.header.compression())).collect()
}
