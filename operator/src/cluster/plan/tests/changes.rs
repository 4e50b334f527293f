//! Scaling, safe restarts, volumes and addresses.

use millrace_balance::{Layout, Partition};
use millrace_client::TopicPartition;
use serde_json::Value;

use super::*;
use crate::cluster::observe::{Brokers, Node, Service};

/// A Cluster that has been settled with these pods, until its spec became what it is.
struct Scene {
    cluster: Cluster,
    observed: Observed,
}

fn ids(digits: &str) -> Vec<BrokerId> {
    digits.bytes().map(|digit| BrokerId((digit - b'0').into())).collect()
}

impl Scene {
    /// `partitions` are the replicas of topic `t`, such as `012`, or `012>013` for a move.
    fn new(spec: &str, states: &str, partitions: &str) -> Self {
        let (cluster, size) = (cluster(spec), states.split(' ').count() as i32);
        let partition = |(index, text): (i32, &str)| {
            let (from, to) =
                text.split_once('>').map_or((text, None), |(from, to)| (from, Some(ids(to))));
            Partition {
                name: TopicPartition::new("t", index),
                is_internal: false,
                replicas: ids(from),
                isr: ids(from),
                target: to,
            }
        };
        let layout = Layout {
            brokers: (0..size).map(|id| (BrokerId(id), None)).collect(),
            up: (0..size).map(BrokerId).collect(),
            partitions: (0..).zip(partitions.split_whitespace()).map(partition).collect(),
        };
        let claims =
            (0..size).map(|id| Claim { uid: format!("claim-{id}"), ..claim(id, "2Gi") }).collect();
        let brokers = Some(Ok(Brokers { layout, ..Brokers::default() }));
        let mut scene =
            Self { observed: Observed { brokers, claims, ..observed(&cluster, states) }, cluster };
        (0..size).for_each(|id| {
            scene.says(id, json!({"cordoned": false, "voters": Vec::from_iter(0..size.min(3))}))
        });
        scene.status().replicas = Some(size);
        scene.status().cluster_id = Some("id".into());
        scene
    }

    fn status(&mut self) -> &mut ClusterStatus {
        self.cluster.status.get_or_insert_default()
    }

    fn layout(&mut self) -> &mut Layout {
        &mut self.observed.brokers.as_mut().unwrap().as_mut().unwrap().layout
    }

    fn pod(&mut self, id: i32) -> &mut Member {
        self.observed.pool.pods.get_mut(&format!("demo-broker-{id}")).unwrap()
    }

    fn says(&mut self, id: i32, status: Value) {
        status
            .as_object()
            .unwrap()
            .iter()
            .for_each(|(key, value)| self.pod(id).status[key] = value.clone());
    }

    fn annotate(&mut self, key: &str, value: &str) {
        self.cluster.metadata.annotations.get_or_insert_default().insert(key.into(), value.into());
    }

    fn plan(&self) -> Plan {
        plan(&self.cluster, &self.observed, &image())
    }

    fn object(&self, kind: &str) -> Value {
        self.plan().objects.into_iter().rfind(|it| it.body["kind"] == kind).unwrap().body
    }

    /// One pass, whose status and places are kept. It returns the size, the steps and the reason.
    fn pass(&mut self) -> String {
        let (plan, set) = (self.plan(), self.object("StatefulSet"));
        let annotations = &set["spec"]["template"]["metadata"]["annotations"];
        self.observed.pool.set.as_mut().unwrap().annotations =
            serde_json::from_value(annotations.clone()).unwrap();
        self.cluster.status = Some(plan.status);
        let chores = plan.chores.iter().filter_map(|chore| match chore {
            Chore::Configure(_) => None,
            Chore::Move(goal) => Some(format!(
                "move to {} {:?} balance={}",
                goal.brokers.len(),
                goal.factors,
                goal.balance
            )),
            Chore::Cordon(id, is_leaving) => Some(format!("cordon {id} {is_leaving}")),
            Chore::Unregister(id) => Some(format!("unregister {id}")),
            Chore::Place { pod, places } => Some(format!(
                "place {}",
                &places[pod.len().min(places.len())..].trim_start_matches(|it| it != '{')
            )),
            Chore::DeleteClaim { name, .. } | Chore::DeleteService(name) => {
                Some(format!("delete {name}"))
            }
            Chore::RenewSet => Some("renew".into()),
        });
        let steps = plan
            .restart
            .iter()
            .map(ToString::to_string)
            .chain(chores)
            .chain([plan.verdict.reason.into()]);
        format!("{}: {}", set["spec"]["replicas"], Vec::from_iter(steps).join(", "))
    }
}

