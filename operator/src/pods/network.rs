//! Builds a pool's NetworkPolicy.

use k8s_openapi::api::networking::v1::NetworkPolicy;
use serde_json::{Value, json};

use super::HTTP_PORT;
use super::names::Names;
use crate::runtime::apply::Manifest;

/// The pods with these labels, in these namespaces. `*` stands for all namespaces.
pub(crate) fn pods_in<'a>(
    namespaces: impl IntoIterator<Item = &'a String>,
    labels: Value,
) -> Value {
    let names = Vec::from_iter(namespaces);
    let listed = json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": names}]});
    let namespaces = if names.iter().any(|it| *it == "*") { json!({}) } else { listed };
    json!({"namespaceSelector": namespaces, "podSelector": {"matchLabels": labels}})
}

pub(crate) fn operator(namespace: &String) -> Value {
    pods_in(
        [namespace],
        json!({"app.kubernetes.io/name": "millrace", "app.kubernetes.io/component": "operator"}),
    )
}

/// Each port with those who may reach it, where none is everybody. The port for probes and metrics is open.
pub(crate) fn policy(
    names: &Names,
    ports: impl IntoIterator<Item = (i32, Vec<Value>)>,
) -> Manifest {
    let rule = |(port, from): (i32, Vec<Value>)| json!({"ports": [{"port": port, "protocol": "TCP"}], "from": from});
    let ingress = Vec::from_iter(ports.into_iter().chain([(HTTP_PORT, Vec::new())]).map(rule));
    let spec = json!({"podSelector": {"matchLabels": names.selector()}, "policyTypes": ["Ingress"], "ingress": ingress});
    names.owned::<NetworkPolicy>(names.pool(), spec)
}
