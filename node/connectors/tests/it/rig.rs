//! A connector with its settings and a folder of its own, which is the only one in `file.roots`.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use millrace_connect::Roots;
use millrace_connect::connector::{
    Batch, Connector, Context, Failure, SinkRecord, SinkTask, SourceOffset, SourceTask, Task,
    TopicPartition,
};
use millrace_data::config::{Settings, names};
use millrace_data::{Data, Record};
use serde_json::Value as Json;
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Rig {
    pub(crate) connector: Arc<dyn Connector>,
    pub(crate) context: Context,
    pub(crate) settings: Settings,
    folder: TempDir,
}

impl Rig {
    /// In a value, `@` stands for the folder.
    pub(crate) async fn new(class: &str, settings: &[(&str, &str)]) -> Self {
        Self::among(millrace_connectors::all(&[]).await, class, settings)
    }

    pub(crate) fn among(
        all: Vec<Arc<dyn Connector>>,
        class: &str,
        settings: &[(&str, &str)],
    ) -> Self {
        let connector =
            all.into_iter().find(|it| names(&it.description().class, class, "Connector"));
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("root");
        fs::create_dir(&root).unwrap();
        let placed = |value: &str| value.replace('@', root.to_str().unwrap());
        Self {
            connector: connector.unwrap_or_else(|| panic!("there is no {class}")),
            settings: settings.iter().map(|&(key, value)| (key.into(), placed(value))).collect(),
            context: Context::new("tested", Roots::new([root])),
            folder,
        }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("root").join(name)
    }

    pub(crate) fn append(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let file = OpenOptions::new().create(true).append(true).open(self.path(name));
        file.unwrap().write_all(bytes.as_ref()).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) async fn problems(&self) -> String {
        let outcome = self.connector.validate(&self.context, &self.settings).await;
        outcome.err().unwrap_or_default().to_string()
    }

    pub(crate) async fn check(&self, offset: SourceOffset) -> Result<(), String> {
        let checked = self.connector.check_offsets(&self.context, &self.settings, &[offset]).await;
        checked.map_err(|it| it.message)
    }

    pub(crate) async fn start(
        &self,
        task: usize,
        offsets: &[SourceOffset],
    ) -> Result<Task, Failure> {
        self.connector.start(&self.context, &self.settings, task, offsets.to_vec()).await
    }

    pub(crate) async fn source(&self, task: usize, offsets: &[SourceOffset]) -> Source {
        match self.start(task, offsets).await.unwrap() {
            Task::Source(task) => Source { task, offsets: offsets.to_vec() },
            Task::Sink(_) => panic!("it is a sink"),
        }
    }

    pub(crate) async fn sink(&self) -> Box<dyn SinkTask> {
        match self.start(0, &[]).await.unwrap() {
            Task::Sink(task) => task,
            Task::Source(_) => panic!("it is a source"),
        }
    }
}

pub(crate) struct Source {
    pub(crate) task: Box<dyn SourceTask>,
    /// The last that it gave.
    pub(crate) offsets: Vec<SourceOffset>,
}

impl Source {
    pub(crate) async fn poll(&mut self) -> Result<Batch, Failure> {
        let batch =
            tokio::time::timeout(PATIENCE, self.task.poll()).await.expect("nothing came")?;
        if !batch.offsets.is_empty() {
            self.offsets = batch.offsets.clone();
        }
        Ok(batch)
    }

    /// Polls until it has so many records at least.
    pub(crate) async fn records(&mut self, count: usize) -> Vec<Record> {
        let mut records = Vec::new();
        while records.len() < count {
            records.extend(self.poll().await.unwrap().records);
        }
        records
    }

    pub(crate) async fn values(&mut self, count: usize) -> Vec<String> {
        self.records(count).await.iter().map(|it| it.value.value.to_string()).collect()
    }

    pub(crate) fn offset(&self) -> Json {
        self.offsets[0].offset.clone().unwrap().into()
    }
}

pub(crate) fn offset(partition: Json, offset: Json) -> SourceOffset {
    SourceOffset {
        partition: partition.as_object().unwrap().clone(),
        offset: offset.as_object().cloned(),
    }
}

/// From the start of `t-0`.
pub(crate) fn delivered(values: impl IntoIterator<Item = Data>) -> Vec<SinkRecord> {
    let record = |(value, offset)| SinkRecord {
        record: Record { topic: "t".into(), partition: Some(0), value, ..Record::default() },
        origin: TopicPartition::new("t", 0),
        offset,
    };
    values.into_iter().zip(0..).map(record).collect()
}