#[test]
fn a_broker_leaves_only_after_its_replicas_and_its_vote() {
    let mut scene = Scene::new("replicas: 2", "ready ready ready", "01 12");
    assert_eq!(scene.pass(), "3: cordon 2 true, Scaling");
    scene.says(2, json!({"cordoned": true}));
    assert_eq!(scene.pass(), "3: move to 2 {} balance=true, Scaling");
    scene.layout().partitions[1].target = Some(ids("10"));
    assert_eq!(scene.pass(), "3: Scaling");
    scene.layout().partitions.pop();
    assert_eq!(scene.pass(), "3: Scaling");
    (0..3).for_each(|id| scene.says(id, json!({"voters": [0]})));
    assert_eq!(scene.pass(), "3: unregister 2, Scaling");
    scene.layout().brokers.pop_last();
    scene.layout().up.pop_last();
    assert_eq!(scene.pass(), "3: Scaling");
    scene.pod(2).health = Health::Starting(None);
    assert_eq!(scene.pass(), "2: BrokerStopping");
}

#[test]
fn a_dead_broker_can_be_scaled_away_but_not_while_one_that_stays_is_down() {
    let mut scene = Scene::new("replicas: 3", "ready ready ready unscheduled", "013");
    scene.layout().up.pop_last();
    assert_eq!(scene.pass(), "4: move to 3 {} balance=true, BrokerUnscheduled");
    assert_eq!(
        Scene::new("replicas: 3", "ready failing ready ready", "013").pass(),
        "4: BrokerFailing"
    );
}

#[test]
fn a_change_of_mind_lifts_the_cordon_and_restarts_a_broker_that_was_unregistered() {
    let mut scene = Scene::new("replicas: 5", "ready ready ready ready starting", "013>012");
    scene.says(3, json!({"cordoned": true}));
    assert_eq!(scene.pass(), "5: cordon 3 false, BrokerStarting");
    scene.says(4, json!({"unregistered": true}));
    assert_eq!(scene.pass(), "5: delete demo-broker-4, Restarting");
}

#[test]
fn a_size_under_a_chosen_factor_is_held_while_other_changes_go_on() {
    for (factor, remedy) in [
        (Some(Some(3)), "topic t has replicationFactor 3"),
        (None, "topic t has 3 replicas and no Topic resource"),
    ] {
        let mut scene = Scene::new("replicas: 1", "ready ready ready", "012");
        scene.observed.factors.0.extend(factor.map(|it| ("t".into(), it)));
        assert_eq!(scene.pass(), "3: ReplicasHeld");
        assert!(scene.plan().verdict.message.contains(remedy));
    }
    assert_eq!(
        Scene::new("replicas: 1", "ready* ready ready", "012").pass(),
        "3: evict demo-broker-0, Restarting"
    );
}

#[test]
fn a_factor_that_nobody_chose_follows_the_size() {
    let mut scene = Scene::new("replicas: 3", "ready ready ready", "0");
    scene.observed.factors.0.insert("t".into(), None);
    assert_eq!(scene.pass(), "3: move to 3 {\"t\": 3} balance=true, Ready");
    scene.layout().partitions[0].replicas = ids("012");
    assert_eq!(scene.pass(), "3: Ready");
    scene.annotate(REBALANCE, "now");
    assert_eq!(
        [scene.pass(), scene.pass()],
        ["3: move to 3 {\"t\": 3} balance=true, Ready", "3: Ready"]
    );
    scene.cluster.spec.replicas = 1;
    (1..3).for_each(|id| scene.says(id, json!({"cordoned": true})));
    assert_eq!(scene.pass(), "3: move to 1 {\"t\": 1} balance=true, Scaling");
}

#[test]
fn without_an_answer_only_a_cluster_that_never_formed_shrinks() {
    let mut scene = Scene::new("replicas: 1", "starting starting unscheduled", "");
    (scene.observed.brokers, scene.observed.answer) = (None, None);
    assert_eq!(scene.pass(), "3: BrokerStarting");
    scene.status().cluster_id = None;
    assert_eq!(scene.pass(), "3: BrokerStarting");
    (0..3).for_each(|id| scene.says(id, json!({"voters": [], "recovery": {}})));
    assert_eq!(scene.pass(), "1: BrokerStarting");
}

