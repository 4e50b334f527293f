//! Runs the simulator. `MILLRACE_SEEDS=N` runs N seeds, and `MILLRACE_SEED=S` replays one with a trace.

use std::panic::catch_unwind;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use millrace_simulator::{Tally, Workload, run};

fn number(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect("a whole number"))
}

/// `reached` picks the counts of the cases that the seeds are there for.
fn simulate(workload: Workload, seeds: u64, reached: impl Fn(Tally) -> Vec<u64>) {
    if let Some(seed) = number("MILLRACE_SEED") {
        return println!("{:?}", run(workload, seed, true));
    }
    let seeds = number("MILLRACE_SEEDS").unwrap_or(seeds).max(seeds);
    let (next, total, failed) =
        (AtomicU64::new(0), Mutex::new(Tally::default()), Mutex::new(Vec::new()));
    let work = || {
        while failed.lock().unwrap().is_empty()
            && let seed = next.fetch_add(1, Ordering::Relaxed)
            && seed < seeds
        {
            match catch_unwind(|| run(workload, seed, false)) {
                Ok(tally) => *total.lock().unwrap() += tally,
                Err(_) => failed.lock().unwrap().push(seed),
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    if let Some(seed) = failed.into_inner().unwrap().into_iter().min() {
        panic!("replay it with MILLRACE_SEED={seed}");
    }

    let total = total.into_inner().unwrap();
    println!("{seeds} seeds: {total:?}");
    for reached in reached(total) {
        assert!(reached >= seeds / 4, "the faults no longer reach every case: {total:?}");
    }
}

#[test]
fn committed_records_survive_faults_and_the_cluster_heals() {
    simulate(Workload::Records, 400, |it| {
        vec![
            it.acknowledged,
            it.duplicates_caught,
            it.eligible_elections,
            it.recoveries,
            it.truncations,
            it.resets,
            it.moves_finished,
        ]
    });
}

#[test]
fn transactions_stay_whole_and_offsets_stay_with_their_owners() {
    simulate(Workload::Coordinators, 200, |it| {
        vec![
            it.coordinators_loaded,
            it.offsets_committed,
            it.transactions_committed,
            it.transactions_timed_out,
            it.late_requests_refused,
        ]
    });
}

#[test]
fn a_seed_replays_the_same_run() {
    for workload in [Workload::Records, Workload::Coordinators] {
        assert_eq!(run(workload, 7, false), run(workload, 7, false));
        assert_ne!(run(workload, 7, false), run(workload, 8, false));
    }
}
