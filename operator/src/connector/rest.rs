//! Reads and changes one connector through Kafka Connect's REST API.

use std::collections::BTreeMap;
use std::time::Duration;

use millrace_http::{Answer, CallError, Method, Pass, Server, StatusCode, UrlError, escape};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::plan::{Action, Live};
use crate::pods::names::Names;
use crate::resources::connector::{State, TargetState, Task};
use crate::resources::worker::{ConnectWorker, REST_PORT};
use crate::worker;

/// For all the calls of a pass. It is under the deadline of a pass, which can then still report.
const PASS_PATIENCE: Duration = Duration::from_secs(25);
const READ_PATIENCE: Duration = Duration::from_secs(5);
const ERROR_BYTES_MAX: usize = 512;

#[derive(Debug, thiserror::Error)]
pub(super) enum RestError {
    /// The same request would be refused again, unless something else changes.
    #[error("{0}")]
    Refused(String),
    #[error("the worker answered: {0}")]
    Unable(String),
    #[error(transparent)]
    Call(#[from] CallError),
}

pub(super) struct Rest {
    server: Server,
    pass: Pass,
    name: String,
    /// What follows a pod's name in a worker's id.
    id_suffix: String,
    deadline: Instant,
}

/// The answer to `GET /connectors/NAME`.
#[derive(Deserialize)]
struct Info {
    config: BTreeMap<String, String>,
    tasks: Vec<Value>,
}

/// The answer to `GET /connectors/NAME/status`.
#[derive(Default, Deserialize)]
struct Statuses {
    connector: Status,
    tasks: Vec<Status>,
}

#[derive(Default, Deserialize)]
struct Status {
    id: Option<i32>,
    state: String,
    worker_id: Option<String>,
    trace: Option<String>,
}

impl Rest {
    pub(super) fn new(worker: &ConnectWorker, name: String, pass: Pass) -> Result<Self, UrlError> {
        let names = Names::of(worker);
        Ok(Self {
            server: format!("{}:{REST_PORT}", names.host(&worker.rest_service())).parse()?,
            pass,
            name,
            id_suffix: format!("{}:{REST_PORT}", worker::domain(&names)),
            deadline: Instant::now() + PASS_PATIENCE,
        })
    }

    pub(super) async fn describe(&self) -> Result<Option<Live>, RestError> {
        let (info, statuses) = tokio::try_join!(self.read(""), self.read("/status"))?;
        // A new connector has no status until it has been started.
        Ok(info.map(|info| live(info, statuses.unwrap_or_default(), &self.id_suffix)))
    }

    pub(super) async fn perform(&self, action: &Action) -> Result<(), RestError> {
        let restart = |only_failed| {
            self.path(&format!("/restart?includeTasks=true&onlyFailed={only_failed}"))
        };
        let (method, path, body) = match action {
            Action::Create(config, state) => {
                let state = format!("{state:?}").to_uppercase();
                let body = json!({"name": self.name, "config": config, "initial_state": state});
                (Method::POST, "/connectors".into(), Some(body))
            }
            Action::Configure(config) => (Method::PUT, self.path("/config"), Some(json!(config))),
            Action::Enter(TargetState::Running) => (Method::PUT, self.path("/resume"), None),
            Action::Enter(TargetState::Paused) => (Method::PUT, self.path("/pause"), None),
            Action::Enter(TargetState::Stopped) => (Method::PUT, self.path("/stop"), None),
            Action::Restart(_) => (Method::POST, restart(false), None),
            Action::RestartFailed(_) => (Method::POST, restart(true), None),
            Action::ResetOffsets(_) => (Method::DELETE, self.path("/offsets"), None),
            Action::Delete => (Method::DELETE, self.path(""), None),
        };
        let body = body.map(|body| body.to_string()).unwrap_or_default();
        let patience = self.deadline.saturating_duration_since(Instant::now());
        let patience = Duration::from_secs(patience.as_secs());
        let answer = self.server.call_as(&self.pass, method, &path, body, patience).await?;
        match answer.status {
            StatusCode::NOT_FOUND if *action == Action::Delete => Ok(()),
            _ => check(&answer),
        }
    }

