//! What the life cycle and the HTTP endpoints share: the state, the parts that run, and the drain.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

use millrace_engine::{DrainError, DrainPlan, Engine, HandedOver, Recovery};
use millrace_wire::BrokerId;
use tokio::sync::{Mutex, watch};

use crate::config::Handover;
use crate::state::State;

pub(crate) const AFTER_FAILED_DRAIN: &str =
    "the broker stays up and unready: run drain again, or restart it";

pub(crate) struct Broker {
    pub(crate) id: BrokerId,
    state: watch::Sender<State>,
    /// Set once the logs are open.
    pub(crate) engine: OnceLock<(Engine, Recovery)>,
    /// Whether it has caught up once. Falling behind later does not make it unready, or one slow
    /// leader could take every follower out of service.
    pub(crate) caught_up: AtomicBool,
    /// `None` if `controlled.shutdown.enable` is off.
    handover: Option<Handover>,
    draining: Mutex<()>,
}

impl Broker {
    pub(crate) fn new(id: BrokerId, handover: Option<Handover>) -> Self {
        Self {
            id,
            state: watch::Sender::new(State::NotRunning),
            engine: OnceLock::new(),
            caught_up: AtomicBool::new(false),
            handover,
            draining: Mutex::new(()),
        }
    }

    pub(crate) fn state(&self) -> State {
        *self.state.borrow()
    }

    /// Does nothing unless `next` can follow the present state.
    pub(crate) fn enter(&self, next: State) {
        self.state.send_if_modified(|state| {
            let moves = state.leads_to(next);
            if moves {
                *state = next;
                tracing::info!(state = %next, node = %self.id, "the broker's state changed");
            }
            moves
        });
    }

    /// Hands over what the broker leads. `None` if it is not serving, or is not to hand over.
    pub(crate) async fn drain(&self, stopping: bool) -> Option<Result<HandedOver, DrainError>> {
        let Handover { retries, backoff } = self.handover?;
        self.enter(State::PendingControlledShutdown);
        let (engine, _) =
            self.engine.get().filter(|_| self.state() == State::PendingControlledShutdown)?;
        let _turn = self.draining.lock().await;
        let outcome = engine.drain(DrainPlan { retries, backoff, stopping }).await;
        match &outcome {
            Ok(HandedOver { moved, without_successor, under_min_isr }) => {
                tracing::info!(
                    moved,
                    without_successor,
                    under_min_isr,
                    "handed over its leaderships"
                )
            }
            Err(error) if stopping => tracing::warn!("stopping without a hand-over: {error}"),
            Err(error) => tracing::warn!("the drain failed: {error}; {AFTER_FAILED_DRAIN}"),
        }
        Some(outcome)
    }
}
