//! `millrace cluster rebalance`.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use clap::Args;
use millrace_balance::{Goal, Layout, cordon, is_cordoned, plan};
use millrace_client::{Admin, BrokerId};
use serde_json::{Value, json};

use super::output::{Format, ids, plain, table};
use super::reassign::{Pace, wait};

const EXAMPLES: &str = "\
Examples:
  millrace cluster rebalance --dry-run
  millrace cluster rebalance --throttle 50000000
  millrace cluster rebalance --remove 3,4 && millrace cluster unregister 3 4";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Command {
    /// Move everything off these brokers, and keep new partitions and votes away from them
    #[arg(long, value_name = "BROKERS", value_delimiter = ',')]
    remove: Vec<i32>,
    /// Use these brokers again, after an earlier --remove
    #[arg(long, value_name = "BROKERS", value_delimiter = ',')]
    restore: Vec<i32>,
    /// Show the moves, and change nothing; with `-o json`, as a plan for `reassign`
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    pace: Pace,
}

impl Command {
    async fn goal(&self, admin: &Admin, layout: &Layout) -> Result<Goal> {
        let holders = layout.partitions.iter().flat_map(|it| &it.replicas);
        let known: BTreeSet<_> = layout.brokers.keys().chain(holders).copied().collect();
        for id in self.remove.iter().chain(&self.restore) {
            ensure!(known.contains(&BrokerId(*id)), "there is no broker {id}");
            ensure!(
                !(self.remove.contains(id) && self.restore.contains(id)),
                "broker {id} is to be both removed and restored"
            );
        }
        let mut brokers = BTreeSet::new();
        for id in known.into_iter().filter(|id| !self.remove.contains(&id.0)) {
            ensure!(
                layout.up.contains(&id),
                "broker {id} is down: start it, or name it in --remove"
            );
            if self.restore.contains(&id.0) || !is_cordoned(admin, id).await? {
                brokers.insert(id);
            }
        }
        ensure!(!brokers.is_empty(), "no broker would be left");
        let users = layout.partitions.iter().filter(|it| !it.is_internal);
        if let Some(it) = users
            .max_by_key(|it| it.bound_for().len())
            .filter(|it| it.bound_for().len() > brokers.len())
        {
            bail!(
                "topic {} has {} replicas, and {} brokers would be left; give it fewer with `millrace cluster reassign`",
                plain(&it.name.topic),
                it.bound_for().len(),
                brokers.len()
            );
        }
        Ok(Goal { brokers, balance: true, ..Goal::default() })
    }

    pub(super) async fn run(self, admin: &Admin, format: Format) -> Result<()> {
        let layout = Layout::read(admin).await?;
        let goal = self.goal(admin, &layout).await?;
        let moves = plan(&layout, &layout.sizes(admin).await, &goal);
        let row = |it: &millrace_balance::Move| json!({"topic": *it.partition.topic, "partition": it.partition.partition, "from": ids(&it.from), "replicas": ids(&it.to), "bytes": it.bytes});
        let shown = json!({"version": 1, "partitions": Value::from_iter(moves.iter().map(row))});
        format.show(&shown, || match moves.is_empty() {
            true => "Nothing needs to move.\n".into(),
            false => {
                table(&shown["partitions"], &["topic", "partition", "from", "replicas", "bytes"])
            }
        })?;
        if self.dry_run {
            return Ok(());
        }
        self.pace.throttle(admin).await?;
        for &id in
            self.remove.iter().chain(&self.restore).filter(|&&id| layout.up.contains(&BrokerId(id)))
        {
            cordon(admin, BrokerId(id), self.remove.contains(&id)).await?;
        }
        let orders: Vec<_> = moves.into_iter().map(|it| (it.partition, Some(it.to))).collect();
        if !orders.is_empty() {
            admin.reassign(&orders).await?.into_iter().collect::<Result<(), _>>()?;
        }
        // Those that were under way, and were left so, are part of the plan too.
        let under_way = layout.moving().map(|it| (it.name.clone(), it.target.clone()));
        if self.pace.no_wait {
            Ok(())
        } else {
            wait(admin, &under_way.chain(orders).collect()).await
        }
    }
}
