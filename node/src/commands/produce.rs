//! `millrace produce`.

use std::fs::File;
use std::io::{BufRead, BufReader, IsTerminal, Read, stderr, stdin};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use indicatif::ProgressBar;
use millrace_client::producer::{Config, Delivery, Record};
use millrace_client::{Compression, Header, Producer};
use parking_lot::Mutex;
use serde_json::json;

use super::json_line;
use super::ledger::Ledger;
use super::output::{Format, progress};
use super::target::{Target, pair};

const BOM: &[u8] = "\u{feff}".as_bytes();
/// JSON may spell one byte with this many.
const JSON_EXPANSION_MAX: usize = 6;
const EXAMPLES: &str = r#"Examples:
  echo hello | millrace produce greetings
  millrace produce users --file users.tsv --key-separator '\t' --compression zstd
  echo '{"key": "42", "value": null}' | millrace produce users --json
  millrace consume old --until-end -o json | millrace produce new --json"#;

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Command {
    topic: String,
    /// Read this file, not standard input
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// Give every record this key
    #[arg(short, long, group = "keys")]
    key: Option<String>,
    /// Each line is a key, this text, and a value. \t stands for a tab
    #[arg(short = 'K', long, value_name = "TEXT", group = "keys", value_parser = separator)]
    key_separator: Option<String>,
    /// Each line is an object with a value, and perhaps a key, headers and a timestamp
    #[arg(long, group = "keys")]
    json: bool,
    /// Add a header to every record
    #[arg(short = 'H', long = "header", value_name = "KEY=VALUE", value_parser = pair)]
    headers: Vec<(String, String)>,
    /// [default: the key's]
    #[arg(short, long, value_name = "N")]
    partition: Option<i32>,
    /// none, gzip, snappy, lz4 or zstd
    #[arg(short = 'z', long, value_name = "CODEC", default_value = "none")]
    compression: Compression,
    #[command(flatten)]
    target: Target,
}

pub(super) fn separator(text: &str) -> Result<String, &'static str> {
    Some(text.replace("\\t", "\t")).filter(|it| !it.is_empty()).ok_or("it cannot be empty")
}

/// With less patience than the library's defaults.
pub(super) async fn connect(
    target: &Target,
    topic: &str,
    compression: Compression,
) -> Result<(Producer, Config)> {
    let mut config = Config::default();
    (config.options, config.compression, config.delivery_timeout) =
        (Target::options(), compression, Duration::from_secs(30));
    config.block_timeout = config.delivery_timeout + Duration::from_secs(1);
    target.apply(|key, value| config.set(key, value))?;
    ensure!(
        config.transactional_id.is_none(),
        "-X transactional.id: this command makes no transactions"
    );
    let contact = target.contact_with(config.options.clone()).await?.check_advertised().await?;
    let producer = Producer::new(contact.bootstrap, config.clone())?;
    // A topic that is not created by now will not be, and the cluster can say why.
    match tokio::time::timeout(config.options.connect_timeout, producer.partitions(topic)).await {
        Ok(found) => _ = found?,
        Err(_) => _ = contact.admin.describe_topic(topic).await?,
    }
    Ok((producer, config))
}

