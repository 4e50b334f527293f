//! `millrace user`.

use std::fs::File;
use std::io::{IsTerminal, stdin};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Args, Subcommand};
use millrace_client::access::ScramMechanism;
use millrace_client::{Error, Secret};
use millrace_metadata::access::USER_PREFIX;
use millrace_properties::text_of;
use serde_json::json;

use super::output::{report, table};
use super::target::Target;

const EXAMPLES: &str = "\
Examples:
  millrace user set alice --password-file alice.txt
  openssl rand -hex 16 | tee bob.txt | millrace user set bob
  millrace user delete alice";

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
    /// List the users that have a password in the cluster
    List,
    /// Make a user, or change its password
    Set {
        #[arg(value_parser = name)]
        user: String,
        /// Where the password is [default: standard input]
        #[arg(long, value_name = "FILE")]
        password_file: Option<PathBuf>,
        /// SCRAM-SHA-256 or SCRAM-SHA-512 [default: both]
        #[arg(long)]
        mechanism: Option<ScramMechanism>,
    },
    /// Remove users' passwords, which also ends their connections. Their ACLs and quotas stay
    Delete {
        #[arg(required = true, value_name = "USER", value_parser = name)]
        users: Vec<String>,
    },
}

/// A user's name, which may be written as Kafka's principal.
pub(super) fn name(text: &str) -> Result<String> {
    let prefix = text.get(..USER_PREFIX.len()).filter(|it| it.eq_ignore_ascii_case(USER_PREFIX));
    let name = &text[prefix.map_or(0, str::len)..];
    ensure!(!name.is_empty(), "a user's name cannot be empty");
    Ok(name.into())
}

/// Never from the command line, which others on the machine can see.
fn password(file: Option<PathBuf>) -> Result<Secret> {
    let text = match file {
        Some(path) => File::open(&path)
            .and_then(text_of)
            .with_context(|| format!("cannot read {}", path.display()))?,
        None => {
            ensure!(!stdin().is_terminal(), "pipe the password in, or pass --password-file");
            text_of(stdin()).context("cannot read the password")?
        }
    };
    let text = text.trim();
    ensure!(
        !text.is_empty() && !text.contains(['\r', '\n']),
        "a password is one line, and not empty"
    );
    Ok(text.into())
}

impl Command {
    pub(super) async fn run(self) -> Result<()> {
        let (admin, format) = (self.target.contact().await?.admin, self.target.output);
        match self.action {
            Action::List => {
                let users = admin.list_users().await?.into_iter().map(|(user, mechanisms)| {
                    json!({"user": user, "mechanisms": Vec::from_iter(mechanisms.iter().map(|it| it.name()))})
                });
                let listed = users.collect();
                Ok(format.show(&listed, || table(&listed, &["user", "mechanisms"]))?)
            }
            Action::Set { user, password_file, mechanism } => {
                let password = password(password_file)?;
                for &it in ScramMechanism::ALL
                    .iter()
                    .filter(|&&it| mechanism.is_none_or(|only| only == it))
                {
                    admin.set_password(&user, it, &password).await?;
                }
                report(format, "user", &[user], vec![Ok::<_, Error>("set")])
            }
            Action::Delete { users } => {
                let (known, mut outcomes) = (admin.list_users().await?, Vec::new());
                for user in &users {
                    let deleted = async {
                        let missing = || anyhow!("user {user} has no password in the cluster");
                        for &mechanism in known.get(user).ok_or_else(missing)? {
                            admin.remove_password(user, mechanism).await?;
                        }
                        anyhow::Ok("deleted")
                    };
                    outcomes.push(deleted.await);
                }
                report(format, "user", &users, outcomes)
            }
        }
    }
}
