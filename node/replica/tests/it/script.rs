//! Runs a script against three replicas, and writes down refusals, repairs and what is asked for.
//!
//! The script plays the controller and the network. Steps are separated by `;`. A log is shown as
//! the leader epoch of each record, a dot for each deleted one, and the high watermark.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use expect_test::Expect;
use millrace_metadata::*;
use millrace_replica::*;
use millrace_wire::batch::{BatchBuilder, BatchHeader, Compression, Marker, Producer, Stamp};
use millrace_wire::{BrokerId, LeaderEpoch, Offset, Uuid};

const ID: PartitionId = PartitionId { topic: Uuid::ZERO, index: 0 };
const BROKERS: [BrokerId; 3] = [BrokerId(1), BrokerId(2), BrokerId(3)];
const LAG_MAX: Duration = Duration::from_secs(30);

pub(crate) fn check(script: &str, expected: Expect) {
    let mut group = Group::new();
    for step in script.split(';').map(str::trim) {
        if let Some(line) = group.step(step) {
            group.transcript.push(line);
        }
    }
    expected.assert_eq(&group.transcript.join("\n"));
}

struct Node {
    replica: Replica,
    /// Batches before the start stay here, as they would in a stored history.
    log: Vec<BatchHeader>,
    process: BrokerEpoch,
}

impl Node {
    fn append(&mut self, batch: BatchHeader, now: Instant) {
        self.log.push(batch);
        self.replica.appended(&batch, marker_in(&batch), now, 0);
    }

    /// Keeps the batches before `end`, and returns their history.
    fn cut(&mut self, end: Offset) -> History {
        self.log.retain(|batch| batch.base_offset < end);
        let mut history = History::starting_at(self.log.first().map_or(end, |it| it.base_offset));
        self.log.iter().for_each(|batch| history.observe(batch, marker_in(batch), 0));
        history
    }

    fn show(&self) -> String {
        let Span { start, end } = self.replica.span();
        let epoch = |offset| {
            let batch = self.log.iter().find(|batch| offset < batch.next_offset()).unwrap();
            if offset < start { ".".into() } else { batch.leader_epoch.to_string() }
        };
        let records: String = (0..end.0).map(Offset).map(epoch).collect();
        format!("{records}/{}", self.replica.high_watermark())
    }
}

struct Group {
    nodes: [Node; 3],
    partition: Partition,
    now: Instant,
    /// The leader that took the last write, its epoch, and the end of the write.
    last_write: Option<(BrokerId, LeaderEpoch, Offset)>,
    transcript: Vec<String>,
}

impl Group {
    fn new() -> Self {
        let partition = Partition {
            replicas: BROKERS.into(),
            leader: None,
            isr: Vec::new(),
            eligible: Vec::new(),
            last_known: Vec::new(),
            blank: Vec::new(),
            min_isr: 1,
            reassignment: None,
            leader_epoch: LeaderEpoch(-1),
            epoch: PartitionEpoch(0),
        };
        let now = Instant::now();
        let nodes = BROKERS.map(|me| {
            let (record, span) = (Arc::new(partition.clone()), Span::default());
            let replica = Replica::new(ID, me, record, span, History::default(), Offset(0), now);
            Node { replica, log: Vec::new(), process: BrokerEpoch(1) }
        });
        Self { nodes, partition, now, last_write: None, transcript: Vec::new() }
    }

    fn step(&mut self, step: &str) -> Option<String> {
        let refusal = |why| format!("{step}: {why}");
        match *step.split_whitespace().collect::<Vec<_>>() {
            ["min", count] => self.partition.min_isr = number(count),
            ["lead", leader, "isr", isr] => {
                self.partition.leader = Some(id(leader));
                self.partition.leader_epoch.0 += 1;
                self.publish(isr);
            }
            ["isr", isr] => self.publish(isr),
            ["wait", seconds] => self.now += Duration::from_secs(number(seconds)),
            [verb @ ("write" | "unsynced"), count] => {
                let mut writes =
                    (0..number(count)).map(|_| self.write(None, 0..=0, None, verb == "write"));
                return writes.find_map(Result::err).map(refusal);
            }
            ["send", range, ref epoch @ ..] => {
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                let epoch = epoch.last().map_or(0, |epoch| number(epoch));
                return self
                    .write(Some(epoch), number(first)..=number(last), None, true)
                    .err()
                    .map(refusal);
            }
            ["txn", sequence, ref enlisted @ ..] => {
                let enlisted = Some(enlisted.last().map(|at| stamp(number(at))));
                let sequences = number(sequence)..=number(sequence);
                return self.write(Some(0), sequences, enlisted, true).err().map(refusal);
            }
            [verb @ ("commit" | "abort"), "decided", at] => {
                return self.mark(verb == "commit", number(at)).err().map(refusal);
            }
            ["flush"] => {
                let end = self.leader().span().end;
                self.leader().store(end);
            }
            ["trim", start] => self.leader().advance_start(Offset(number(start))),
            ["forget", before] => self.leader().set_forgotten(Offset(number(before))),
            ["copy", follower, "to", end] => self.copy(id(follower), Offset(number(end))),
            ["expire"] => self.leader().expire_producers(1),
            ["follow", follower] => self.follow(id(follower)),
            ["sync", follower] => self.sync(id(follower)),
            ["crash", broker, "keeping", end] => self.crash(id(broker), Offset(number(end))),
            ref question => return Some(self.answer(question)),
        }
        None
    }

