//! Runs the sender from a seed against brokers that lose, delay and refuse, and checks their logs.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use millrace_wire::batch::Batch;
use millrace_wire::messages::produce::{
    ProduceRequest, ProduceResponse, ResponsePartition, ResponseTopic,
};
use millrace_wire::{BrokerId, ErrorCode, Records, Uuid};

use super::replies::Reply;
use super::{Action, ProducerId, Sender};
use crate::cluster::{Leader, Topic};
use crate::producer::{Config, Delivery, Record, SendError};
use crate::{Address, Cause, Compression, Error};

const PARTITIONS: usize = 3;
const BATCH_BYTES_MAX: usize = 400;
const FAULTY_STEPS: u32 = 1500;
const TICK: Duration = Duration::from_millis(10);

/// The first sequence, the record count and the offset of the last five batches.
type Recent = VecDeque<(i32, i32, i64)>;

/// A partition as Apache Kafka keeps it.
#[derive(Default)]
struct Log {
    leader: (i32, i32),
    values: Vec<u32>,
    /// By id, each with its epoch.
    producers: BTreeMap<i64, (i16, Recent)>,
}

impl Log {
    fn append(&mut self, bytes: &[u8]) -> Result<i64, ErrorCode> {
        let batch = Batch::parse(bytes).unwrap();
        batch.verify().unwrap();
        let (header, records) = (batch.header, batch.decompress(usize::MAX).unwrap());
        let values: Vec<_> =
            records.records().map(|it| it.unwrap().value.unwrap().to_vec()).collect();
        if values.iter().map(Vec::len).sum::<usize>() > BATCH_BYTES_MAX {
            return Err(ErrorCode::MESSAGE_TOO_LARGE);
        }
        if values.iter().any(|value| value.ends_with(b"bad")) {
            return Err(ErrorCode::INVALID_RECORD);
        }
        let (offset, sent) =
            (self.values.len() as i64, (header.base_sequence, header.record_count));
        if header.producer_id >= 0 {
            let (epoch, recent) = self
                .producers
                .entry(header.producer_id)
                .or_insert((header.producer_epoch, VecDeque::new()));
            let expected = recent.back().map(|&(first, count, _)| first + count);
            match header.producer_epoch.cmp(epoch) {
                std::cmp::Ordering::Less => return Err(ErrorCode::INVALID_PRODUCER_EPOCH),
                std::cmp::Ordering::Greater if sent.0 == 0 => {
                    (*epoch, *recent) = (header.producer_epoch, VecDeque::new())
                }
                std::cmp::Ordering::Equal if expected.is_none_or(|it| it == sent.0) => {}
                order => {
                    let known = recent.iter().find(|it| order.is_eq() && (it.0, it.1) == sent);
                    return known.map(|it| it.2).ok_or(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);
                }
            }
            recent.push_back((sent.0, sent.1, offset));
            recent.drain(..recent.len().saturating_sub(5));
        }
        self.values
            .extend(values.iter().map(|value| u32::from_be_bytes(*value.first_chunk().unwrap())));
        Ok(offset)
    }
}

#[derive(Default)]
struct Link {
    requests: VecDeque<(u64, ProduceRequest)>,
    replies: VecDeque<(u64, Reply)>,
    frozen_for: u32,
}

struct Sent {
    partition: usize,
    delivery: Delivery,
    is_faultless: bool,
}

struct World {
    rng: fastrand::Rng,
    sender: Sender,
    now: Instant,
    logs: [Log; PARTITIONS],
    links: [Link; 2],
    /// The requests of broken connections, each in its order. They may still arrive.
    strays: Vec<(usize, VecDeque<ProduceRequest>)>,
    errands: Vec<Action>,
    sent: Vec<Sent>,
}

fn address() -> Address {
    Address { host: "broker".into(), port: 1 }
}

impl World {
    fn chance(&mut self, permille: u32) -> bool {
        self.rng.u32(..1000) < permille
    }

