//! Writes the controller's notices to the log.

use millrace_metadata::controller::Notice;
use millrace_metadata::{Image, PartitionId};
use millrace_wire::BrokerId;

/// A mass election names this many partitions in the log, and counts the rest.
const LOGGED_LOSSES_MAX: usize = 20;

/// Returns the number of possible losses among them.
pub(crate) fn log(notices: Vec<Notice>, image: &Image) -> usize {
    let topic = |id: PartitionId| image.topic(id.topic).map(|topic| &*topic.name);
    let numbers = |ids: Vec<BrokerId>| ids.iter().map(|id| id.0).collect::<Vec<_>>();
    let mut losses = 0;
    for notice in notices {
        match notice {
            Notice::Registered(broker) => tracing::info!(%broker, "registered a broker"),
            Notice::Unfenced(broker) => tracing::info!(%broker, "unfenced a broker"),
            Notice::Draining(broker) => tracing::info!(%broker, "drained a broker"),
            Notice::Left(broker) => tracing::info!(%broker, "a drained broker has stopped"),
            Notice::Unregistered(broker) => tracing::info!(%broker, "unregistered a broker"),
            Notice::Fenced { broker, cause } => tracing::warn!(%broker, "fenced a broker: {cause}"),
            Notice::MoveStarted { partition, target } => tracing::info!(
                topic = topic(partition), partition = partition.index, to = ?numbers(target),
                "a move started"
            ),
            Notice::MoveEnded { partition, replicas } => tracing::info!(
                topic = topic(partition), partition = partition.index, replicas = ?numbers(replicas),
                "a move ended"
            ),
            Notice::PossibleLoss { partition, leader } => {
                losses += 1;
                if losses <= LOGGED_LOSSES_MAX {
                    tracing::warn!(
                        topic = topic(partition), partition = partition.index, %leader,
                        "no replica is known to be complete: elected the best log, which may lack \
                         records that were not yet on disk"
                    );
                }
            }
        }
    }
    if losses > LOGGED_LOSSES_MAX {
        let partitions = losses - LOGGED_LOSSES_MAX;
        tracing::warn!(partitions, "the same holds for more partitions");
    }
    losses
}