#[test]
fn a_restart_waits_for_the_brokers_word_and_takes_the_controller_last() {
    let mut scene = Scene::new("replicas: 3", "ready* ready* ready*", "012");
    scene.says(2, json!({"activeController": true}));
    assert_eq!(scene.pass(), "3: evict demo-broker-1, Restarting");
    assert_eq!(scene.object("PodDisruptionBudget")["spec"]["maxUnavailable"], 1);
    scene.says(0, json!({"safeToStop": false, "stopWouldStall": "partition t-0"}));
    scene.pod(1).status = Value::Null;
    assert_eq!(scene.pass(), "3: UnsafeToStop");
    assert_eq!(scene.object("PodDisruptionBudget")["spec"]["maxUnavailable"], 0);
}

#[test]
fn a_broker_that_has_fallen_behind_gets_a_change_first_though_the_budget_is_closed() {
    let mut scene = Scene::new("replicas: 3", "ready* ready* ready*", "012");
    scene.says(0, json!({"activeController": true, "catchingUp": 1}));
    assert_eq!(scene.pass(), "3: evict demo-broker-0, Restarting");
    (1..3).for_each(|id| scene.says(id, json!({"safeToStop": false})));
    assert_eq!(scene.pass(), "3: delete demo-broker-0, Restarting");
    scene.says(0, json!({"safeToStop": false}));
    assert_eq!(scene.pass(), "3: UnsafeToStop");
}

#[test]
fn only_what_brokers_cannot_take_live_changes_the_revision() {
    let revision = |spec: &str, restart: &str| {
        let mut scene = Scene::new(spec, "ready", "");
        scene.annotate(RESTART, restart);
        scene.pass();
        scene.annotate(RESTART, "");
        scene.object("StatefulSet")["spec"]["template"]["metadata"]["annotations"][REVISION].clone()
    };
    for (spec, restart, restarts) in [
        ("replicas: 5", "", false),
        ("config: {log.retention.hours: 1, log.level: debug, min.insync.replicas: 2}", "", false),
        ("config: {num.worker.threads: 1}", "", true),
        ("", "today", true),
    ] {
        assert_eq!(revision(spec, restart) != revision("", ""), restarts, "{spec}");
    }
}

#[test]
fn after_an_upgrade_a_cluster_waits_its_turn_and_keeps_it_until_it_is_whole() {
    let mut scene = Scene::new("", "ready*", "");
    (scene.status().operator_image, scene.observed.upgrading) =
        (Some("older".into()), Some("home/other".into()));
    assert_eq!((scene.pass(), scene.status().upgrading), ("1: AwaitingTurn".into(), false));
    scene.observed.upgrading = None;
    assert_eq!(
        (scene.pass(), scene.status().upgrading),
        ("1: evict demo-broker-0, Restarting".into(), true)
    );
    for (state, keeps_turn) in [("failing", true), ("ready", false)] {
        scene.observed = Scene::new("", state, "").observed;
        scene.pass();
        assert_eq!(scene.status().upgrading, keeps_turn);
    }
    assert_eq!(scene.status().operator_image.as_deref(), Some("ours"));
}

#[test]
fn one_request_replaces_one_volume_and_never_the_last_copy() {
    let mut scene = Scene::new("replicas: 3", "ready ready ready", "012 1");
    scene.annotate(REPLACE_VOLUME, "1, again");
    assert_eq!(scene.pass(), "3: VolumeNeeded");
    scene.layout().partitions.pop();
    assert_eq!(scene.pass(), "3: ReplacingVolume");
    assert_eq!(scene.pass(), "3: delete data-demo-broker-1, ReplacingVolume");
    scene.observed.claims[1].leaving = true;
    assert_eq!(scene.pass(), "3: evict demo-broker-1, Restarting");
    scene.observed.claims[1] = claim(1, "2Gi");
    assert_eq!([scene.pass(), scene.pass()], ["3: Ready"; 2]);
    scene.annotate(REPLACE_VOLUME, "yes");
    assert_eq!(scene.pass(), "3: InvalidAnnotation");
}

#[test]
fn a_recreated_cluster_does_not_repeat_the_requests_that_its_manifest_still_carries() {
    let mut scene = Scene::new("replicas: 3", "ready ready ready", "012");
    scene.annotate(REPLACE_VOLUME, "1");
    scene.annotate(REBALANCE, "once");
    scene.cluster.status = None;
    let brokers = scene.observed.brokers.take();
    scene.pass();
    scene.observed.brokers = brokers;
    assert_eq!([scene.pass(), scene.pass()], ["3: Ready"; 2]);
}

#[test]
fn a_lost_volume_is_replaced_unasked_unless_it_held_the_only_vote() {
    for (spec, states, expected) in
        [("replicas: 3", "unscheduled ready ready", Some("claim-0")), ("", "unscheduled", None)]
    {
        let mut scene = Scene::new(spec, states, "");
        scene.observed.claims[0].lost = true;
        scene.pass();
        assert_eq!(scene.status().replacing_claim.as_deref(), expected);
    }
}

