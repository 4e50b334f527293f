//! Negotiation, pipelining, and each way in which a connection ends.

use std::time::Duration;

use millrace_client::{Cause, Connection, Options};
use millrace_wire::messages::api_versions::{ApiVersionsRequest, ApiVersionsResponse};
use millrace_wire::messages::describe_cluster::DescribeClusterRequest;
use millrace_wire::messages::metadata::{MetadataRequest, MetadataResponse};
use millrace_wire::messages::produce::ProduceRequest;
use millrace_wire::{ApiKey, ErrorCode};
use tokio::io::AsyncWriteExt;
use tokio::join;

use crate::peer::{Peer, Session, serving};

async fn connected() -> (Connection, Session) {
    let (peer, options) = (Peer::new().await, Options::default());
    let (connection, session) = join!(Connection::connect(&peer.address, &options), peer.accept());
    (connection.unwrap(), session)
}

fn marked(controller_id: i32) -> MetadataResponse {
    MetadataResponse { controller_id, ..Default::default() }
}

#[tokio::test]
async fn an_older_broker_is_spoken_to_in_its_own_versions() {
    let (peer, options) = (Peer::new().await, Options::default());
    let broker = async {
        let mut session = peer.accept_raw().await;
        let (mut header, _) = session.receive::<ApiVersionsRequest>().await;
        header.api_version = 0;
        let refusal = ApiVersionsResponse {
            error_code: ErrorCode::UNSUPPORTED_VERSION,
            ..serving([(ApiKey::ApiVersions, 2)])
        };
        session.reply::<ApiVersionsRequest>(&header, refusal).await;
        session.answer::<ApiVersionsRequest>(serving([(ApiKey::Metadata, 5)])).await.0
    };
    let (connection, second_try) = join!(Connection::connect(&peer.address, &options), broker);
    let connection = connection.unwrap();
    assert_eq!(second_try.api_version, 2);
    assert_eq!(connection.version::<MetadataRequest>().unwrap(), 5);
    let error = connection.send(&DescribeClusterRequest::default()).await.unwrap_err();
    assert!(matches!(error.cause, Cause::Unsupported(ApiKey::DescribeCluster)), "{error}");
}

#[tokio::test]
async fn pipelined_requests_get_their_own_answers_past_abandoned_and_unanswered_ones() {
    let (connection, mut session) = connected().await;
    let request = MetadataRequest::default();
    let first = connection.enqueue(9, &request).await.unwrap();
    drop(connection.enqueue(9, &request).await.unwrap());
    connection.send_unanswered(9, &ProduceRequest::default()).await.unwrap();
    let third = connection.enqueue(4, &request).await.unwrap();

    session.answer::<MetadataRequest>(marked(1)).await;
    session.answer::<MetadataRequest>(marked(2)).await;
    session.receive::<ProduceRequest>().await;
    session.answer::<MetadataRequest>(marked(3)).await;
    assert_eq!(third.response().await.unwrap().controller_id, 3);
    assert_eq!(first.response().await.unwrap().controller_id, 1);
}

#[tokio::test]
async fn a_missed_deadline_closes_the_connection() {
    let (connection, _silent) = connected().await;
    let hasty = connection.with_timeout(Duration::from_millis(20));
    let error = hasty.send(&MetadataRequest::default()).await.unwrap_err();
    assert_eq!(
        error.to_string(),
        format!("{}: no answer to Metadata within 20ms", connection.address())
    );
    assert!(connection.is_closed() && error.is_retriable());
}

#[tokio::test]
async fn a_bad_frame_fails_the_request_with_its_cause() {
    for (bytes, expected) in [
        (&b"HTTP/1.1 400 Bad Request"[..], "is this a Kafka listener?"),
        (&[0xff, 0xff, 0xff, 0xff], "claims -1 bytes"),
        (&[0, 0, 0, 4, 0, 0, 0, 99], "does not belong"),
        (&[0, 0, 0, 4, 0, 0, 0, 1], "cannot decode"),
        (&[0, 0, 0, 9, 0], "closed the connection"),
    ] {
        let (connection, mut session) = connected().await;
        let pending = connection.enqueue(9, &MetadataRequest::default()).await.unwrap();
        session.receive::<MetadataRequest>().await;
        session.0.write_all(bytes).await.unwrap();
        drop(session);
        let error = pending.response().await.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}
