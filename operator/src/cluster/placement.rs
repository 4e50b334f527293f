//! What differs from broker to broker, and is known only once its pod or Service is there.
//!
//! The StatefulSet's template carries the last that was known of each, so that a pod can start
//! while the operator is down. A pod for which that no longer holds is corrected.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::observe::Observed;
use super::outside;
use crate::pods::names::Names;
use crate::pods::observe::Member;
use crate::resources::cluster::{Cluster, HOLD};

pub(super) const ANNOTATION: &str = "millrace.dev/placement";

/// By the names of the pods. The broker reads its own before it starts.
pub(super) type Places = BTreeMap<String, Place>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Place {
    /// The node that the rest holds for, where that matters.
    #[serde(skip_serializing_if = "Option::is_none")]
    node: Option<String>,
    /// That node's external address.
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rack: Option<String>,
    /// By listener. Without a host, it is the address that the kubelet gives for the node.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    advertise: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    awaiting: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub held: bool,
}

pub(super) fn read(annotations: &BTreeMap<String, String>) -> Places {
    annotations.get(ANNOTATION).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

pub(super) fn write(places: &Places) -> String {
    serde_json::to_string(places).expect("its keys are text")
}

/// Also returns what is lacking, for want of which a restarted broker would stay down.
pub(super) fn plan(cluster: &Cluster, observed: &Observed, size: i32) -> (Places, Option<String>) {
    let (names, mut lack) = (Names::of(cluster), None);
    let last = observed.pool.set.as_ref().map(|set| read(&set.annotations)).unwrap_or_default();
    let mut place = |id: i32| {
        let pod = names.pod(id);
        let mut place = last.get(&pod).cloned().unwrap_or_default();
        let (mut unracked, mut is_unreadable) = ("its pod to get a node".to_owned(), false);
        if let Some(name) = observed.pool.pods.get(&pod).and_then(|it| it.node.as_ref()) {
            match observed.nodes.get(name) {
                Some(Ok(node)) => {
                    (place.node, place.address, place.rack) =
                        (Some(name.clone()), node.external.clone(), node.rack.clone());
                    unracked = format!("node {name} to get the label of rackTopologyKey");
                }
                Some(Err(why)) => {
                    unracked = format!("the operator to read node {name}: {why}");
                    is_unreadable = true;
                }
                None => {}
            }
        }
        place.rack = place.rack.filter(|_| cluster.spec.rack_topology_key.is_some());
        place.awaiting = cluster
            .spec
            .rack_topology_key
            .as_ref()
            .filter(|_| place.rack.is_none())
            .map(|_| unracked);
        // A pod on a node without the label is no such lack: it is restarted on one that has it.
        lack = lack.take().or(place.awaiting.clone().filter(|_| is_unreadable));
        let (address, mut uses_address) = (place.address.take(), false);
        place.advertise.clear();
        for listener in cluster.outside_listeners() {
            match outside::address(cluster, observed, listener, Some(id)) {
                Ok((host, port)) => {
                    uses_address |= host.is_none();
                    let host = host.or(address.clone()).unwrap_or_default();
                    place.advertise.insert(listener.broker_name(), format!("{host}:{port}"));
                }
                Err(what) => lack = Some(place.awaiting.insert(what).clone()),
            }
        }
        place.address = address.filter(|_| uses_address);
        place.node = place.node.filter(|_| place.rack.is_some() || place.address.is_some());
        place.held = cluster.asks(HOLD).and_then(|it| names.id_in(it)) == Some(id);
        if place.held {
            place.awaiting = Some(format!("the Cluster's annotation {HOLD} to be removed"));
        }
        (place != Place::default()).then_some((pod, place))
    };
    let places = (0..size).filter_map(&mut place).collect();
    (places, lack)
}

impl Place {
    /// Whether a running broker has another rack or address. It takes them only when it starts.
    pub(super) fn differs_from(&self, status: &Value, has_racks: bool) -> bool {
        let Some(advertised) = status["advertised"].as_object().filter(|it| !it.is_empty()) else {
            return false;
        };
        let is_told = |(listener, address): (&String, &String)| {
            let told = advertised.get(listener).and_then(Value::as_str).unwrap_or_default();
            told == address || address.starts_with(':') && told.ends_with(address)
        };
        self.awaiting.is_none()
            && (has_racks && status["rack"].as_str() != self.rack.as_deref()
                || !self.advertise.iter().all(is_told))
    }
}

/// Whether the pod's broker has started, or would.
pub(super) fn is_unheld(name: &str, pod: &Member) -> bool {
    !pod.status["nodeId"].is_null() || !read(&pod.annotations).get(name).is_some_and(|it| it.held)
}
