//! The `lag` assignor against consumers of known speeds.

use std::collections::BTreeMap;
use std::time::Duration;

use millrace_coordinator::groups::Commit;
use millrace_metadata::PartitionId;
use millrace_wire::Offset;

use crate::stage::{Consumer, Stage};

const PARTITIONS: i32 = 12;
/// Records a second on each partition.
const INFLOW: i64 = 100;

struct Run {
    stage: Stage,
    consumers: Vec<Consumer>,
    /// Records a second of each consumer.
    speeds: Vec<i64>,
    commit_seconds: u64,
    /// A consumer that makes no commits.
    mute: Option<usize>,
    second: u64,
    ends: BTreeMap<PartitionId, Offset>,
    positions: BTreeMap<PartitionId, i64>,
}

impl Run {
    fn new(assignor: &str, speeds: &[i64], commit_seconds: u64) -> Self {
        let mut stage = Stage::new();
        stage.topic("t", PARTITIONS);
        let mut consumers: Vec<_> = (0..speeds.len())
            .map(|nth| Consumer::new(&format!("m{nth}"), &["t"], Some(assignor)))
            .collect();
        stage.settle(&mut consumers);
        let ends = stage.image.partitions().map(|(id, _)| (id, Offset(0))).collect();
        Self {
            stage,
            consumers,
            speeds: speeds.into(),
            commit_seconds,
            mute: None,
            second: 0,
            ends,
            positions: BTreeMap::new(),
        }
    }

    /// Returns the lag at its end.
    fn run(&mut self, seconds: u64) -> i64 {
        for _ in 0..seconds {
            self.second += 1;
            self.ends.values_mut().for_each(|end| end.0 += INFLOW);
            for (nth, (consumer, &speed)) in self.consumers.iter_mut().zip(&self.speeds).enumerate()
            {
                // As real ones do, it drains one partition before it turns to the next.
                let (mut left, mut owned) = (speed, consumer.owned.clone());
                owned.rotate_left(self.second as usize % consumer.owned.len().max(1));
                for id in owned {
                    let position = self.positions.entry(id).or_default();
                    let read = left.min(self.ends[&id].0 - *position);
                    (*position, left) = (*position + read, left - read);
                    if self.second.is_multiple_of(self.commit_seconds) && self.mute != Some(nth) {
                        let commit = Commit {
                            member: consumer.request.member_id.clone(),
                            epoch: consumer.request.member_epoch,
                            ..Commit::default()
                        };
                        self.stage.commit(commit, "t", id.index, *position);
                    }
                }
                self.stage.heartbeat(consumer);
            }
            self.stage.wait(Duration::from_secs(1));
            self.stage.turn(None, |groups, turn| groups.pace(turn, &self.ends));
        }
        self.ends.iter().map(|(id, end)| end.0 - self.positions[id]).sum()
    }

    fn shares(&self) -> Vec<usize> {
        self.consumers.iter().map(|consumer| consumer.owned.len()).collect()
    }
}

#[test]
fn lag_stays_bounded_with_a_slow_member_where_uniform_lets_it_grow() {
    let speeds = [1000, 1000, 200];
    assert_eq!(Run::new("uniform", &speeds, 5).run(600), 600 * 200);
    for commit_seconds in [1, 5, 30] {
        let mut run = Run::new("lag", &speeds, commit_seconds);
        assert_eq!(run.run(600), 0, "with a commit every {commit_seconds} s");
        assert_eq!(run.stage.notices.len(), 1, "{:?}", run.stage.notices);
        assert!(run.shares()[2] <= 1);
    }
}

#[test]
fn a_group_that_keeps_up_is_never_disturbed_however_seldom_it_commits() {
    for commit_seconds in [1, 5, 30, 60] {
        let mut run = Run::new("lag", &[2000, 2000, 400], commit_seconds);
        run.run(900);
        assert_eq!((run.shares(), run.stage.notices.len()), (vec![4, 4, 4], 0));
    }
}

#[test]
fn one_pause_moves_nothing() {
    let mut run = Run::new("lag", &[1000, 1000, 1000], 1);
    run.run(60);
    run.speeds[0] = 0;
    run.run(9);
    run.speeds[0] = 1000;
    assert_eq!((run.run(120), run.stage.notices.len()), (0, 0));
}

#[test]
fn nothing_moves_while_everyone_is_behind() {
    let mut run = Run::new("lag", &[300, 200, 100], 5);
    run.run(300);
    assert_eq!(run.shares(), [4, 4, 4]);
}

#[test]
fn partitions_do_not_go_round_when_the_group_as_a_whole_is_too_slow() {
    let mut run = Run::new("lag", &[450, 450, 100], 5);
    run.run(300);
    let moves = run.stage.notices.len();
    run.run(1200);
    assert!(moves > 0 && run.stage.notices.len() <= moves + 2, "{:?}", run.stage.notices);
}

#[test]
fn a_newcomer_is_served_by_the_fast_and_the_slow_member_stays_relieved() {
    let mut run = Run::new("lag", &[1000, 1000, 200], 5);
    run.run(200);
    let relieved = run.shares()[2];
    run.consumers.push(Consumer::new("m3", &["t"], Some("lag")));
    run.speeds.push(1000);
    assert_eq!(run.run(100), 0);
    assert!(run.shares()[2] == relieved && run.shares()[3] >= 3, "{:?}", run.shares());
}

#[test]
fn a_member_that_does_not_commit_is_given_nothing_more() {
    for good_seconds in [0, 60] {
        let mut run = Run::new("lag", &[1000, 1000, 1000], 5);
        (0..good_seconds).for_each(|_| _ = run.run(1));
        (run.mute, run.speeds) = (Some(0), vec![1, 1000, 200]);
        run.run(200);
        assert!(run.shares()[0] == 4 && run.shares()[2] <= 1, "{:?}", run.shares());
    }
}
