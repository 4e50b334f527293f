//! `millrace quota`.

use anyhow::Result;
use clap::{ArgGroup, Args, Subcommand, value_parser};
use millrace_client::Error;
use millrace_client::access::{QuotaEntity, QuotaKey, QuotaName, WILDCARD};
use serde_json::json;

use super::output::{report, table};
use super::target::Target;

const EXAMPLES: &str = "\
Examples:
  millrace quota set --user alice --produce 1048576 --fetch 4194304
  millrace quota set --client-id '*' --produce 10485760
  millrace quota delete --user alice";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Command {
    #[command(flatten)]
    target: Target,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// List the quotas, in bytes a second on each broker
    List,
    /// Set one quota or both
    #[command(group = ArgGroup::new("rate").required(true).multiple(true))]
    Set {
        #[command(flatten)]
        whom: Whom,
        /// Bytes a second that it may write to each broker
        #[arg(long, value_name = "BYTES", group = "rate", value_parser = value_parser!(u64).range(1..))]
        produce: Option<u64>,
        /// Bytes a second that it may read from each broker
        #[arg(long, value_name = "BYTES", group = "rate", value_parser = value_parser!(u64).range(1..))]
        fetch: Option<u64>,
    },
    /// Remove both quotas
    Delete(Whom),
}

#[derive(Args)]
#[group(required = true, multiple = true)]
struct Whom {
    /// A name, or * for each user that has no quota of its own
    #[arg(long, value_parser = super::user::name)]
    user: Option<String>,
    /// An id, or * for each id that has no quota of its own
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
}

impl From<Whom> for QuotaEntity {
    fn from(Whom { user, client_id }: Whom) -> Self {
        let half = |name: Option<String>| match name {
            None => QuotaName::Absent,
            Some(name) if name == WILDCARD => QuotaName::Default,
            Some(name) => QuotaName::Named(name),
        };
        Self { user: half(user), client_id: half(client_id) }
    }
}

fn name(half: &QuotaName) -> Option<&str> {
    match half {
        QuotaName::Absent => None,
        QuotaName::Default => Some(WILDCARD),
        QuotaName::Named(name) => Some(name),
    }
}

impl Command {
    pub(super) async fn run(self) -> Result<()> {
        let (admin, format) = (self.target.contact().await?.admin, self.target.output);
        let (entity, changes, result): (QuotaEntity, Vec<_>, _) = match self.action {
            Action::List => {
                let quotas = admin.list_quotas().await?.into_iter().map(|(whom, it)| {
                    let (produce, fetch) = (it.get(&QuotaKey::Produce), it.get(&QuotaKey::Fetch));
                    json!({"user": name(&whom.user), "clientId": name(&whom.client_id), "produce": produce, "fetch": fetch})
                });
                let listed = quotas.collect();
                return Ok(format.show(&listed, || {
                    table(&listed, &["user", "clientId", "produce", "fetch"])
                })?);
            }
            Action::Set { whom, produce, fetch } => {
                let rates = [(QuotaKey::Produce, produce), (QuotaKey::Fetch, fetch)];
                (whom.into(), rates.into_iter().filter(|(_, rate)| rate.is_some()).collect(), "set")
            }
            Action::Delete(whom) => {
                (whom.into(), QuotaKey::ALL.iter().map(|&key| (key, None)).collect(), "deleted")
            }
        };
        admin.alter_quota(&entity, &changes).await?;
        report(format, "quota", &[entity.to_string()], vec![Ok::<_, Error>(result)])
    }
}
