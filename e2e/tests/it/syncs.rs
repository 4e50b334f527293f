//! What waits for the disk, shown by making every sync of one segment fail.

use std::process::Command;

use anyhow::Result;
use millrace_client::admin::{ConfigChange, ConfigResource};
use millrace_client::{Admin, Connection, Options};
use millrace_e2e::build::{self, Profile};
use millrace_e2e::clients::Client;
use millrace_testkit::{Broker, Signal};
use millrace_wire::batch::Compression;

use crate::produce;

/// A broker with one record in the topic `t`, whose first segment cannot be synced.
fn on_a_failing_disk() -> Result<Broker> {
    let mut broker = Broker::standalone(build::binary(Profile::Dev, "millrace"));
    let (inner, mut strace) = (broker.command(), Command::new("strace"));
    // With -D the broker keeps the process id, and the tracer ends with it.
    strace.args(["-D", "-f", "-o", "/dev/null", "-e", "inject=fsync,fdatasync:error=EIO", "-P"]);
    strace.arg(broker.data_dir().join("t-0/00000000000000000000.log"));
    strace.arg(inner.get_program()).args(inner.get_args());
    broker.spawn(strace);
    broker.await_ready();
    Client::Kcat.produce(broker.host().kafka(), "t", None, &["k\tv\t".into()])?;
    Ok(broker)
}

async fn is_acknowledged(connection: &Connection) -> bool {
    produce::once(connection, Compression::None, b"v").await.is_ok_and(|code| code.is_ok())
}

/// The broker ends with a failure that names the segment, and the next start trusts nothing.
fn assert_gives_up(mut broker: Broker) {
    assert_eq!(broker.process().wait().code(), Some(1));
    assert!(broker.log().contains("00000000000000000000.log"));
    broker.start();
    assert_eq!(broker.status()["recovery"]["clean"], false);
}

#[tokio::test]
async fn flush_messages_makes_the_next_acknowledgement_wait_for_the_disk() -> Result<()> {
    let broker = on_a_failing_disk()?;
    let address = broker.host().kafka();
    let connection = Connection::connect(&address.into(), &Options::default()).await?;
    assert!(is_acknowledged(&connection).await);
    let admin = Admin::new(address.to_string().parse()?, Options::default());
    let change = ConfigChange::Set("flush.messages".into(), "1".into());
    admin.alter_config(ConfigResource::Topic("t".into()), vec![change]).await?;
    assert!(!is_acknowledged(&connection).await);
    assert_gives_up(broker);
    Ok(())
}

#[test]
fn a_stop_whose_sync_fails_is_not_clean() -> Result<()> {
    let mut broker = on_a_failing_disk()?;
    broker.process().signal(Signal::TERM);
    assert_gives_up(broker);
    Ok(())
}
