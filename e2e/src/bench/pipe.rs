//! Numbered lines that go from a file through a topic to a file, and the check of what arrives.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::json;

use super::worker::Worker;

/// With the number before it and the line's end, it makes 100 B.
const TEXT: &str =
    " the quick brown fox jumps over the lazy dog, and then it runs \"home\" as fast as it can..";
const DIGITS: usize = 10;
/// What the sink writes around a line that the transform has wrapped.
const AROUND: (&str, &str) = ("Struct{line=", "}\n");

pub(super) struct Pipe {
    topic: String,
    paths: [PathBuf; 2],
    input: File,
    output: BufReader<File>,
    unfinished: String,
    pub(super) written: u64,
    /// One more than the highest number that has arrived.
    pub(super) arrived: u64,
    pub(super) lost: u64,
    pub(super) repeated: u64,
}

impl Pipe {
    pub(super) fn new(folder: &Path, topic: String) -> Result<Self> {
        let paths = ["in", "out"].map(|end| folder.join(format!("{topic}.{end}")));
        Ok(Self {
            input: File::create_new(&paths[0])?,
            output: BufReader::new(File::create_new(&paths[1])?),
            topic,
            paths,
            unfinished: String::new(),
            written: 0,
            arrived: 0,
            lost: 0,
            repeated: 0,
        })
    }

    /// The source's and the sink's.
    pub(super) fn connectors(&self) -> [String; 2] {
        ["source", "sink"].map(|end| format!("{end}-{}", self.topic))
    }

    pub(super) fn add_source(&self, worker: &Worker) -> Result<()> {
        let config = json!({
            "connector.class": "org.apache.kafka.connect.file.FileStreamSourceConnector",
            "file": self.paths[0],
            "topic": self.topic,
            "transforms": "wrap",
            "transforms.wrap.type": "org.apache.kafka.connect.transforms.HoistField$Value",
            "transforms.wrap.field": "line",
        });
        worker.add_connector(&self.connectors()[0], &config)
    }

    pub(super) fn add_sink(&self, worker: &Worker) -> Result<()> {
        let config = json!({
            "connector.class": "org.apache.kafka.connect.file.FileStreamSinkConnector",
            "file": self.paths[1],
            "topics": self.topic,
        });
        worker.add_connector(&self.connectors()[1], &config)
    }

    pub(super) fn write(&mut self, lines: u64) -> Result<()> {
        let mut text = Vec::new();
        for number in self.written..self.written + lines {
            writeln!(text, "{number:0DIGITS$}{TEXT}")?;
        }
        self.written += lines;
        Ok(self.input.write_all(&text)?)
    }

    /// By the size of the output, which takes no time from the worker.
    pub(super) fn lines_out(&self) -> Result<u64> {
        let line = AROUND.0.len() + DIGITS + TEXT.len() + AROUND.1.len();
        Ok(self.output.get_ref().metadata()?.len() / line as u64)
    }

    /// Checks the lines that have come since the last time, and says whether one was new.
    pub(super) fn read(&mut self) -> Result<bool> {
        let before = self.arrived;
        while self.output.read_line(&mut self.unfinished)? > 0 && self.unfinished.ends_with('\n') {
            let number = number_in(&self.unfinished).filter(|&it| it < self.written);
            let number = number.with_context(|| format!("the sink wrote {:?}", self.unfinished))?;
            self.lost += number.saturating_sub(self.arrived);
            self.repeated += u64::from(number < self.arrived);
            self.arrived = self.arrived.max(number + 1);
            self.unfinished.clear();
        }
        Ok(self.arrived > before)
    }
}

fn number_in(line: &str) -> Option<u64> {
    line.strip_prefix(AROUND.0)?.strip_suffix(AROUND.1)?.strip_suffix(TEXT)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lost_repeated_and_changed_lines_are_noticed() {
        assert_eq!(DIGITS + TEXT.len() + 1, 100);
        let folder = tempfile::tempdir().unwrap();
        let mut pipe = Pipe::new(folder.path(), "t".into()).unwrap();
        let mut sink = File::options().append(true).open(&pipe.paths[1]).unwrap();
        pipe.write(9).unwrap();
        for number in [0, 1, 1, 4] {
            writeln!(sink, "Struct{{line={number:010}{TEXT}}}").unwrap();
        }
        write!(sink, "Struct{{line=0000000005").unwrap();
        assert!(pipe.read().unwrap());
        assert_eq!(
            (pipe.lines_out().unwrap(), pipe.arrived, pipe.lost, pipe.repeated),
            (4, 5, 2, 1)
        );
        assert!(!pipe.read().unwrap());
        writeln!(sink, " other text}}").unwrap();
        pipe.read().unwrap_err();
    }
}
