//! The Services of a listener for clients outside Kubernetes, and the addresses that they give.

use k8s_openapi::api::core::v1::Service;
use serde_json::json;

use super::observe::Observed;
use crate::pods::names::Names;
use crate::resources::cluster::{Cluster, ListenerStatus};
use crate::resources::listener::{Listener, ListenerType};
use crate::runtime::apply::Manifest;

fn name(cluster: &Cluster, listener: &Listener, broker: Option<i32>) -> String {
    let inside =
        broker.map_or_else(|| cluster.bootstrap_service(), |id| Names::of(cluster).pod(id));
    format!("{inside}-{}", listener.name)
}

pub(super) fn services(cluster: &Cluster, listener: &Listener, size: i32) -> Vec<Manifest> {
    let names = Names::of(cluster);
    let service = |broker: Option<i32>| {
        let exposure = listener.exposure(broker);
        let mut port =
            json!({"name": listener.name, "port": listener.port, "targetPort": listener.port});
        let mut spec = match broker {
            Some(id) => {
                json!({"selector": {"statefulset.kubernetes.io/pod-name": names.pod(id)}, "publishNotReadyAddresses": true})
            }
            None => json!({"selector": names.selector()}),
        };
        if let Some(number) = exposure.node_port {
            port["nodePort"] = number.into();
        }
        if let Some(class) = &listener.load_balancer_class {
            spec["loadBalancerClass"] = json!(class);
        }
        if !listener.load_balancer_source_ranges.is_empty() {
            spec["loadBalancerSourceRanges"] = json!(listener.load_balancer_source_ranges);
        }
        (spec["type"], spec["ports"]) = (json!(listener.type_), json!([port]));
        let metadata = json!({"labels": names.labels(), "annotations": exposure.annotations, "ownerReferences": names.owners});
        Manifest::new::<Service>(
            name(cluster, listener, broker),
            json!({"metadata": metadata, "spec": spec}),
        )
    };
    [None].into_iter().chain((0..size).map(Some)).map(service).collect()
}

/// The host and port that clients are told, or else what is awaited. No host is that of a node.
pub(super) fn address(
    cluster: &Cluster,
    observed: &Observed,
    listener: &Listener,
    broker: Option<i32>,
) -> Result<(Option<String>, i32), String> {
    let (exposure, name) = (listener.exposure(broker), name(cluster, listener, broker));
    let service = observed.services.get(&name);
    if listener.type_ == ListenerType::NodePort {
        let port = exposure.port.or(exposure.node_port).or(service.and_then(|it| it.node_port));
        return Ok((exposure.host, port.ok_or(format!("Service {name} to get a node port"))?));
    }
    let host = exposure.host.or(service.and_then(|it| it.ingress.clone()));
    let host = host.ok_or(format!("the load balancer of Service {name} to get an address"))?;
    Ok((Some(host), exposure.port.unwrap_or(listener.port)))
}

pub(super) fn statuses(cluster: &Cluster, observed: &Observed) -> Vec<ListenerStatus> {
    let status = |listener: &Listener| {
        let (host, port) = address(cluster, observed, listener, None).ok()?;
        let nodes = observed
            .nodes
            .values()
            .flatten()
            .filter_map(|it| it.external.clone().or(it.internal.clone()));
        let hosts = host.map_or_else(|| nodes.collect(), |host| vec![host]);
        let addresses = Vec::from_iter(hosts.iter().map(|host| format!("{host}:{port}")));
        (!hosts.is_empty()).then(|| ListenerStatus {
            name: listener.name.clone(),
            bootstrap_servers: addresses.join(","),
        })
    };
    cluster.outside_listeners().filter_map(status).collect()
}