    fn answer(&mut self, question: &[&str]) -> String {
        match *question {
            ["fate"] => {
                let (leader, epoch, end) = self.last_write.unwrap();
                format!("{:?}", self.node(leader).replica.commit_of(epoch, end))
            }
            ["end"] => {
                self.leader().shown_end().map_or("no end yet".into(), |end| format!("end {end}"))
            }
            ["stable"] => {
                let leader = self.leader();
                let aborted = leader.aborted_in(Offset(0)..leader.span().end);
                let aborted: Vec<_> = aborted.map(|it| it.first.0..it.marker.0).collect();
                format!("stable {} aborted {aborted:?}", leader.last_stable_offset())
            }
            ["epoch", epoch] => match self.leader().end_of_epoch(LeaderEpoch(number(epoch))) {
                Some((epoch, end)) => format!("epoch {epoch} ends at {end}"),
                None => "no such epoch".into(),
            },
            ["propose"] => {
                let (image, now) = (self.image(), self.now);
                let Some(change) = self.leader().propose_isr(&image, LAG_MAX, now) else {
                    return "no change".into();
                };
                let add: Vec<_> = change.add.iter().map(|(id, _)| id.0).collect();
                let remove: Vec<_> = change.remove.iter().map(|id| id.0).collect();
                format!("add {add:?} remove {remove:?}")
            }
            ["show"] => {
                let filled =
                    BROKERS.iter().zip(&self.nodes).filter(|(_, node)| !node.log.is_empty());
                let logs = filled.map(|(id, node)| format!("{id}: {}", node.show()));
                logs.collect::<Vec<_>>().join(", ")
            }
            _ => panic!("there is no step {question:?}"),
        }
    }

    fn publish(&mut self, isr: &str) {
        self.partition.isr = isr.split(',').map(id).collect();
        self.partition.epoch.0 += 1;
        for node in &mut self.nodes {
            node.replica.assign(Arc::new(self.partition.clone()), self.now);
        }
    }

    /// Writes one batch with `acks=all`, from the one idempotent producer if it has an `epoch`.
    /// A batch of a `transaction` may come with its coordinator's word.
    fn write(
        &mut self,
        epoch: Option<i16>,
        sequences: RangeInclusive<i32>,
        transaction: Option<Option<Stamp>>,
        store: bool,
    ) -> Result<(), String> {
        let (leader, leader_epoch) = (self.partition.leader.unwrap(), self.partition.leader_epoch);
        let mut builder =
            BatchBuilder::new(Compression::None).at(self.leader().span().end, leader_epoch);
        if let Some(epoch) = epoch {
            builder =
                builder.producer(Producer { id: 7, epoch, base_sequence: *sequences.start() });
        }
        if transaction.is_some() {
            builder = builder.transactional();
        }
        sequences.for_each(|_| builder.push(0, None, None, &[]));
        let batch = *builder.finish_checked().unwrap().header();
        match self.leader().admit(
            &batch,
            Terms { all_acks: true, enlisted: transaction.flatten(), ..Default::default() },
        ) {
            Ok(Admission::Append) => Ok(()),
            Ok(Admission::Duplicate(written)) => Err(format!("duplicate of {}", written.base)),
            Err(NotAdmitted::Sequence(SequenceError::OutOfOrder { expected, .. })) => {
                Err(format!("expected {expected}"))
            }
            Err(NotAdmitted::Sequence(SequenceError::StaleEpoch { .. })) => {
                Err("stale epoch".into())
            }
            Err(NotAdmitted::Sequence(error)) => Err(format!("{error:?}")),
            Err(NotAdmitted::TooFewReplicas { .. }) => Err("too few replicas".into()),
            Err(NotAdmitted::NotLeader) => Err("not the leader".into()),
        }?;
        let now = self.now;
        self.node(leader).append(batch, now);
        if store {
            self.leader().store(batch.next_offset());
        }
        self.last_write = Some((leader, leader_epoch, batch.next_offset()));
        Ok(())
    }