#[test]
fn a_removed_brokers_claim_goes_only_with_delete_claims() {
    for (deletes, expected) in [(false, "1: Ready"), (true, "1: delete data-demo-broker-1, Ready")]
    {
        let mut scene =
            Scene::new(&format!("storage: {{size: 2Gi, deleteClaims: {deletes}}}"), "ready", "0");
        scene.observed.claims.push(claim(1, "2Gi"));
        assert_eq!(scene.pass(), expected);
    }
}

#[test]
fn no_broker_restarts_into_a_wait_for_its_load_balancer() {
    let listeners =
        "listeners: [{name: kafka, port: 9092}, {name: out, port: 9094, type: LoadBalancer}]";
    let mut scene = Scene::new(listeners, "ready*", "");
    assert_eq!(scene.pass(), "1: AwaitingAddress");
    scene.observed.services.insert(
        "demo-broker-0-out".into(),
        Service { ingress: Some("lb".into()), node_port: None },
    );
    assert_eq!(scene.pass(), "1: evict demo-broker-0, Restarting");
}

#[test]
fn a_pod_learns_its_rack_and_address_and_is_restarted_if_it_runs_with_others() {
    let spec = "rackTopologyKey: zone, listeners: [{name: kafka, port: 9092}, {name: out, port: 9094, type: NodePort}]";
    let mut scene = Scene::new(spec, "ready", "");
    scene.pod(0).node = Some("n".into());
    scene.observed.nodes.insert(
        "n".into(),
        Ok(Node { rack: Some("a".into()), external: Some("1.2.3.4".into()), internal: None }),
    );
    scene
        .observed
        .services
        .insert("demo-broker-0-out".into(), Service { node_port: Some(30001), ingress: None });
    scene.says(0, json!({"rack": "a", "advertised": {"OUT": "1.2.3.4:30001"}}));
    let place =
        r#"{"node":"n","address":"1.2.3.4","rack":"a","advertise":{"OUT":"1.2.3.4:30001"}}"#;
    assert_eq!(scene.pass(), format!("1: place {place}}}, Ready"));
    scene.says(0, json!({"rack": "b"}));
    assert!(scene.pass().starts_with("1: evict demo-broker-0"));
    // What was last known outlasts the pod.
    scene.observed.pool.pods.clear();
    assert!(
        scene.object("StatefulSet")["spec"]["template"]["metadata"]["annotations"]
            [placement::ANNOTATION]
            .as_str()
            .unwrap()
            .contains(place)
    );
}

#[test]
fn a_held_pod_is_restarted_once_and_released_without_a_restart() {
    let mut scene = Scene::new("replicas: 3", "ready ready ready", "");
    scene.annotate(HOLD, "demo-broker-1");
    scene.pass();
    assert_eq!(scene.pass(), "3: evict demo-broker-1, Restarting");
    scene.pod(1).annotations = scene.observed.pool.set.as_ref().unwrap().annotations.clone();
    (scene.pod(1).health, scene.pod(1).status) =
        (Health::Starting(None), json!({"state": "NotRunning"}));
    assert_eq!(scene.pass(), "3: BrokerHeld");
    scene.annotate(HOLD, "");
    assert_eq!(scene.pass(), "3: place , BrokerStarting");
}

#[test]
fn a_new_broker_waits_for_a_stateful_set_with_the_grown_size() {
    let mut scene = Scene::new("replicas: 2", "ready", "");
    let template = json!({"spec": {"resources": {"requests": {"storage": "1Gi"}}}});
    scene.observed.pool.set.as_mut().unwrap().claim_template = Some(template);
    assert_eq!([scene.pass(), scene.pass()], ["1: BrokerMissing", "1: renew, BrokerMissing"]);
    scene.observed.pool.set = None;
    let set = scene.object("StatefulSet")["spec"].take();
    assert_eq!(set["replicas"], 2);
    assert_eq!(set["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"], "2Gi");
}

#[test]
fn the_budget_holds_for_a_lagging_replica_in_the_middle_of_a_scale_down() {
    let mut scene = Scene::new("replicas: 3", "ready ready ready ready", "013>012");
    for (is_safe, allowed) in [(true, 1), (false, 0)] {
        scene.says(0, json!({"safeToStop": is_safe}));
        assert_eq!(scene.object("PodDisruptionBudget")["spec"]["maxUnavailable"], allowed);
        // The budget counts from this size, so the broker that is leaving is no spare.
        assert_eq!(scene.object("StatefulSet")["spec"]["replicas"], 4);
    }
}
