//! Rates, bursts and debts.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use millrace_security::{Meter, Meters, Rate};

const SECOND: Duration = Duration::from_secs(1);
const RATE: Rate = Rate { per_second: 1000, burst: Duration::from_secs(2) };

#[test]
fn idle_time_is_saved_up_to_the_burst_and_what_goes_beyond_is_owed() {
    let meter = Meter::new(RATE);
    let now = Instant::now() + 100 * SECOND;
    assert_eq!(meter.charge(meter.burst(), now), Duration::ZERO);
    assert_eq!(meter.charge(3000, now), 3 * SECOND);
    assert_eq!([1, 3].map(|later| meter.debt(now + later * SECOND)), [2 * SECOND, Duration::ZERO]);
    assert!(meter.charge(u64::MAX, now) > 1_000_000 * SECOND);
}

#[test]
fn a_user_who_waits_out_each_debt_gets_the_rate_and_one_burst() {
    for seed in 0..100 {
        let (mut rng, meter) = (Rng::with_seed(seed), Meter::new(RATE));
        let began = Instant::now();
        let (mut now, mut used) = (began, 0);
        for amount in (0..200).map(|_| rng.u64(..5000)) {
            now += meter.charge(amount, now);
            used += amount;
        }
        assert_eq!(u128::from(used - meter.burst()), (now - began).as_millis(), "seed {seed}");
    }
}

#[test]
fn a_debt_outlasts_its_connection_but_not_its_rate() {
    let (meters, now) = (Meters::default(), Instant::now());
    meters.get("ann", RATE, now).charge(60_000, now);
    let later = now + 30 * SECOND;
    assert!(meters.get("ann", RATE, later).debt(later) > 27 * SECOND);
    assert!(meters.get("bob", RATE, later).debt(later).is_zero());
    assert!(meters.get("ann", Rate { per_second: 1, ..RATE }, later).debt(later).is_zero());
}

#[test]
fn clients_beyond_the_limit_share_one_meter_until_others_are_swept() {
    let (meters, now) = (Meters::default(), Instant::now());
    (0..50_000).for_each(|id| drop(meters.get(id, RATE, now)));
    let is_shared = |at| Arc::ptr_eq(&meters.get("ann", RATE, at), &meters.get("bob", RATE, at));
    assert!(is_shared(now));
    assert!(!is_shared(now + 30 * SECOND));
}
