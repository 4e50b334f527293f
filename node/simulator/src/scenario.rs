//! What a seed decides before it starts, and what it counts while it runs.

use std::ops::{AddAssign, RangeInclusive};
use std::time::Duration;

use fastrand::Rng;

pub(crate) const TICK: Duration = Duration::from_millis(100);
pub(crate) const SESSION: Duration = Duration::from_millis(700);
pub(crate) const LAG_MAX: Duration = Duration::from_millis(900);
pub(crate) const FAULTS_FOR: Duration = Duration::from_secs(25);
pub(crate) const HEALS_WITHIN: Duration = Duration::from_secs(20);
pub(crate) const TOPIC: &str = "t";

/// What the clients do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Workload {
    /// Producers write to partitions, with and without idempotence.
    Records,
    /// Transactions in both protocols, and a group whose members use both of theirs.
    Coordinators,
}

/// Each seed leaves some kinds of trouble out, so that the rest get deeper.
#[derive(Clone, Debug)]
pub(crate) struct Scenario {
    pub(crate) workload: Workload,
    pub(crate) brokers: usize,
    pub(crate) partitions: i32,
    /// The values that `min.insync.replicas` takes.
    pub(crate) min_isr: RangeInclusive<usize>,
    /// As with `flush.messages=1`.
    pub(crate) syncs_first: bool,
    /// Any number of replicas may lose data. Records may then be lost too, but never silently.
    pub(crate) reckless: bool,
    pub(crate) retention: bool,
    pub(crate) write_percent: u32,
    /// Of messages, those that come late, those that come twice, and those that never come.
    pub(crate) late_percent: u32,
    pub(crate) twice_percent: u32,
    pub(crate) lost_percent: u32,
    pub(crate) fault_interval_ms: u64,
    /// How likely each of `faults::ALL` is.
    pub(crate) weights: Vec<u32>,
    /// Of a group's members, those that do not speak the classic protocol.
    pub(crate) consumer_protocol_percent: u32,
}

impl Scenario {
    pub(crate) fn draw(workload: Workload, rng: &mut Rng, kinds_of_fault: usize) -> Self {
        let plain = workload == Workload::Records;
        let mut pick = |choices: &[u32]| choices[rng.usize(..choices.len())];
        Self {
            workload,
            brokers: pick(&[3, 3, 4, 5]) as usize,
            partitions: pick(&[1, 2, 3]) as i32,
            min_isr: [2..=2, 2..=2, 2..=3, 1..=2, 1..=3][pick(&[0, 1, 2, 3, 4]) as usize].clone(),
            syncs_first: pick(&[0, 0, 1]) == 1,
            reckless: plain && pick(&[0, 0, 0, 1]) == 1,
            retention: plain && pick(&[0, 0, 1]) == 1,
            write_percent: pick(&[10, 40, 90]),
            late_percent: pick(&[0, 3, 15]),
            twice_percent: pick(&[0, 3, 15]),
            lost_percent: pick(&[0, 1, 5]),
            fault_interval_ms: pick(&[200, 500, 1200]).into(),
            weights: (0..kinds_of_fault).map(|_| pick(&[0, 1, 2, 6])).collect(),
            consumer_protocol_percent: if plain { 0 } else { pick(&[0, 50, 100]) },
        }
    }
}

/// Shows that a run reached the cases that it is there for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub events: u64,
    pub faults: u64,
    pub acknowledged: u64,
    pub duplicates_caught: u64,
    pub leader_changes: u64,
    /// Of replicas from the eligible set.
    pub eligible_elections: u64,
    /// Those that were reported as a possible loss.
    pub recoveries: u64,
    pub truncations: u64,
    pub resets: u64,
    pub moves_finished: u64,
    pub coordinators_loaded: u64,
    pub offsets_committed: u64,
    pub transactions_committed: u64,
    pub transactions_timed_out: u64,
    /// Those that would have touched a later transaction or offset.
    pub late_requests_refused: u64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.events += other.events;
        self.faults += other.faults;
        self.acknowledged += other.acknowledged;
        self.duplicates_caught += other.duplicates_caught;
        self.leader_changes += other.leader_changes;
        self.eligible_elections += other.eligible_elections;
        self.recoveries += other.recoveries;
        self.truncations += other.truncations;
        self.resets += other.resets;
        self.moves_finished += other.moves_finished;
        self.coordinators_loaded += other.coordinators_loaded;
        self.offsets_committed += other.offsets_committed;
        self.transactions_committed += other.transactions_committed;
        self.transactions_timed_out += other.transactions_timed_out;
        self.late_requests_refused += other.late_requests_refused;
    }
}
