//! Transactions, in the old protocol and in KIP-890's.

use anyhow::Result;
use millrace_client::Isolation;
use millrace_client::group::Identity;
use millrace_client::producer::{Record, SendError, TransactionError};

use super::rig::{PATIENCE, Rig, until};

pub(super) const VERSIONS: [i16; 2] = [1, 2];

pub(super) async fn only_what_commits_is_read_and_counts_as_an_offset(rig: &mut Rig) -> Result<()> {
    for version in VERSIONS {
        let name = format!("decided-{version}");
        let partitions = rig.topic(&name, 2, "").await;
        let producer =
            rig.producer(&format!("transactional.id={name} transaction.version={version}"))?;
        assert!(matches!(producer.send(Record::to(&name)).await, Err(SendError::NoTransaction)));
        producer.begin().await?;
        producer.commit().await?;
        for (value, offset) in [("aborted", 1), ("committed", 2), ("closed", 3)] {
            producer.begin().await?;
            for partition in [0, 1] {
                producer.send(Record::to(&name).partition(partition).value(value)).await?;
            }
            producer
                .send_offsets(&Identity::outside(&name), &[(partitions[0].clone(), offset.into())])
                .await?;
            match value {
                "aborted" => producer.flush().await.map(|()| producer.abort())?.await?,
                "committed" => producer.commit().await?,
                _ => producer.close(PATIENCE).await?,
            }
        }
        assert_eq!(rig.values(&partitions).await?, ["committed"; 2]);
        let offset =
            until(async || rig.admin.group_offsets(&name).await.ok()?.remove(&partitions[0])).await;
        assert_eq!(offset.offset, 2);
    }
    Ok(())
}

pub(super) async fn failures_are_abortable_or_fatal(rig: &mut Rig) -> Result<()> {
    for version in VERSIONS {
        let name = format!("failing-{version}");
        let partitions = rig.topic(&name, 1, "cleanup.policy=compact").await;
        let settings = format!("transactional.id={name} transaction.version={version}");
        let (producer, to) = (
            rig.producer(&format!("{settings} transaction.timeout.ms=8000"))?,
            Record::to(&name).key("k"),
        );

        producer.begin().await?;
        producer.send(to.value("beside a bad one")).await?.await?;
        producer.send(Record::to(&name).value("no key")).await?;
        assert!(matches!(producer.commit().await, Err(TransactionError::Abortable(_))));
        assert!(producer.send(to).await.is_err());
        producer.abort().await?;

        producer.begin().await?;
        let offset = producer.send(to.value("timed out")).await?.await?.offset;
        until(async || {
            (Some(rig.ends(&partitions, Isolation::ReadCommitted).await[0]) > offset).then_some(())
        })
        .await;
        assert!(
            matches!(producer.commit().await, Err(TransactionError::Abortable(_))),
            "{version}"
        );
        producer.abort().await?;

        producer.begin().await?;
        producer.send(to.value("fenced")).await?.await?;
        let successor = rig.producer(&settings)?;
        successor.begin().await?;
        let fenced = match producer.commit().await {
            Err(TransactionError::Abortable(_)) => producer.abort().await,
            outcome => outcome,
        };
        assert!(matches!(fenced, Err(TransactionError::Fatal(_))), "{fenced:?}");
        assert!(matches!(producer.begin().await, Err(TransactionError::Fatal(_))));
        successor.send(to.value("good")).await?;
        successor.commit().await?;
        assert_eq!(rig.values(&partitions).await?, ["good"]);
    }
    Ok(())
}