    fn mark(&mut self, commit: bool, decided: i64) -> Result<(), String> {
        let batch = BatchHeader {
            base_offset: self.leader().span().end,
            leader_epoch: self.partition.leader_epoch,
            ..*marker(commit, decided).to_batch(2 * decided + i64::from(commit)).header()
        };
        if let Admission::Duplicate(written) =
            self.leader().admit_marker(&marker(commit, decided)).unwrap()
        {
            return Err(format!("duplicate of {}", written.base));
        }
        let now = self.now;
        self.node(self.partition.leader.unwrap()).append(batch, now);
        self.leader().store(batch.next_offset());
        Ok(())
    }

    /// Repairs the follower's log until the leader accepts it.
    fn follow(&mut self, follower: BrokerId) {
        let (process, now) = (self.node(follower).process, self.now);
        let follow = self.node(follower).replica.follow(process).unwrap();
        let correction = match self.leader().on_follow(follower, follow, now) {
            Answer::Accepted => return,
            Answer::Correct(correction) => correction,
            other => panic!("the leader answers {other:?}"),
        };
        let node = self.node(follower);
        let repair = node.replica.on_correction(&correction).unwrap();
        let (verb, span) = match repair {
            Repair::Truncate(end) => ("truncates", Span { end, ..node.replica.span() }),
            Repair::Reset(start, _) => {
                node.log.clear();
                ("resets", Span { start, end: start })
            }
        };
        assert_ne!(span, node.replica.span(), "a repair must make progress");
        let history = node.cut(span.end);
        node.replica.repaired(repair, span, history);
        self.transcript.push(format!("{follower} {verb} to {}", span.end));
        self.follow(follower);
    }

    /// Follows, and copies until the leader has no more news.
    fn sync(&mut self, follower: BrokerId) {
        self.follow(follower);
        let (leader, now) = (self.partition.leader.unwrap(), self.now);
        while let Some(push) = self.leader().next_push(follower).unwrap() {
            let end = self.leader().span().end;
            assert!(self.leader().pushed(follower, &push, end));
            let mut batches = self.node(leader).log.clone();
            batches.retain(|batch| batch.base_offset >= push.from);
            let node = self.node(follower);
            assert_eq!(node.replica.on_push(&push), Reaction::Append);
            assert!(node.replica.fits(batches.iter().copied()));
            batches.iter().for_each(|&batch| node.append(batch, now));
            assert!(batches.is_empty() || node.replica.on_push(&push) == Reaction::Ignore);
            node.replica.store(end);
            let start = node.replica.took(&push);
            node.replica.advance_start(start);
            let ack = node.replica.ack(node.process).unwrap();
            self.leader().on_ack(follower, ack, now);
        }
    }

    /// Follows, and takes only the batches before `end`.
    fn copy(&mut self, follower: BrokerId, end: Offset) {
        self.follow(follower);
        let (from, now) = (self.node(follower).replica.span().end, self.now);
        let batches = self.node(self.partition.leader.unwrap()).log.clone();
        for batch in batches.into_iter().filter(|it| (from..end).contains(&it.base_offset)) {
            self.node(follower).append(batch, now);
        }
    }

    /// Starts a new process on what is left of the log, with no stored high watermark.
    fn crash(&mut self, broker: BrokerId, end: Offset) {
        let (record, now) = (Arc::new(self.partition.clone()), self.now);
        let node = self.node(broker);
        let (span, history) = (Span { end, ..node.replica.span() }, node.cut(end));
        node.replica = Replica::new(ID, broker, record, span, history, Offset(0), now);
        node.process.0 += 1;
    }

    fn image(&self) -> Image {
        let mut image = Image::default();
        for (id, node) in BROKERS.into_iter().zip(&self.nodes) {
            image.replay(&Record::Broker(Broker {
                id,
                epoch: node.process,
                incarnation: Uuid::ZERO,
                directory: Uuid::ZERO,
                rack: None,
                endpoints: Vec::new(),
                peer_address: Address::default(),
                metadata_version_max: METADATA_VERSION,
                state: BrokerState::Active,
                fences: 0,
                barred: false,
            }));
        }
        image
    }

    fn node(&mut self, id: BrokerId) -> &mut Node {
        &mut self.nodes[id.0 as usize - 1]
    }

    fn leader(&mut self) -> &mut Replica {
        &mut self.node(self.partition.leader.unwrap()).replica
    }
}

fn stamp(offset: i64) -> Stamp {
    Stamp { epoch: LeaderEpoch(0), offset: Offset(offset) }
}

fn marker(commit: bool, decided: i64) -> Marker {
    Marker { producer_id: 7, producer_epoch: 0, commit, decided: stamp(decided) }
}

/// The logs here hold only headers, so a marker's content is kept in its timestamp.
fn marker_in(batch: &BatchHeader) -> Option<Marker> {
    batch.is_control().then(|| marker(batch.max_timestamp % 2 == 1, batch.max_timestamp / 2))
}

fn number<T: std::str::FromStr>(text: &str) -> T {
    text.parse().unwrap_or_else(|_| panic!("{text} is no number"))
}

fn id(text: &str) -> BrokerId {
    BrokerId(number(text))
}
