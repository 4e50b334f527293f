//! Writes a sink's bad records, as they were read, to its dead-letter topic.

use millrace_client::admin::NewTopic;
use millrace_client::{Header, Producer, consumer, producer};

use super::{End, Job};
use crate::spec::Fault;
use crate::store::ensure;

const MESSAGE_BYTES_MAX: usize = 4 << 10;

pub(super) struct DeadLetters<'a> {
    job: &'a Job,
    topic: &'a str,
    producer: Producer,
}

impl<'a> DeadLetters<'a> {
    /// `None` if the sink has no such topic.
    pub(super) async fn open(job: &'a Job) -> Result<Option<Self>, End> {
        let (values, clients) = (&job.spec.values, &job.spec.clients);
        let topic = values.text("errors.deadletterqueue.topic.name");
        if topic.is_empty() {
            return Ok(None);
        }
        let servers = clients.writes_to(&job.worker.config);
        let replication_factor =
            values.text("errors.deadletterqueue.topic.replication.factor").parse().ok();
        let wanted = NewTopic {
            name: topic.into(),
            partitions: Some(1),
            replication_factor,
            ..NewTopic::default()
        };
        ensure(&clients.admin_of_producer(&job.worker.config), &wanted).await?;
        Ok(Some(Self { job, topic, producer: Producer::new(servers, clients.producer.clone())? }))
    }

    pub(super) async fn send(&self, read: &consumer::Record, fault: &Fault) -> Result<(), End> {
        let Job { id, spec, .. } = self.job;
        let mut message = spec.context.hide(&fault.message);
        message.truncate(message.floor_char_boundary(MESSAGE_BYTES_MAX));
        let context = [
            ("__connect.errors.topic", read.topic.to_string()),
            ("__connect.errors.partition", read.partition.to_string()),
            ("__connect.errors.offset", read.offset.to_string()),
            ("__connect.errors.connector.name", id.connector.clone()),
            ("__connect.errors.task.id", id.task.to_string()),
            ("__connect.errors.stage", fault.stage.into()),
            ("__connect.errors.class.name", fault.class.clone()),
            (
                "__connect.errors.exception.class.name",
                "org.apache.kafka.connect.errors.DataException".into(),
            ),
            ("__connect.errors.exception.message", message.clone()),
            ("__connect.errors.exception.stacktrace", message),
        ];
        let has_context = spec.values.flag("errors.deadletterqueue.context.headers.enable");
        let context = context.iter().filter(|_| has_context);
        let own = read.headers.iter().map(|(key, value)| Header { key, value: value.as_deref() });
        let added = context
            .map(|(key, value)| Header { key: key.as_bytes(), value: Some(value.as_bytes()) });
        let headers: Vec<_> = own.chain(added).collect();
        let mut record = producer::Record::to(self.topic).headers(&headers);
        (record.key, record.value) = (read.key.as_deref(), read.value.as_deref());
        record.timestamp = Some(read.timestamp).filter(|&time| time >= 0);
        self.producer.send(record).await.map(drop).map_err(|error| self.blame(error.into()))
    }

    /// No offset may be committed unless this succeeds, or a record would be lost.
    pub(super) async fn flush(&self) -> Result<(), End> {
        self.producer.flush().await.map_err(|error| self.blame(error.into()))
    }

    fn blame(&self, mut end: End) -> End {
        let (End::Failed(cause) | End::Interrupted(cause)) = &mut end;
        *cause = format!("cannot write to the dead-letter topic {}: {cause}", self.topic);
        end
    }
}
