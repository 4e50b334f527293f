//! `millrace acl`.

use anyhow::{Result, ensure};
use clap::{ArgGroup, Args, Subcommand};
use millrace_client::access::{
    Acl, AclFilter, CLUSTER_NAME, Operation, PatternFilter, PatternType, Permission, ResourceType,
    WILDCARD,
};
use millrace_metadata::access::USER_PREFIX;
use serde_json::json;

use super::output::table;
use super::target::Target;

const EXAMPLES: &str = "\
Examples:
  millrace acl allow alice --operation write --topic orders
  millrace acl allow bob --operation read --topic shop. --group shop. --prefixed
  millrace acl deny '*' --operation all --topic payroll --host 10.0.0.7
  millrace acl list --topic shop.orders
  millrace acl delete --user bob";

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
    /// List the ACLs. With a resource, those that cover it, by prefix or wildcard too
    List(Selection),
    /// Let a user do things
    Allow(Rule),
    /// Keep a user from doing things, whatever else allows them
    Deny(Rule),
    /// Delete the ACLs that match. With a resource, those with exactly that name
    #[command(group = ArgGroup::new("some").required(true).multiple(true).args(["user", "topic", "group", "transactional_id", "cluster"]))]
    Delete(Selection),
}

#[derive(Args)]
struct Resources {
    /// Topics between commas, or * for all
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    topic: Vec<String>,
    /// A group, or * for all
    #[arg(long, value_name = "ID")]
    group: Vec<String>,
    /// A transactional id, or * for all
    #[arg(long, value_name = "ID")]
    transactional_id: Vec<String>,
    /// The cluster itself
    #[arg(long)]
    cluster: bool,
    /// Take the names as prefixes
    #[arg(long)]
    prefixed: bool,
}

#[derive(Args)]
#[command(group = ArgGroup::new("resource").required(true).multiple(true).args(["topic", "group", "transactional_id", "cluster"]))]
struct Rule {
    /// A name, or * for all
    #[arg(value_parser = super::user::name)]
    user: String,
    /// Between commas: read, write, create, delete, alter, describe, describe-configs, alter-configs, all
    #[arg(long, required = true, value_delimiter = ',')]
    operation: Vec<Operation>,
    /// The IP address that the user connects from
    #[arg(long, default_value = WILDCARD)]
    host: String,
    #[command(flatten)]
    resources: Resources,
}

#[derive(Args)]
struct Selection {
    /// Only this user's
    #[arg(long, value_parser = super::user::name)]
    user: Option<String>,
    /// Only those for this operation
    #[arg(long)]
    operation: Option<Operation>,
    /// Only those for this host
    #[arg(long)]
    host: Option<String>,
    /// Only allow, or only deny
    #[arg(long)]
    permission: Option<Permission>,
    #[command(flatten)]
    resources: Resources,
}

fn principal(user: &str) -> String {
    format!("{USER_PREFIX}{user}")
}

impl Resources {
    fn each(&self) -> Vec<(ResourceType, PatternType, String)> {
        let pattern = if self.prefixed { PatternType::Prefixed } else { PatternType::Literal };
        let named = [
            (ResourceType::Topic, &self.topic),
            (ResourceType::Group, &self.group),
            (ResourceType::TransactionalId, &self.transactional_id),
        ];
        let named = named
            .into_iter()
            .flat_map(|(kind, names)| names.iter().map(move |it| (kind, pattern, it.clone())));
        let cluster = (ResourceType::Cluster, PatternType::Literal, CLUSTER_NAME.into());
        named.chain(self.cluster.then_some(cluster)).collect()
    }
}

impl Rule {
    fn acls(&self, permission: Permission) -> Result<Vec<Acl>> {
        let mut acls = Vec::new();
        for (resource_type, pattern, name) in self.resources.each() {
            let stem = name.trim_end_matches(WILDCARD);
            ensure!(
                stem == name || (name == WILDCARD && pattern == PatternType::Literal),
                "a * matches only when it stands alone: for the names that begin with {stem:?}, pass that and --prefixed"
            );
            acls.extend(self.operation.iter().map(|&operation| {
                let (name, principal, host) =
                    (name.clone(), principal(&self.user), self.host.clone());
                Acl { resource_type, name, pattern, principal, host, operation, permission }
            }));
        }
        Ok(acls)
    }
}

impl Selection {
    fn filters(&self, covers: bool) -> Vec<AclFilter> {
        let is_prefixed = self.resources.prefixed;
        let any = AclFilter {
            pattern: if is_prefixed {
                PatternFilter::Only(PatternType::Prefixed)
            } else {
                PatternFilter::Any
            },
            principal: self.user.as_deref().map(principal),
            host: self.host.clone(),
            operation: self.operation,
            permission: self.permission,
            ..AclFilter::default()
        };
        let filters =
            Vec::from_iter(self.resources.each().into_iter().map(|(kind, pattern, name)| {
                AclFilter {
                    resource_type: Some(kind),
                    name: Some(name),
                    pattern: if covers && !is_prefixed {
                        PatternFilter::Covering
                    } else {
                        PatternFilter::Only(pattern)
                    },
                    ..any.clone()
                }
            }));
        if filters.is_empty() { vec![any] } else { filters }
    }
}

impl Command {
    pub(super) async fn run(self) -> Result<()> {
        let admin = self.target.contact().await?.admin;
        let create = async |acls: Vec<Acl>| admin.create_acls(&acls).await.map(|()| acls);
        let acls = match self.action {
            Action::List(selection) => {
                let mut all = admin.describe_acls(&AclFilter::default()).await?;
                let filters = selection.filters(true);
                all.retain(|acl| filters.iter().any(|filter| filter.matches(acl)));
                all
            }
            Action::Allow(rule) => create(rule.acls(Permission::Allow)?).await?,
            Action::Deny(rule) => create(rule.acls(Permission::Deny)?).await?,
            Action::Delete(selection) => {
                let deleted = admin.delete_acls(&selection.filters(false)).await?;
                ensure!(!deleted.is_empty(), "no ACL matches: `millrace acl list` shows them");
                deleted
            }
        };
        let shown = acls.into_iter().map(|it| {
            json!({
                "permission": it.permission.name(), "principal": it.principal, "host": it.host, "operation": it.operation.name(),
                "type": it.resource_type.name(), "pattern": it.pattern.name(), "name": it.name,
            })
        });
        let (shown, keys) = (
            shown.collect(),
            ["permission", "principal", "host", "operation", "type", "pattern", "name"],
        );
        Ok(self.target.output.show(&shown, || table(&shown, &keys))?)
    }
}
