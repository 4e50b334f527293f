//! Runs the simulator. `MILLRACE_SEEDS=N` runs N seeds, and `MILLRACE_SEED=S` replays one with a trace.

use std::panic::catch_unwind;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use millrace_simulator::{Tally, run};

const SEEDS: u64 = 400;

fn number(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect("a whole number"))
}

#[test]
fn committed_records_survive_faults_and_the_cluster_heals() {
    if let Some(seed) = number("MILLRACE_SEED") {
        return println!("{:?}", run(seed, true));
    }
    let seeds = number("MILLRACE_SEEDS").unwrap_or(SEEDS).max(SEEDS);
    let (next, total, failed) =
        (AtomicU64::new(0), Mutex::new(Tally::default()), Mutex::new(Vec::new()));
    let work = || {
        while failed.lock().unwrap().is_empty()
            && let seed = next.fetch_add(1, Ordering::Relaxed)
            && seed < seeds
        {
            match catch_unwind(|| run(seed, false)) {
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
    let Tally {
        acknowledged,
        duplicates_caught,
        eligible_elections,
        recoveries,
        truncations,
        resets,
        moves_finished,
        ..
    } = total;
    for reached in [
        acknowledged,
        duplicates_caught,
        eligible_elections,
        recoveries,
        truncations,
        resets,
        moves_finished,
    ] {
        assert!(reached >= seeds / 4, "the faults no longer reach every case: {total:?}");
    }
}

#[test]
fn a_seed_replays_the_same_run() {
    assert_eq!(run(7, false), run(7, false));
    assert_ne!(run(7, false), run(8, false));
}