    async fn read<T: DeserializeOwned>(&self, part: &str) -> Result<Option<T>, RestError> {
        let answer = self
            .server
            .call_as(&self.pass, Method::GET, &self.path(part), "", READ_PATIENCE)
            .await?;
        if answer.status == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        check(&answer)?;
        // The parser's own message may quote a value of the config.
        serde_json::from_slice(&answer.body)
            .map_err(|_| RestError::Unable("something that Kafka Connect would not".into()))
    }

    fn path(&self, part: &str) -> String {
        format!("/connectors/{}{part}", escape(&self.name))
    }
}

fn check(answer: &Answer) -> Result<(), RestError> {
    match answer.status.as_u16() {
        200..300 => Ok(()),
        400 | 413 | 422 => Err(RestError::Refused(answer.complaint())),
        _ => Err(RestError::Unable(answer.complaint())),
    }
}

/// The tasks are those that the connector has now: statuses come later, and outlive their tasks.
fn live(mut info: Info, statuses: Statuses, id_suffix: &str) -> Live {
    let known: BTreeMap<_, _> = statuses.tasks.iter().map(|it| (it.id, it)).collect();
    let task = |id| {
        let Some(status) = known.get(&Some(id)) else { return Task { id, ..Task::default() } };
        let state = status.state();
        let worker = status.worker_id.as_deref().filter(|_| state != State::Unassigned);
        let worker = worker.map(|id| id.strip_suffix(id_suffix).unwrap_or(id).into());
        Task { id, state, worker, error: status.error() }
    };
    info.config.remove("name");
    Live {
        config: info.config,
        state: statuses.connector.state(),
        error: statuses.connector.error(),
        tasks: (0..info.tasks.len() as i32).map(task).collect(),
    }
}

impl Status {
    fn state(&self) -> State {
        match self.state.as_str() {
            "RUNNING" => State::Running,
            "PAUSED" => State::Paused,
            "STOPPED" => State::Stopped,
            "FAILED" => State::Failed,
            "RESTARTING" => State::Restarting,
            _ => State::Unassigned,
        }
    }

    fn error(&self) -> Option<String> {
        let trace = self.trace.as_deref()?.trim();
        Some(trace[..trace.floor_char_boundary(ERROR_BYTES_MAX)].into())
    }
}

#[cfg(test)]
mod tests {
    use expect_test::expect;

    use super::*;

    #[test]
    fn the_tasks_are_those_of_the_config_with_their_pods_and_short_errors() {
        let info = json!({"config": {"name": "a", "topics": "t"}, "tasks": [{}, {}, {}, {}]});
        let statuses = json!({"connector": {"state": "RUNNING"}, "tasks": [
            {"id": 1, "state": "FAILED", "worker_id": "elsewhere:8083", "trace": "€".repeat(999)},
            {"id": 0, "state": "RUNNING", "worker_id": "pipes-worker-0.domain:8083"},
            {"id": 2, "state": "UNASSIGNED", "worker_id": "pipes-worker-1.domain:8083"},
            {"id": 4, "state": "RUNNING", "worker_id": "pipes-worker-0.domain:8083"},
        ]});
        let (info, statuses) = (serde_json::from_value(info), serde_json::from_value(statuses));
        let live = live(info.unwrap(), statuses.unwrap(), ".domain:8083");
        assert_eq!(json!(live.config), json!({"topics": "t"}));
        let show = |it: &Task| {
            format!(
                "{} {:?} {:?} {:?}\n",
                it.id,
                it.state,
                it.worker,
                it.error.as_ref().map(String::len)
            )
        };
        expect![[r#"
            0 Running Some("pipes-worker-0") None
            1 Failed Some("elsewhere:8083") Some(510)
            2 Unassigned None None
            3 Unassigned None None
        "#]]
        .assert_eq(&live.tasks.iter().map(show).collect::<String>());
    }
}