    fn serve(&mut self, broker: usize, request: &ProduceRequest, faulty: bool) -> ProduceResponse {
        let partition_responses = request.topic_data[0].partition_data.iter().map(|part| {
            let Some(Records::Bytes(bytes)) = &part.records else { unreachable!() };
            let (refuses, forgets) = (faulty && self.chance(60), faulty && self.chance(60));
            let log = &mut self.logs[part.index as usize];
            let mut result = ResponsePartition { index: part.index, ..Default::default() };
            let outcome = if log.leader.0 != broker as i32 {
                (result.current_leader.leader_id, result.current_leader.leader_epoch) = log.leader;
                Err(ErrorCode::NOT_LEADER_OR_FOLLOWER)
            } else if refuses {
                Err(ErrorCode::NOT_ENOUGH_REPLICAS)
            } else {
                log.append(bytes).and_then(|offset| {
                    if forgets { Err(ErrorCode::REQUEST_TIMED_OUT) } else { Ok(offset) }
                })
            };
            (result.base_offset, result.error_code) =
                (outcome.unwrap_or(-1), outcome.err().unwrap_or_default());
            result
        });
        let topic = ResponseTopic {
            name: "t".into(),
            partition_responses: partition_responses.collect(),
            ..Default::default()
        };
        ProduceResponse { responses: vec![topic], ..Default::default() }
    }

    fn send(&mut self, faulty: bool) {
        let mut value = (self.sent.len() as u32).to_be_bytes().to_vec();
        value.resize(self.rng.usize(4..if faulty { 150 } else { 30 }), 0);
        if faulty && self.chance(5) {
            value.extend(if self.rng.bool() { &b"bad"[..] } else { &[0; BATCH_BYTES_MAX] });
        }
        let (partition, now) = (self.rng.usize(..PARTITIONS), self.now);
        let record = Record::to("t").partition(partition as i32).value(&value);
        if let Ok((delivery, _)) = self.sender.append(&record, 0, || now) {
            self.sent.push(Sent { partition, delivery, is_faultless: !faulty });
        }
    }

    fn step(&mut self, faulty: bool) {
        self.now += TICK;
        for action in self.sender.poll(self.now).0 {
            match action {
                Action::Produce(BrokerId(broker), flight, request) => {
                    self.links[broker as usize].requests.push_back((flight, request))
                }
                errand => self.errands.push(errand),
            }
        }
        assert!(self.sender.buffered_bytes <= 2 * self.sender.config.buffer_bytes);
        if self.rng.bool() {
            self.run_errand(faulty);
        }
        (0..2).for_each(|broker| self.run_link(broker, faulty));
        if faulty && self.chance(20) {
            let log = &mut self.logs[self.rng.usize(..PARTITIONS)];
            log.leader = (1 - log.leader.0, log.leader.1 + 1);
        }
        if !self.strays.is_empty() && self.chance(100) {
            let nth = self.rng.usize(..self.strays.len());
            match (self.strays[nth].0, self.strays[nth].1.pop_front()) {
                (broker, Some(request)) => _ = self.serve(broker, &request, false),
                _ => _ = self.strays.swap_remove(nth),
            }
        }
    }

    fn run_errand(&mut self, faulty: bool) {
        let outcome = if faulty && self.chance(200) {
            Err(Error { address: address(), cause: Cause::Closed })
        } else {
            Ok(())
        };
        match self.errands.pop() {
            Some(Action::Refresh { .. }) => {
                let leaders =
                    self.logs.iter().map(|log| Leader::new(log.leader.0, log.leader.1)).collect();
                let topics = [("t".into(), Ok(Topic { id: Uuid::ZERO, leaders }))];
                self.sender.refreshed(outcome.map(|()| topics.into()), self.now);
            }
            Some(Action::Identify) => {
                self.sender.identified(outcome.map(|()| ProducerId { id: 1, epoch: 0 }), self.now)
            }
            _ => {}
        }
    }

