//! FileStreamSource: each line of a file, or of the standard input, as a record.

mod follower;
mod lines;
mod place;
mod resume;
mod stdin;

use async_trait::async_trait;
use millrace_connect::connector::{
    Connector, Context, Description, Direction, Failure, SourceOffset, Task, check_target,
};
use millrace_data::config::{Key, Kind, Parsed, Problems, Settings};

use self::follower::Follower;
use self::lines::Batching;
use self::place::{FILENAME, Place};
use crate::file_key::{self, FILE};

const TOPIC: &str = "topic";
const BATCH_SIZE: &str = "batch.size";

pub(crate) struct FileSource(Description);

impl FileSource {
    pub(crate) fn new() -> Self {
        Self(Description {
            class: "org.apache.kafka.connect.file.FileStreamSourceConnector".into(),
            version: crate::VERSION.into(),
            direction: Direction::Source,
            keys: vec![
                Key::new(
                    FILE,
                    Kind::String,
                    "The file to follow. Without one, the standard input.",
                ),
                Key::new(TOPIC, Kind::String, "The topic to write to.").required(),
                Key::new(BATCH_SIZE, Kind::Int, "The most lines to take at a time.")
                    .at_least(1)
                    .default(2000),
            ],
        })
    }
}

#[async_trait]
impl Connector for FileSource {
    fn description(&self) -> &Description {
        &self.0
    }

    async fn validate(&self, context: &Context, settings: &Settings) -> Result<(), Problems> {
        let mut problems = Problems::default();
        problems.absorb("", file_key::check(context, settings, FILE));
        problems.absorb("", check_target(settings, TOPIC));
        problems.or(())
    }

    fn is_exactly_once(&self, settings: &Settings) -> bool {
        file_key::path(settings, FILE).is_some()
    }

    async fn divide(&self, _: &Context, _: &Settings, _: usize) -> Result<Vec<Settings>, Failure> {
        Ok(vec![Settings::new()])
    }

    async fn check_offsets(
        &self,
        _: &Context,
        settings: &Settings,
        offsets: &[SourceOffset],
    ) -> Result<(), Failure> {
        if file_key::path(settings, FILE).is_none() {
            return Err(Failure::fatal("the standard input has no offsets, and 'file' is not set"));
        }
        // Whatever is stored may be forgotten, so that it can be cleared away.
        for SourceOffset { partition, offset } in offsets {
            let Some(offset) = offset else { continue };
            Place::parse(offset)?;
            if !partition.contains_key(FILENAME) {
                return Err(Failure::fatal(format!("a partition needs the key '{FILENAME}'")));
            }
        }
        Ok(())
    }

    async fn start(
        &self,
        context: &Context,
        settings: &Settings,
        _: usize,
        offsets: Vec<SourceOffset>,
    ) -> Result<Task, Failure> {
        let parsed = Parsed::new(&self.0.keys, settings).map_err(Failure::fatal)?;
        let batching = Batching {
            topic: parsed.text(TOPIC).into(),
            lines_max: parsed.number(BATCH_SIZE) as usize,
        };
        Ok(Task::Source(match file_key::path(settings, FILE) {
            Some(path) => Box::new(Follower::new(context, path, batching, &offsets)?),
            None => Box::new(stdin::Reader(batching)),
        }))
    }
}
