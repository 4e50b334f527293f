//! A cluster of real processes, and what its metadata says.

use std::ops::{Index, IndexMut};

use millrace_testkit::{Signal, until_some};
use millrace_wire::messages::create_topics::{Assignment, RequestTopic};
use millrace_wire::messages::metadata::ResponsePartition;

use crate::fixture::*;

pub(super) struct Cluster {
    brokers: Vec<Broker>,
    /// Those that were stopped, killed or frozen, and are not to be asked.
    down: Vec<i32>,
    voters: String,
    overrides: Vec<String>,
}

impl Index<i32> for Cluster {
    type Output = Broker;

    fn index(&self, id: i32) -> &Broker {
        &self.brokers[id as usize]
    }
}

impl IndexMut<i32> for Cluster {
    fn index_mut(&mut self, id: i32) -> &mut Broker {
        &mut self.brokers[id as usize]
    }
}

impl Cluster {
    /// Brokers that know each other, not yet started. In an override, `{}` stands for the id.
    pub(super) fn planned(size: i32, overrides: &[&str]) -> Self {
        let brokers: Vec<_> = (0..size).map(|_| Broker::node(binary())).collect();
        let voters = brokers
            .iter()
            .zip(0..)
            .map(|(broker, id)| format!("{id}@{}", broker.host().controller()));
        let voters = voters.collect::<Vec<_>>().join(",");
        let overrides = overrides.iter().map(|text| text.to_string()).collect();
        let mut cluster = Self { brokers, down: (0..size).collect(), voters, overrides };
        (0..size).for_each(|id| cluster.configure(id));
        cluster
    }

    pub(super) fn start(size: i32, overrides: &[&str]) -> Self {
        let mut cluster = Self::planned(size, overrides);
        cluster.start_all();
        cluster
    }

    fn configure(&mut self, id: i32) {
        let broker = &mut self.brokers[id as usize];
        broker.set("node.id", id).set("controller.quorum.voters", &self.voters);
        for (key, value) in self.overrides.iter().filter_map(|text| text.split_once('=')) {
            broker.set(key, value.replace("{}", &id.to_string()));
        }
    }

    /// Puts these brokers' present addresses into the file of `id`.
    pub(super) fn list(&mut self, id: i32, listed: &[i32]) {
        let voters: Vec<_> =
            listed.iter().map(|&id| format!("{id}@{}", self[id].host().controller())).collect();
        self[id].set("controller.quorum.voters", voters.join(","));
    }

    /// A broker that the others' files do not name, not yet started.
    pub(super) fn add(&mut self) -> i32 {
        let id = self.brokers.len() as i32;
        self.brokers.push(Broker::node(binary()));
        self.configure(id);
        self.down.push(id);
        id
    }

    /// Starts a broker, and does not wait for it.
    pub(super) fn launch(&mut self, id: i32) {
        let command = self[id].command();
        self[id].spawn(command);
        self.down.retain(|&other| other != id);
    }

    pub(super) fn restart(&mut self, id: i32) {
        self.launch(id);
        self[id].await_ready();
    }

    pub(super) fn start_all(&mut self) {
        let down = self.down.clone();
        down.iter().for_each(|&id| self.launch(id));
        down.iter().for_each(|&id| self[id].await_ready());
    }

    pub(super) fn kill(&mut self, id: i32) {
        self.down.push(id);
        self[id].kill();
    }

    pub(super) fn stop(&mut self, id: i32) {
        self.down.push(id);
        self[id].stop();
    }

    /// Signals every broker before it waits for any.
    pub(super) fn signal_all(&mut self, signal: Signal) {
        let up = self.up();
        up.iter().for_each(|&id| self[id].process().signal(signal));
        for id in up {
            assert_eq!(self[id].process().wait().success(), signal == Signal::TERM);
            self.down.push(id);
        }
    }

    pub(super) fn freeze(&mut self, id: i32) {
        self.down.push(id);
        self[id].process().freeze();
    }

    pub(super) fn thaw(&mut self, id: i32) {
        self[id].process().signal(Signal::CONT);
        self.down.retain(|&other| other != id);
    }

