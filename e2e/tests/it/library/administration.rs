//! Admin, on what the commands need.

use anyhow::Result;
use millrace_client::admin::Election;
use millrace_client::producer::Record;
use millrace_client::{BrokerId, ErrorCode, Isolation, Place};

use super::consuming::PROTOCOLS;
use super::rig::{Rig, next_record, until};

pub(super) async fn groups_replicas_and_leaders_are_seen_and_changed(rig: &mut Rig) -> Result<()> {
    let (admin, partitions) = (&rig.admin, rig.topic("tended", 1, "").await);
    let partition = &partitions[0];
    rig.producer("")?.send(Record::to("tended").value("a")).await?.await?;
    for (place, offset) in [(Place::Start, 0), (Place::Time(0), 0), (Place::Time(i64::MAX), 1)] {
        assert_eq!(
            admin
                .find_offsets(&[(partition.clone(), place)], Isolation::ReadCommitted)
                .await?
                .remove(0)?,
            offset
        );
    }
    for protocol in PROTOCOLS {
        let group = format!("tended-{protocol}");
        let mut consumer =
            rig.consumer(&format!("group.id={group} group.protocol={protocol} client.id=me"))?;
        consumer.subscribe(&["tended"])?;
        next_record(&mut consumer).await?;
        let member = admin.describe_group(&group).await?.members.remove(0);
        assert_eq!((&*member.client_id, member.partitions), ("me", partitions.clone()));
        assert!(
            admin.list_groups().await?.iter().any(|it| it.id == group && it.protocol == protocol)
        );
        assert_eq!(
            admin.delete_group(&group).await.unwrap_err().code(),
            Some(ErrorCode::NON_EMPTY_GROUP)
        );
        consumer.close().await?;
        assert_eq!(admin.group_offsets(&group).await?[partition].offset, 1);
        admin.set_group_offsets(&group, &[(partition.clone(), 0.into())]).await?;
        assert_eq!(admin.group_offsets(&group).await?[partition].offset, 0);
        admin.delete_group(&group).await?;
        assert_eq!(
            admin.describe_group(&group).await.unwrap_err().code(),
            Some(ErrorCode::GROUP_ID_NOT_FOUND)
        );
    }

    let mut replicas = admin.describe_topic("tended").await?.partitions.remove(0).replicas;
    replicas.rotate_left(1);
    admin.reassign(&[(partition.clone(), Some(replicas.clone()))]).await?.remove(0)?;
    until(async || admin.reassignments().await.ok().filter(Vec::is_empty)).await;
    admin.elect_leaders(Election::Preferred, &partitions).await?.remove(0)?;
    rig.await_topic("tended", |it| it.partitions[0].leader == Some(replicas[0])).await;
    assert!(admin.replica_sizes(replicas[0]).await?[partition] > 0);
    let mut voters = admin.describe_quorum().await?.voters;
    voters.sort();
    assert_eq!(voters, [0, 1, 2].map(BrokerId));
    Ok(())
}
