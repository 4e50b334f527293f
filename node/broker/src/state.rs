//! The life cycle of a broker.

use std::fmt;

use serde::Serialize;

/// In the order that they are passed. Any but the first and the last may be skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) enum State {
    NotRunning,
    Starting,
    /// Checking the logs after an unclean stop.
    Recovering,
    Running,
    /// Handing over, or done with that and waiting to be stopped.
    PendingControlledShutdown,
    ShuttingDown,
}

impl State {
    pub(crate) const ALL: [Self; 6] = [
        Self::NotRunning,
        Self::Starting,
        Self::Recovering,
        Self::Running,
        Self::PendingControlledShutdown,
        Self::ShuttingDown,
    ];

    /// A broker only moves forward, so asking twice for a step is harmless.
    pub(crate) fn leads_to(self, next: Self) -> bool {
        match (self, next) {
            (Self::ShuttingDown, Self::NotRunning) => true,
            (Self::NotRunning, next) => next == Self::Starting,
            (_, Self::PendingControlledShutdown) => self == Self::Running,
            _ => self < next,
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
