//! The command-line tools that come with Kafka, against three brokers.

use std::io::Write;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use millrace_e2e::clients::Client;
use millrace_e2e::tools::command;
use millrace_e2e::wait;

use super::{assert_has, three_brokers, tool};

#[test]
fn kafkas_topic_and_config_commands_work() -> Result<()> {
    let brokers = three_brokers(&[]);
    let address = brokers[0].host().kafka();
    let topics = |arguments| tool("TopicCommand", address, arguments);
    let configs = |arguments| tool("ConfigCommand", address, arguments);

    topics("--create --topic t --partitions 2 --config segment.ms=70000")?;
    topics("--alter --topic t --partitions 3")?;
    configs("--alter --topic t --add-config retention.ms=90000 --delete-config segment.ms")?;
    assert_has(&topics("--describe --topic t")?, &["PartitionCount: 3", "retention.ms=90000"]);
    assert_has(&configs("--describe --topic t")?, &["retention.ms=90000 sensitive=false"]);

    configs("--alter --broker-defaults --add-config log.roll.ms=80000")?;
    assert_has(
        &configs("--describe --entity-type brokers")?,
        &["log.roll.ms=80000 sensitive=false"],
    );

    topics("--delete --topic t")?;
    await_output(|| topics("--list"), |listed| listed.is_empty())
}

fn await_output(run: impl Fn() -> Result<String>, holds: impl Fn(&str) -> bool) -> Result<()> {
    wait::until("the tool's output", || {
        let output = run()?;
        ensure!(holds(&output), "{output}");
        Ok(())
    })
}

/// The columns of a table, with one space between them.
fn squeezed(output: &str) -> String {
    output.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn kafkas_group_commands_work() -> Result<()> {
    let brokers = three_brokers(&[]);
    let address = brokers[0].host().kafka();
    let groups = |arguments| {
        tool("consumer.group.ConsumerGroupCommand", address, arguments).map(|it| squeezed(&it))
    };
    let records = ["k\ta\t", "k\tb\t", "k\tc\t"].map(String::from);
    Client::FranzGo.produce(address, "t", None, &records)?;
    let consumer = "--topic t --group g --from-beginning --max-messages 2";
    assert_eq!(tool("consumer.ConsoleConsumer", address, consumer)?, "a\nb");

    assert_has(&squeezed(&tool("GroupsCommand", address, "--list")?), &["g Classic consumer"]);
    assert_has(&groups("--describe --group g")?, &["g t 0 2 3 1"]);
    assert_has(
        &groups("--reset-offsets --group g --topic t --shift-by -1 --execute")?,
        &["g t 0 1"],
    );
    assert_has(&groups("--describe --group g")?, &["g t 0 1 3 2"]);
    let configs = |arguments| tool("ConfigCommand", address, arguments);
    configs("--alter --group g --add-config consumer.session.timeout.ms=50000")?;
    assert_has(&configs("--describe --group g")?, &["consumer.session.timeout.ms=50000"]);
    assert_has(&groups("--delete-offsets --group g --topic t")?, &["Successful"]);
    assert_has(&groups("--delete --group g")?, &["was successful"]);
    assert_eq!(groups("--list")?, "");
    Ok(())
}

#[test]
fn kafkas_transaction_commands_work() -> Result<()> {
    let brokers = three_brokers(&[]);
    let address = brokers[0].host().kafka();
    let transactions =
        |arguments: &str| tool("TransactionsCommand", address, arguments).map(|it| squeezed(&it));
    Client::Kcat.produce(address, "t", None, &["k\tfirst\t".into()])?;

    // kcat holds its transaction open for as long as its input is, and reads that in blocks.
    let mut kcat = command("kcat");
    kcat.args([
        "-P",
        "-t",
        "t",
        "-X",
        "transactional.id=x",
        "-X",
        "transaction.timeout.ms=600000",
        "-b",
    ]);
    let mut kcat =
        kcat.arg(address.to_string()).stdin(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let mut input = kcat.stdin.take().context("it was piped")?;
    input.write_all("open\n".repeat(2000).as_bytes())?;
    let producers = || transactions("describe-producers --topic t --partition 0");
    await_output(producers, |it| it.ends_with(" 1"))?;

    assert_has(&transactions("list")?, &[" x ", "Ongoing"]);
    assert_has(&transactions("describe --transactional-id x")?, &["Ongoing", "t-0"]);
    let hanging = transactions("find-hanging --topic t --max-transaction-timeout 0")?;
    assert!(hanging.ends_with("Duration(min)"), "{hanging}");
    transactions("abort --topic t --partition 0 --start-offset 1")?;
    assert!(producers()?.ends_with(" None"));
    transactions("forceTerminateTransaction --transactionalId x")?;
    drop(input);
    assert!(!kcat.wait()?.success());

    Client::Kcat.produce(address, "t", None, &["k\tlast\t".into()])?;
    assert_eq!(Client::Kcat.consume(address, "t", 2)?, ["k\tfirst\t", "k\tlast\t"]);
    Ok(())
}