    pub(super) fn wipe(&mut self, id: i32) {
        std::fs::remove_dir_all(self[id].data_dir()).unwrap();
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Broker> {
        self.brokers.iter()
    }

    pub(super) fn up(&self) -> Vec<i32> {
        (0..self.brokers.len() as i32).filter(|id| !self.down.contains(id)).collect()
    }

    pub(super) fn client(&self) -> Client {
        Client::of(&self[self.up()[0]])
    }

    pub(super) fn controller(&self) -> i32 {
        until_some("a controller", || {
            self.up().into_iter().find(|&id| self[id].status()["activeController"] == true)
        })
    }

    #[track_caller]
    pub(super) fn await_log(&self, id: i32, text: &str) {
        until(text, || self[id].log().contains(text));
    }

    /// Creates the topic `t` with these replicas for each partition, and waits until all know it.
    pub(super) fn create(&self, assignment: &[&[i32]], configs: &[&str]) {
        let assign = |(replicas, partition_index): (&&[i32], i32)| Assignment {
            partition_index,
            broker_ids: replicas.to_vec(),
        };
        let topic = RequestTopic {
            assignments: assignment.iter().zip(0..).map(assign).collect(),
            ..new_topic("t", -1, configs)
        };
        assert_eq!(self.client().try_create(topic).error_code, ErrorCode::NONE);
        self.await_all("the topic", |_| true);
    }

    /// Waits until every running broker has partitions of `t` for which `holds`, and returns them.
    #[track_caller]
    pub(super) fn await_all(
        &self,
        what: &str,
        holds: impl Fn(&ResponsePartition) -> bool,
    ) -> Vec<ResponsePartition> {
        let clients: Vec<_> = self.up().into_iter().map(|id| Client::of(&self[id])).collect();
        until_some(what, || {
            let seen: Vec<_> =
                clients.iter().map(|client| client.metadata("t", false).partitions).collect();
            let agreed = seen.iter().all(|partitions| *partitions == seen[0]);
            (agreed && !seen[0].is_empty() && seen[0].iter().all(&holds)).then(|| seen[0].clone())
        })
    }

    /// Waits until all replicas are in sync, under their preferred leaders.
    #[track_caller]
    pub(super) fn await_whole(&self) -> Vec<ResponsePartition> {
        self.await_all("every replica to be in sync, under its preferred leader", |partition| {
            partition.isr_nodes.len() == partition.replica_nodes.len()
                && partition.leader_id == partition.replica_nodes[0]
        })
    }

    #[track_caller]
    pub(super) fn await_out_of_sync(&self, id: i32) {
        self.await_all("a broker to leave every ISR", |partition| {
            !partition.isr_nodes.contains(&id)
        });
    }

    /// A partition of `t`, through one broker.
    pub(super) fn at(&self, id: i32, index: i32) -> Partition {
        Client::of(&self[id]).partition("t").sibling(index)
    }

    /// The bytes of a replica's segments.
    pub(super) fn stored(&self, id: i32, index: i32) -> Vec<u8> {
        let files =
            std::fs::read_dir(self[id].data_dir().join(format!("t-{index}"))).into_iter().flatten();
        let mut paths: Vec<_> = files.flatten().map(|file| file.path()).collect();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "log"));
        paths.sort();
        paths.iter().flat_map(|path| std::fs::read(path).unwrap_or_default()).collect()
    }

    /// Waits until the replicas of each partition are the same, byte for byte.
    #[track_caller]
    pub(super) fn await_equal_replicas(&self) {
        for partition in self.await_whole() {
            let stored = |id| self.stored(id, partition.partition_index);
            until("equal replicas", || {
                partition.replica_nodes.iter().all(|&id| stored(id) == stored(partition.leader_id))
            });
        }
    }
    /// ElectLeaders on the first partition of `t`.
    pub(super) fn elect(&self, election_type: i8) -> ErrorCode {
        use millrace_wire::messages::elect_leaders::*;
        let topic_partitions = Some(vec![RequestTopic { topic: "t".into(), partitions: vec![0] }]);
        let response = self.client().send(&ElectLeadersRequest {
            election_type,
            topic_partitions,
            timeout_ms: TIMEOUT_MS,
        });
        response.replica_election_results[0].partition_result[0].error_code
    }

    #[track_caller]
    pub(super) fn elect_uncleanly(&self) {
        assert_eq!(self.elect(1), ErrorCode::NONE);
    }
}
