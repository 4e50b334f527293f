//! Knows which Topic resources name which topic, and so which of them manages it.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use parking_lot::Mutex;

use crate::resources::cluster::Cluster;
use crate::resources::topic::{ClusterName, Topic};
use crate::runtime::driver::Key;

/// Ordered so that the first is the winner.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Claim {
    created: Option<Timestamp>,
    /// Creation times are whole seconds. In a tie, whoever has the topic keeps it.
    is_newcomer: bool,
    namespace: String,
    name: String,
}

impl Claim {
    fn of(topic: &Topic) -> Self {
        Self {
            created: topic.creation_timestamp().map(|time| time.0),
            is_newcomer: topic.topic_id().is_none(),
            namespace: topic.namespace().unwrap_or_default(),
            name: topic.name_any(),
        }
    }

    fn key(&self) -> Key<Topic> {
        Key::new(&self.name).within(&self.namespace)
    }
}

#[derive(Default)]
pub(crate) struct Claims(Mutex<BTreeMap<(ClusterName, String), BTreeSet<Claim>>>);

impl Claims {
    /// Follows a change of a resource, and returns those whose standing it may have changed.
    pub(crate) fn update(&self, before: Option<&Topic>, after: Option<&Topic>) -> Vec<Key<Topic>> {
        let mut all = self.0.lock();
        let mut affected = Vec::new();
        for (topic, is_current) in [(before, false), (after, true)] {
            let Some(topic) = topic else { continue };
            let subject = (topic.cluster_name(), topic.topic_name());
            let claims = all.entry(subject.clone()).or_default();
            claims.remove(&Claim::of(topic));
            affected.extend(claims.iter().map(Claim::key));
            if is_current {
                claims.insert(Claim::of(topic));
            } else if claims.is_empty() {
                all.remove(&subject);
            }
        }
        affected
    }

    pub(crate) fn on_cluster(&self, cluster: &ClusterName) -> Vec<Key<Topic>> {
        let all = self.0.lock();
        let topics =
            all.range((cluster.clone(), String::new())..).take_while(|((it, _), _)| it == cluster);
        topics.flat_map(|(_, claims)| claims.iter().map(Claim::key)).collect()
    }

    /// The `namespace/name` of the resource that manages the topic, if that is not `topic`.
    pub(super) fn rival(&self, topic: &Topic, cluster: &Cluster) -> Option<String> {
        let all = self.0.lock();
        let claims = all.get(&(topic.cluster_name(), topic.topic_name()))?;
        let winner = claims.iter().find(|claim| cluster.admits(&claim.namespace))?;
        (winner.key() != Claim::of(topic).key())
            .then(|| format!("{}/{}", winner.namespace, winner.name))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn topic(namespace: &str, name: &str, second: u32, id: Option<&str>) -> Topic {
        let created = format!("2030-01-01T00:00:{second:02}Z");
        serde_json::from_value(json!({
            "metadata": {"namespace": namespace, "name": name, "creationTimestamp": created},
            "spec": {"cluster": "home/demo", "topicName": "orders"},
            "status": {"topicId": id},
        }))
        .unwrap()
    }

    fn cluster() -> Cluster {
        let yaml = "{metadata: {namespace: home, name: demo}, spec: {storage: {size: 1Gi}}}";
        serde_yaml::from_str(yaml).unwrap()
    }

    #[test]
    fn the_oldest_admitted_claimant_wins_and_a_tie_goes_to_the_holder() {
        for (winner, loser) in [
            (topic("home", "z", 1, None), topic("home", "a", 2, Some("id"))),
            (topic("home", "z", 1, Some("id")), topic("home", "a", 1, None)),
            (topic("home", "z", 2, None), topic("stranger", "a", 1, None)),
        ] {
            let claims = Claims::default();
            claims.update(None, Some(&loser));
            claims.update(None, Some(&winner));
            assert_eq!(claims.rival(&winner, &cluster()), None);
            assert_eq!(claims.rival(&loser, &cluster()).as_deref(), Some("home/z"));
        }
    }

    #[test]
    fn the_next_claimant_is_woken_when_the_winner_goes() {
        let (first, second) = (topic("home", "a", 1, None), topic("home", "b", 2, None));
        let claims = Claims::default();
        claims.update(None, Some(&first));
        claims.update(None, Some(&second));
        assert_eq!(claims.update(Some(&first), None), [Key::new("b").within("home")]);
        assert_eq!(claims.rival(&second, &cluster()), None);
    }
}