    fn run_link(&mut self, broker: usize, faulty: bool) {
        let link = &mut self.links[broker];
        assert!(link.requests.len() + link.replies.len() <= 5);
        link.frozen_for = link.frozen_for.saturating_sub(1);
        if faulty && self.chance(3) {
            self.links[broker].frozen_for = self.rng.u32(..200);
        }
        if faulty && self.chance(15) {
            let link = &mut self.links[broker];
            let (unserved, requests): (Vec<_>, _) = link.requests.drain(..).unzip();
            let flights: Vec<_> =
                link.replies.drain(..).map(|(flight, _)| flight).chain(unserved).collect();
            self.strays.push((broker, requests));
            let lost = Err(Error { address: address(), cause: Cause::Closed });
            flights.into_iter().for_each(|flight| self.sender.produced(flight, &lost, self.now));
        }
        if self.links[broker].frozen_for > 0 {
            return;
        }
        if self.chance(700)
            && let Some((flight, request)) = self.links[broker].requests.pop_front()
        {
            let response = self.serve(broker, &request, faulty);
            self.links[broker].replies.push_back((flight, Ok((address(), Some(response)))));
        }
        if self.chance(600)
            && let Some((flight, reply)) = self.links[broker].replies.pop_front()
        {
            self.sender.produced(flight, &reply, self.now);
        }
    }

    fn settle(&mut self) {
        for _ in 0..2000 {
            if self.sender.has_settled(u64::MAX)
                && self.strays.is_empty()
                && self.sender.flights.is_empty()
            {
                return assert_eq!(self.sender.buffered_bytes, 0);
            }
            self.step(false);
        }
        panic!("the sender makes no progress");
    }
}

/// Counts the records that were written, that expired, and that were refused, and the last epoch.
fn run(seed: u64) -> [usize; 4] {
    let mut rng = fastrand::Rng::with_seed(seed);
    let config = Config {
        batch_bytes: rng.usize(100..1200),
        buffer_bytes: 20_000,
        linger: TICK * rng.u32(..8),
        retry_backoff: TICK * 2,
        delivery_timeout: TICK * rng.u32(100..300),
        compression: if rng.u8(..4) == 0 { Compression::Snappy } else { Compression::None },
        ..Config::default()
    };
    let (logs, links, strays, errands, sent) = Default::default();
    let sender = Sender::new(Arc::new(config), seed);
    let mut world = World { rng, sender, now: Instant::now(), logs, links, strays, errands, sent };
    for (faulty, steps) in [(true, FAULTY_STEPS), (false, 50)] {
        for _ in 0..steps {
            world.send(faulty);
            world.step(faulty);
        }
        world.settle();
    }

    for log in &world.logs {
        assert!(log.values.is_sorted_by(|a, b| a < b), "records are repeated or out of order");
    }
    let epochs = world.logs.iter().flat_map(|log| log.producers.values()).map(|it| it.0 as usize);
    let mut tally = [0, 0, 0, epochs.max().unwrap_or(0)];
    for (sent, number) in world.sent.iter_mut().zip(0..) {
        let values = &world.logs[sent.partition].values;
        match sent.delivery.peek().expect("every send resolves") {
            Ok(written) => {
                assert_eq!(values[written.offset.unwrap() as usize], number);
                tally[0] += 1;
            }
            Err(error) if sent.is_faultless => panic!("a send failed after healing: {error}"),
            Err(SendError::Expired { .. }) => tally[1] += 1,
            Err(error) => {
                assert!(
                    values.binary_search(&number).is_err(),
                    "a refused record was written: {error}"
                );
                tally[2] += 1;
            }
        }
    }
    tally
}

#[test]
fn records_are_written_once_in_order_and_where_their_sender_is_told() {
    let seeds = std::env::var("MILLRACE_SEEDS").map_or(150, |text| text.parse().unwrap());
    let mut total = [0; 4];
    for seed in 0..seeds {
        let tally =
            std::panic::catch_unwind(|| run(seed)).unwrap_or_else(|_| panic!("seed {seed} fails"));
        total.iter_mut().zip(tally).for_each(|(total, count)| *total += count);
    }
    assert!(
        total.iter().all(|&count| count as u64 > seeds),
        "the faults no longer reach every case: {total:?}"
    );
}
