//! A Cluster's CA, and the certificates that it issues.

mod authority;
mod leaf;
mod ledger;

pub(crate) use authority::Authority;
pub(crate) use leaf::{Holder, Slot};
pub(crate) use ledger::Ledger;

/// In seconds since 1970.
pub(crate) fn now() -> i64 {
    k8s_openapi::jiff::Timestamp::now().as_second()
}

/// Makes rcgen's kind of time, which has no name here.
macro_rules! moment {
    ($seconds:expr) => {
        rcgen::date_time_ymd(1970, 1, 1)
            + std::time::Duration::from_secs(i64::max($seconds, 0) as u64)
    };
}
use moment;

/// A certificate is valid from this long before it is made, since clocks differ.
const SKEW_SECONDS: i64 = 3600;
const SOUND: &str = "the parameters are ours, and the key has been checked";
