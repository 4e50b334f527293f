//! Clients that use the topic `orders` throughout a test, and the checks of what they saw.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use millrace_e2e::wait;

use super::sandbox::Sandbox;

pub(super) const PARTITIONS: usize = 6;
const MEMBERS: usize = 2;
const BURST_RECORDS: usize = 50;
const FEEDING_MAX: Duration = Duration::from_secs(30 * 60);
const FORMAT: &str = r"%p,%s\n";

/// Waits until every partition has taken more records.
pub(super) fn await_writes(sandbox: &Sandbox) -> Result<()> {
    let query: String =
        (0..PARTITIONS).map(|partition| format!(" -t orders:{partition}:-1")).collect();
    let ends = || -> Result<Vec<String>> {
        let lines = String::from_utf8(sandbox.kcat(&format!("-Q{query}"), &[])?)?;
        ensure!(lines.lines().count() == PARTITIONS, "{lines}");
        Ok(lines.lines().map(Into::into).collect())
    };
    let before = wait::until("the end offsets", ends)?;
    wait::until("more writes", || {
        ensure!(ends()?.iter().all(|end| !before.contains(end)), "some are still {before:?}");
        Ok(())
    })
}

pub(super) fn check_stored(sandbox: &Sandbox, sent: usize) -> Result<()> {
    let read = sandbox.kcat(&format!("-C -e -t orders -f {FORMAT}"), &[])?;
    check_once_and_in_order(&String::from_utf8(read)?, sent)
}

fn check_once_and_in_order(read: &str, sent: usize) -> Result<()> {
    let mut partitions = vec![Vec::new(); PARTITIONS];
    for line in read.lines() {
        let (partition, number) = line.split_once(',').context("a record is garbled")?;
        partitions[partition.parse::<usize>()?].push(number.parse::<usize>()?);
    }
    ensure!(partitions.iter().all(|numbers| numbers.is_sorted()), "records are out of order");
    let mut numbers = partitions.concat();
    numbers.sort_unstable();
    ensure!(
        numbers.iter().copied().eq(0..sent),
        "sent {sent} records, and read {} that differ",
        numbers.len()
    );
    Ok(())
}

/// An idempotent `acks=all` kcat, which is fed numbered records.
pub(super) struct Producer {
    kcat: Child,
    remarks: Receiver<String>,
    feeding: Option<(mpsc::Sender<()>, JoinHandle<std::io::Result<usize>>)>,
}

impl Producer {
    pub(super) fn start(sandbox: &Sandbox, interval: Duration) -> Result<Self> {
        Self::start_with(sandbox, interval, "")
    }

    pub(super) fn start_with(sandbox: &Sandbox, interval: Duration, options: &str) -> Result<Self> {
        let mut command = sandbox.lasting_kcat(&format!(
            "-P -t orders -K : -X enable.idempotence=true -X acks=all -E {options}"
        ));
        let mut kcat = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let remarks = lines(kcat.stderr.take())?;
        let mut input = kcat.stdin.take().context("no input")?;
        let (stop, stopped) = mpsc::channel();
        let feed = move || {
            let (start, mut sent) = (Instant::now(), 0);
            while start.elapsed() < FEEDING_MAX
                && stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout)
            {
                let burst: String =
                    (sent..sent + BURST_RECORDS).map(|nth| format!("{nth}:{nth}\n")).collect();
                input.write_all(burst.as_bytes())?;
                sent += BURST_RECORDS;
            }
            Ok(sent)
        };
        Ok(Self { kcat, remarks, feeding: Some((stop, std::thread::spawn(feed))) })
    }

    /// Returns how many records were sent. kcat fails if any was not acknowledged.
    pub(super) fn finish(mut self) -> Result<usize> {
        let (stop, feeding) = self.feeding.take().context("it has finished")?;
        drop(stop);
        let sent = feeding.join().ok().context("feeding kcat panicked")??;
        let status = wait::until("kcat to end", || self.kcat.try_wait()?.context("it still runs"))?;
        let said = Vec::from_iter(&self.remarks).join("\n");
        ensure!(
            status.success() && !said.contains("Delivery failed"),
            "a send failed: kcat ended with {status}, and said:\n{said}"
        );
        Ok(sent)
    }
}

impl Drop for Producer {
    fn drop(&mut self) {
        _ = self.kcat.kill();
        _ = self.kcat.wait();
    }
}

/// A consumer group of kcats.
pub(super) struct Group(Vec<Member>);

struct Member {
    kcat: Child,
    records: Receiver<String>,
    remarks: Receiver<String>,
}

fn lines(stream: Option<impl Read + Send + 'static>) -> Result<Receiver<String>> {
    let (stream, (sender, lines)) = (stream.context("no output")?, mpsc::channel());
    let lines_read = BufReader::new(stream).lines().map_while(Result::ok);
    std::thread::spawn(move || lines_read.into_iter().try_for_each(|it| sender.send(it)));
    Ok(lines)
}

impl Group {
    /// Returns once each member has its share of the partitions.
    pub(super) fn start(sandbox: &Sandbox) -> Result<Self> {
        let join = |_| {
            let mut command = sandbox.lasting_kcat(&format!(
                "-G readers -u -E -X auto.offset.reset=earliest -X heartbeat.interval.ms=500 -f {FORMAT} orders"
            ));
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
            let mut kcat = command.spawn()?;
            Ok(Member {
                records: lines(kcat.stdout.take())?,
                remarks: lines(kcat.stderr.take())?,
                kcat,
            })
        };
        let members = (0..MEMBERS).map(join).collect::<Result<Vec<_>>>()?;
        for member in &members {
            let is_share = |it: String| {
                it.contains("assigned:") && it.matches("orders [").count() == PARTITIONS / MEMBERS
            };
            wait::until("a member to get its share", || {
                ensure!(member.remarks.try_iter().any(is_share));
                Ok(())
            })?;
        }
        Ok(Self(members))
    }

    /// Checks that the members have between them read each record once.
    pub(super) fn finish(self, sent: usize) -> Result<()> {
        let mut read = vec![Vec::new(); MEMBERS];
        let mut unseen = BTreeSet::from_iter((0..sent).map(|it| it.to_string()));
        let outcome = wait::until("the group to read everything", || {
            for (member, read) in self.0.iter().zip(&mut read) {
                for line in member.records.try_iter() {
                    unseen.remove(line.split_once(',').unwrap_or_default().1);
                    read.push(line);
                }
            }
            ensure!(unseen.is_empty(), "{} records are unread", unseen.len());
            Ok(())
        });
        outcome
            .and_then(|()| check_once_and_in_order(&read.concat().join("\n"), sent))
            .with_context(|| {
                let remarks = self.0.iter().flat_map(|it| it.remarks.try_iter());
                let remarks = remarks.filter(|it| !it.contains("Reached end"));
                format!("the group said:\n{}", Vec::from_iter(remarks).join("\n"))
            })
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        _ = self.kcat.kill();
        _ = self.kcat.wait();
    }
}