impl Command {
    pub(super) async fn run(self) -> Result<()> {
        let (input, bar): (Box<dyn Read>, _) = match &self.file {
            None => (Box::new(stdin()), ProgressBar::hidden()),
            Some(path) => {
                let file =
                    File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
                ensure!(!path.is_dir(), "{} is a folder", path.display());
                let bar = progress(file.metadata()?.len(), "{bytes} of {total_bytes}");
                (Box::new(bar.wrap_read(file)), bar)
            }
        };
        let (producer, config) = connect(&self.target, &self.topic, self.compression).await?;
        let is_typed = self.file.is_none() && stdin().is_terminal();
        if is_typed {
            eprintln!("Type a record on each line, and end with Ctrl-D.");
        }
        let (mut input, ledger) = (BufReader::with_capacity(128 << 10, input), Arc::default());
        let watch = tokio::spawn(Ledger::watch(Arc::clone(&ledger)));
        let limit = config.request_bytes_max * if self.json { JSON_EXPANSION_MAX } else { 1 };
        let read = self.send_all(&mut input, limit, is_typed, &producer, &ledger).await;
        watch.abort();
        // The ledger has each failure, with its line.
        _ = producer.flush().await;
        let mut ledger = ledger.lock();
        ledger.settle();
        bar.finish_and_clear();

        let Ledger { written, failed, .. } = *ledger;
        self.target.output.show(
            &json!({"topic": self.topic, "written": written, "failed": failed}),
            String::new,
        )?;
        if let Some(error) = ledger.failure() {
            return Err(error);
        }
        read.with_context(|| format!("stopped after {written} records"))?;
        if self.target.output == Format::Text && stderr().is_terminal() {
            eprintln!("Wrote {written} records to {}.", self.topic);
        }
        Ok(())
    }

    /// Stops at the first line that is bad, or that is known to have failed.
    async fn send_all(
        &self,
        input: &mut impl BufRead,
        limit: usize,
        is_typed: bool,
        producer: &Producer,
        ledger: &Mutex<Ledger>,
    ) -> Result<()> {
        let headers: Vec<_> = self
            .headers
            .iter()
            .map(|(key, value)| Header { key: key.as_bytes(), value: Some(value.as_bytes()) })
            .collect();
        let common = Record::to(&self.topic).headers(&headers);
        let common = self.partition.map_or(common, |partition| common.partition(partition));
        let mut buffer = Vec::new();
        for number in 1.. {
            buffer.clear();
            let has_failed = || ledger.lock().failed > 0;
            if has_failed()
                || input.take(limit as u64 + 1).read_until(b'\n', &mut buffer)? == 0
                || has_failed()
            {
                break;
            }
            ensure!(
                buffer.len() <= limit,
                "line {number} has over {limit} bytes; raise -X max.request.size, and the topic's max.message.bytes"
            );
            ensure!(
                number > 1 || !matches!(buffer[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]),
                "the input is UTF-16; save it as UTF-8"
            );
            let line = buffer.strip_prefix(BOM).filter(|_| number == 1).unwrap_or(&buffer);
            let line = line
                .strip_suffix(b"\n")
                .map_or(line, |line| line.strip_suffix(b"\r").unwrap_or(line));
            // A blank line cannot hold a key or an object.
            if line.trim_ascii().is_empty() && (self.json || self.key_separator.is_some()) {
                continue;
            }
            let delivery = self
                .send(producer, common, line)
                .await
                .with_context(|| format!("line {number}"))?;
            ledger.lock().add(number, delivery);
            if is_typed {
                _ = producer.flush().await;
            }
            ledger.lock().settle();
        }
        Ok(())
    }

    async fn send(&self, producer: &Producer, record: Record<'_>, line: &[u8]) -> Result<Delivery> {
        if self.json {
            let given = json_line::parse(line)?;
            let own =
                given.headers.iter().map(|(key, value)| Header { key, value: value.as_deref() });
            let headers: Vec<_> = own.chain(record.headers.iter().copied()).collect();
            let mut record = record.headers(&headers);
            (record.key, record.value, record.timestamp) =
                (given.key.as_deref(), given.value.as_deref(), given.timestamp);
            return Ok(producer.send(record).await?);
        }
        let record = match (&self.key, self.key_separator.as_deref()) {
            (Some(key), _) => record.key(key).value(line),
            (None, None) => record.value(line),
            (None, Some(separator)) => {
                match line.windows(separator.len()).position(|it| it == separator.as_bytes()) {
                    Some(at) => record.key(&line[..at]).value(&line[at + separator.len()..]),
                    None => bail!("it has no {separator:?} after a key"),
                }
            }
        };
        Ok(producer.send(record).await?)
    }
}
