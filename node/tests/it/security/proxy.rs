//! Clients behind a load balancer that speaks the PROXY protocol.

use millrace_wire::messages::describe_quorum::DescribeQuorumRequest;

use super::*;

fn text_header(last: u8) -> Vec<u8> {
    format!("PROXY TCP4 10.0.0.{last} 10.0.0.99 4000 9092\r\n").into()
}

fn binary_header(last: u8) -> Vec<u8> {
    let addresses_and_an_extension =
        [10, 0, 0, last, 10, 0, 0, 99, 15, 160, 35, 132, 0xea, 0, 1, 7];
    [&b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x10"[..], &addresses_and_an_extension].concat()
}

/// The socket, and whether its client may describe the cluster. `None` if it is turned away.
fn ask(broker: &Broker, header: &[u8]) -> Option<(Socket, bool)> {
    let mut socket = Socket::to(broker.host().kafka())
        .send(&[header, &encoded(1, 0, &DescribeQuorumRequest::default())].concat());
    let code = socket.receive()?[6];
    Some((socket, i16::from(code) != ErrorCode::CLUSTER_AUTHORIZATION_FAILED.0))
}

#[test]
fn acls_logs_and_limits_go_by_the_address_in_the_header() {
    let mut it = Guarded::start(&[]);
    it.rule(&["Allow ANONYMOUS Describe Cluster - 10.0.0.1"]);
    let broker = it
        .broker
        .set(MAP, "PLAINTEXT:PLAINTEXT")
        .set("listener.name.plaintext.proxy.protocol", true);
    broker
        .set("max.connections.per.ip", 2)
        .set("max.connections.per.ip.overrides", "10.0.0.3:0")
        .restart();
    let open = [text_header(1), binary_header(1), text_header(2), binary_header(2)]
        .map(|it| ask(broker, &it).unwrap());
    assert_eq!(open.each_ref().map(|(_, may)| *may), [true, true, false, false]);
    await_log(broker, &["refused to Describe Cluster", "address=10.0.0.2:4000"]);
    assert_eq!(
        [1, 3, 4].map(|last| ask(broker, &text_header(last)).is_some()),
        [false, false, true]
    );
    assert!(ask(broker, b"PROXY UNKNOWN\r\n").is_some());
    assert!(ask(broker, b"").is_none());
    await_log(broker, &["no PROXY header"]);
}

#[test]
fn a_listener_that_expects_no_header_believes_none() {
    let (broker, _) = start(&[]);
    assert!([text_header(1), binary_header(1)].iter().all(|it| ask(&broker, it).is_none()));
    await_log(&broker, &["proxy.protocol"]);
}
