//! A sink's task in a plugin.

use async_trait::async_trait;
use millrace_connect::connector::{
    Failure, Positions, Rejection, SinkRecord, SinkTask, TopicPartition,
};
use millrace_data::converter::JsonConverter;
use millrace_data::{Data, DataError};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;

use super::channel::Channel;
use super::manifest::Call;

#[derive(Serialize)]
struct Put<'a> {
    records: &'a [Given<'a>],
}

#[derive(Serialize)]
struct Given<'a> {
    topic: &'a str,
    partition: Option<i32>,
    timestamp: Option<i64>,
    key: Box<RawValue>,
    value: Box<RawValue>,
    headers: Vec<(&'a str, Box<RawValue>)>,
    origin: Position,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Position {
    topic: String,
    partition: i32,
    offset: i64,
}

impl Position {
    fn new(of: &TopicPartition, offset: i64) -> Self {
        Self { topic: of.topic.to_string(), partition: of.partition, offset }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rejected {
    index: usize,
    error: String,
}

pub(super) struct Sink {
    pub(super) channel: Channel,
    pub(super) converter: JsonConverter,
    pub(super) calls: Vec<Call>,
}

impl Sink {
    fn json(&mut self, data: &Data) -> Result<Box<RawValue>, DataError> {
        let mut json = Vec::new();
        self.converter.append(data, &mut json)?;
        serde_json::from_slice(&json).map_err(|it| DataError(it.to_string()))
    }

    fn given<'a>(&mut self, taken: &'a SinkRecord) -> Result<Given<'a>, DataError> {
        let record = &taken.record;
        let headers = record.headers.iter().map(|it| Ok((it.key.as_str(), self.json(&it.data)?)));
        Ok(Given {
            headers: headers.collect::<Result<_, DataError>>()?,
            topic: &record.topic,
            partition: record.partition,
            timestamp: record.timestamp,
            key: self.json(&record.key)?,
            value: self.json(&record.value)?,
            origin: Position::new(&taken.origin, taken.offset),
        })
    }
}

#[async_trait]
impl SinkTask for Sink {
    async fn put(&mut self, records: &[SinkRecord]) -> Result<Vec<Rejection>, Failure> {
        let (mut given, mut places, mut rejections) = (Vec::new(), Vec::new(), Vec::new());
        for (index, record) in records.iter().enumerate() {
            match self.given(record) {
                Ok(record) => {
                    given.push(record);
                    places.push(index);
                }
                Err(error) => rejections.push(Rejection { index, message: error.to_string() }),
            }
        }
        let rejected: Option<Vec<Rejected>> =
            self.channel.call("put", Put { records: &given }).await?;
        for Rejected { index, error } in rejected.unwrap_or_default() {
            let &index = places.get(index).ok_or_else(|| {
                self.channel
                    .blame(format!("rejected the index {index} among {} records", given.len()))
            })?;
            rejections.push(Rejection { index, message: error });
        }
        rejections.sort_by_key(|it| it.index);
        rejections.dedup_by_key(|it| it.index);
        Ok(rejections)
    }

    async fn flush(&mut self, given: &Positions) -> Result<Positions, Failure> {
        let positions: Vec<_> = given.iter().map(|(of, &at)| Position::new(of, at)).collect();
        let lower: Option<Vec<Position>> =
            self.channel.call("flush", json!({"positions": positions})).await?;
        let Some(lower) = lower else { return Ok(given.clone()) };
        let checked = |Position { topic, partition, offset }| {
            let of = TopicPartition::new(topic, partition);
            match given.get(&of).is_some_and(|&most| (0..=most).contains(&offset)) {
                true => Ok((of, offset)),
                false => Err(self.channel.blame(format!(
                    "flushed {:.300} up to {offset}, which it was not given",
                    of.to_string()
                ))),
            }
        };
        lower.into_iter().map(checked).collect()
    }

    async fn release(&mut self, partitions: &[TopicPartition]) -> Result<(), Failure> {
        if self.calls.contains(&Call::Release) {
            let named =
                |it: &TopicPartition| json!({"topic": &*it.topic, "partition": it.partition});
            let partitions: Vec<_> = partitions.iter().map(named).collect();
            self.channel.call::<IgnoredAny>("release", json!({"partitions": partitions})).await?;
        }
        Ok(())
    }

    async fn broken(&mut self) -> Failure {
        self.channel.ended().await
    }

    async fn stop(&mut self) {
        if self.calls.contains(&Call::Stop) {
            self.channel.stop().await;
        }
    }
}
