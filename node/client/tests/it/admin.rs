//! How the admin client finds a broker, and matches answers to what it asked.

use millrace_client::{Admin, ErrorCode, Options};
use millrace_wire::messages::delete_topics::{
    DeleteTopicsRequest, DeleteTopicsResponse, ResponseTopic,
};
use millrace_wire::messages::describe_cluster::{
    Broker, DescribeClusterRequest, DescribeClusterResponse,
};
use tokio::join;

use crate::peer::Peer;

fn admin(bootstrap: String) -> Admin {
    Admin::new(bootstrap.parse().unwrap(), Options::default())
}

fn deleted(topics: &[(&str, ErrorCode)]) -> DeleteTopicsResponse {
    let topic = |&(name, error_code): &(&str, _)| ResponseTopic {
        name: Some(name.into()),
        error_code,
        ..Default::default()
    };
    DeleteTopicsResponse { responses: topics.iter().map(topic).collect(), ..Default::default() }
}

#[tokio::test]
async fn outcomes_come_in_the_order_asked_and_name_the_broker() {
    let peer = Peer::new().await;
    let (admin, names) = (admin(peer.address.to_string()), ["a", "b", "c"].map(String::from));
    let response = deleted(&[("b", ErrorCode::UNKNOWN_TOPIC_OR_PARTITION), ("a", ErrorCode::NONE)]);
    let broker = async { peer.accept().await.answer::<DeleteTopicsRequest>(response).await };
    let outcomes = join!(admin.delete_topics(&names), broker).0.unwrap();
    let errors: Vec<_> = outcomes.into_iter().map(|it| it.err().map(|it| it.to_string())).collect();
    let at = |text| Some(format!("{}: {text}", peer.address));
    assert_eq!(
        errors,
        [None, at("topic b: UNKNOWN_TOPIC_OR_PARTITION"), at("the response says nothing about c")]
    );
}

#[tokio::test]
async fn a_bad_bootstrap_address_is_skipped_and_a_lost_connection_made_again() {
    let (bad, good) = (Peer::new().await, Peer::new().await);
    let admin = admin(format!("{},{}", bad.address, good.address));
    let hang_up = async {
        drop(bad.accept_raw().await);
        good.accept().await.receive::<DeleteTopicsRequest>().await;
    };
    assert!(join!(admin.delete_topic("a"), hang_up).0.unwrap_err().is_retriable());
    let serve = async {
        drop(bad.accept_raw().await);
        good.accept().await.answer::<DeleteTopicsRequest>(deleted(&[("a", ErrorCode::NONE)])).await
    };
    join!(admin.delete_topic("a"), serve).0.unwrap();
}

#[tokio::test]
async fn a_change_that_a_broker_will_not_forward_goes_to_the_controller() {
    let (first, controller) = (Peer::new().await, Peer::new().await);
    let admin = admin(first.address.to_string());
    let brokers = async {
        let mut session = first.accept().await;
        session.answer::<DeleteTopicsRequest>(deleted(&[("a", ErrorCode::NOT_CONTROLLER)])).await;
        let (host, port) =
            (controller.address.host.as_str().into(), controller.address.port.into());
        let brokers = vec![Broker { broker_id: 7, host, port, ..Default::default() }];
        let cluster = DescribeClusterResponse { controller_id: 7, brokers, ..Default::default() };
        session.answer::<DescribeClusterRequest>(cluster).await;
        controller
            .accept()
            .await
            .answer::<DeleteTopicsRequest>(deleted(&[("a", ErrorCode::NONE)]))
            .await
    };
    join!(admin.delete_topic("a"), brokers).0.unwrap();
}
