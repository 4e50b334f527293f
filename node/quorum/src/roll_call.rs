//! Finds out whether enough voters run to elect a controller.

use std::fmt;
use std::time::Duration;

use futures_util::future::join_all;
use millrace_wire::BrokerId;
use tokio::time::{sleep, timeout};

use crate::Quorum;
use crate::service::describe;

const INTERVAL: Duration = Duration::from_millis(100);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);

/// The voters that do not answer, each with the reason, when the rest are no majority.
#[derive(Clone, Debug)]
pub struct MissingVoters(Vec<(BrokerId, String)>);

impl fmt::Display for MissingVoters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let missing: Vec<_> =
            self.0.iter().map(|(id, why)| format!("broker {id} ({why})")).collect();
        write!(f, "too few of the quorum's voters are running; missing: {}", missing.join(", "))
    }
}

impl Quorum {
    /// Resolves if so few voters answer that no controller can be elected.
    pub async fn lost(&self) -> MissingVoters {
        loop {
            sleep(INTERVAL).await;
            if let Some(missing) = self.call_the_roll().await {
                return missing;
            }
        }
    }

    /// `None` if a majority answers, or if this node knows of no voters yet.
    pub(crate) async fn call_the_roll(&self) -> Option<MissingVoters> {
        let node = &self.0;
        let mut voters = node.metrics(describe).members;
        voters.retain(|member| member.voter);
        let others = voters.iter().filter(|voter| voter.id != node.config.node);
        let absences = others.map(async |voter| {
            let found =
                timeout(ANSWER_TIMEOUT, node.network.search(voter.id, &voter.address)).await;
            let silent = || Some(format!("{} is silent", voter.address));
            Some((voter.id.broker, found.map_or_else(|_| silent(), Result::err)?))
        });
        let missing: Vec<_> = join_all(absences).await.into_iter().flatten().collect();
        let lost = !missing.is_empty() && voters.len() - missing.len() <= voters.len() / 2;
        lost.then_some(MissingVoters(missing))
    }
}
