//! Starts that must fail, with one line that names the cause and no harm to the data.

use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::fixture::*;

const NOBODY: u32 = 65534;

/// Checks a refusal on the directory of a stopped broker, which must then start as if nothing
/// had happened.
fn leaves_the_data_alone(refuse: impl FnOnce(&Broker)) {
    let (mut broker, t) = start_with_topic(&[]);
    t.write(&["a"]);
    broker.stop();
    refuse(&broker);
    broker.start();
    assert_eq!(broker.status()["recovery"]["clean"], true);
    assert_eq!(t.via(&broker).read_all(), ["a"]);
}

fn with(broker: &Broker, setting: &str) -> Command {
    let mut command = broker.command();
    command.args(["--override", setting]);
    command
}

#[test]
fn a_directory_in_use_is_refused() {
    let (first, t) = start_with_topic(&[]);
    let mut second = Broker::node(binary());
    second.set("node.id", &first.status()["nodeId"]).set("log.dirs", first.data_dir().display());
    assert_refused(second.command(), &[first.data_dir().to_str().unwrap(), "in use"]);
    assert_eq!(t.write(&["a"]), 0);
}

#[test]
fn another_nodes_directory_is_refused() {
    leaves_the_data_alone(|broker| assert_refused(with(broker, "node.id=77"), &["node 77"]));
}

#[test]
fn another_clusters_directory_is_refused() {
    const ID: &str = "MkU3OEVBNTcwNTJENDM2Qg";
    leaves_the_data_alone(|broker| {
        assert_refused(with(broker, &format!("cluster.id={ID}")), &[ID])
    });
}

#[test]
fn a_newer_format_is_refused() {
    leaves_the_data_alone(|broker| {
        let path = broker.data_dir().join("millrace.properties");
        let text = fs::read_to_string(&path).unwrap();
        fs::write(&path, text.replace("format.version=1", "format.version=99")).unwrap();
        assert_refused(broker.command(), &["format version 99"]);
        fs::write(&path, text).unwrap();
    });
}

#[test]
fn a_directory_that_has_lost_its_metadata_is_refused() {
    leaves_the_data_alone(|broker| {
        let (folder, aside) = (broker.data_dir().join("metadata"), broker.folder().join("aside"));
        fs::rename(&folder, &aside).unwrap();
        for _ in 0..2 {
            assert_refused(broker.command(), &[folder.to_str().unwrap()]);
        }
        fs::rename(&aside, &folder).unwrap();
    });
}

#[test]
fn apache_kafkas_directory_is_refused() {
    let broker = Broker::standalone(binary());
    fs::create_dir(broker.data_dir()).unwrap();
    fs::write(broker.data_dir().join("meta.properties"), "version=1\n").unwrap();
    assert_refused(broker.command(), &["Apache Kafka"]);
    assert_eq!(fs::read_dir(broker.data_dir()).unwrap().count(), 1);
}

#[test]
fn a_port_in_use_is_named() {
    let broker = Broker::standalone(binary());
    let host = broker.host();
    for address in [host.kafka(), host.controller(), host.http()] {
        let _taken = TcpListener::bind(address).unwrap();
        assert_refused(broker.command(), &[&address.to_string(), "in use"]);
    }
}

#[test]
fn a_failed_start_does_not_turn_a_clean_stop_into_a_crash() {
    leaves_the_data_alone(|broker| {
        let _taken = TcpListener::bind(broker.host().kafka()).unwrap();
        assert_refused(broker.command(), &["in use"]);
    });
}

#[test]
fn an_unwritable_directory_is_named() {
    let broker = Broker::standalone(binary());
    fs::create_dir(broker.data_dir()).unwrap();
    fs::set_permissions(broker.data_dir(), Permissions::from_mode(0o555)).unwrap();
    let mut command = broker.command();
    // Root writes anywhere, and another user may not reach the binary where it was built.
    if broker.folder().metadata().unwrap().uid() == 0 {
        let copy = broker.folder().join("millrace");
        // By another process, since a file that a forked sibling has open for writing cannot run.
        assert!(Command::new("cp").arg(binary()).arg(&copy).status().unwrap().success());
        fs::set_permissions(broker.folder(), Permissions::from_mode(0o755)).unwrap();
        command = Command::new(copy);
        command.args(broker.command().get_args()).current_dir(broker.folder()).uid(NOBODY);
    }
    assert_refused(command, &[broker.data_dir().to_str().unwrap(), "Permission denied"]);
}
