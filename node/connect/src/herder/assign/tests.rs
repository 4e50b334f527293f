use expect_test::{Expect, expect};

use super::*;

struct Group {
    assignor: Assignor,
    now: Instant,
    claims: Vec<Claim>,
    wanted: BTreeSet<TaskId>,
    last: BTreeMap<TaskId, Status>,
    stopped: Vec<TaskId>,
}

impl Group {
    fn new() -> Self {
        let assignor = Assignor::new(Duration::from_secs(10));
        let (claims, wanted, last, stopped) = Default::default();
        Self { assignor, now: Instant::now(), claims, wanted, last, stopped }
    }

    /// Does one step of a script, and rebalances until no worker has anything to release.
    fn step(&mut self, words: &str) {
        self.stopped.clear();
        match words.split_whitespace().collect::<Vec<_>>()[..] {
            ["tasks", name, count] => {
                self.wanted.retain(|id| id.connector != name);
                self.wanted.extend((0..count.parse().unwrap()).map(|nth| TaskId::new(name, nth)));
            }
            ["join", name] => {
                self.claims.retain(|it| it.worker != name);
                self.claims.push(Claim { worker: name.into(), ..Claim::default() });
            }
            ["crash", name] => self.claims.retain(|it| it.worker != name),
            ["drain", name] => self
                .claims
                .iter_mut()
                .filter(|it| it.worker == name)
                .for_each(|it| it.is_leaving = true),
            ["wait", seconds] => self.now += Duration::from_secs(seconds.parse().unwrap()),
            _ => panic!("no such step: {words}"),
        }
        for round in 0.. {
            assert!(round < 2, "a third round");
            let plan = self.assignor.plan(self.now, &self.claims, &self.wanted, &self.last);
            let busy: BTreeSet<_> = self.claims.iter().flat_map(|it| it.holding.clone()).collect();
            let before = self.stopped.len();
            for (claim, share) in self.claims.iter_mut().zip(plan.shares) {
                assert!(
                    share.difference(&claim.holding).all(|id| !busy.contains(id)),
                    "it runs twice"
                );
                self.stopped.extend(claim.holding.difference(&share).cloned());
                for id in claim.holding.union(&share) {
                    let state = if share.contains(id) { State::Running } else { State::Unassigned };
                    let status =
                        Status { state, worker_id: claim.worker.clone(), ..Status::default() };
                    self.last.insert(id.clone(), status);
                }
                claim.holding = share;
            }
            if self.stopped.len() == before {
                return;
            }
        }
    }
}

fn check(script: &str, expected: Expect) {
    let mut group = Group::new();
    script.split(';').for_each(|step| group.step(step));
    let list = |ids: Vec<&TaskId>| ids.iter().map(|id| format!(" {id}")).collect::<String>();
    let shares = group
        .claims
        .iter()
        .map(|it| format!("{}:{}; ", it.worker, list(it.holding.iter().collect())));
    expected.assert_eq(&format!(
        "{}stopped:{}",
        shares.collect::<String>(),
        list(group.stopped.iter().collect())
    ));
}

#[test]
fn a_new_worker_takes_some_of_each_connector_and_nothing_else_stops() {
    check(
        "join a; tasks x 2; tasks y 4; join b",
        expect!["a: x-0 y-0 y-1; b: x-1 y-2 y-3; stopped: x-1 y-2 y-3"],
    );
}

#[test]
fn a_drained_worker_hands_over_at_once() {
    check(
        "join a; join b; join c; tasks x 6; drain b",
        expect!["a: x-0 x-1 x-3; b:; c: x-2 x-4 x-5; stopped: x-1 x-4"],
    );
}

#[test]
fn the_tasks_of_a_crashed_worker_wait_for_it_and_new_ones_do_not() {
    check(
        "join a; join b; tasks x 4; crash b; wait 9; tasks y 1",
        expect!["a: x-0 x-2 y-0; stopped:"],
    );
    check(
        "join a; join b; tasks x 4; crash b; wait 9; wait 1",
        expect!["a: x-0 x-1 x-2 x-3; stopped:"],
    );
}

#[test]
fn a_worker_that_returns_gets_its_own_tasks_back_at_once() {
    check(
        "join a; join b; join c; tasks x 5; crash b; crash c; join c; join b",
        expect!["a: x-0 x-3; c: x-2 x-4; b: x-1; stopped:"],
    );
}

#[test]
fn a_task_that_two_workers_claim_stays_with_one() {
    let id = TaskId::new("x", 0);
    let claim = |name: &str| Claim {
        worker: name.into(),
        holding: [id.clone()].into(),
        ..Claim::default()
    };
    let claims = [claim("a"), claim("b")];
    let plan =
        Group::new().assignor.plan(Instant::now(), &claims, &[id.clone()].into(), &[].into());
    assert_eq!(plan.shares, [[id].into(), [].into()]);
}

#[test]
fn whatever_happens_loads_end_even_and_scaling_stops_only_what_must_move() {
    for seed in 0..200 {
        let (mut random, mut group) = (fastrand::Rng::with_seed(seed), Group::new());
        for _ in 0..30 {
            let worker = random.choice(["a", "b", "c", "d", "e"]).unwrap();
            let step = match random.u8(..5) {
                0 | 1 => format!("join {worker}"),
                2 => format!("drain {worker}"),
                3 => format!("crash {worker}"),
                _ => {
                    format!("tasks {} {}", random.choice(["x", "y", "z"]).unwrap(), random.u8(..9))
                }
            };
            let before = group.claims.clone();
            group.step(&step);
            let stopped = group.stopped.clone();
            group.step("wait 10");
            let staying = group.claims.iter().filter(|it| !it.is_leaving);
            let loads: Vec<_> = staying.map(|it| it.holding.len()).collect();
            let (Some(least), Some(most)) = (loads.iter().min(), loads.iter().max()) else {
                continue;
            };
            assert!(most - least <= 1, "seed {seed}: {loads:?}");
            assert_eq!(loads.iter().sum::<usize>(), group.wanted.len(), "seed {seed}");
            let old = before.iter().find(|it| it.worker == worker);
            if step.starts_with("drain") {
                assert_eq!(stopped.len(), old.map_or(0, |it| it.holding.len()), "seed {seed}");
            } else if step.starts_with("join") {
                assert!(stopped.len() <= *least, "seed {seed}: {stopped:?}");
            }
        }
    }
}
