//! Judges the health of a broker or a worker from its pod and, where that cannot tell, from its `/status`.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod, PodStatus};
use millrace_http::{Method, Server};
use serde_json::Value;

use super::HTTP_PORT;

const STATUS_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Health {
    Ready,
    /// With what the process says that it waits for.
    Starting(Option<String>),
    /// Checking its logs after an unclean stop, which a restart would only begin again.
    Recovering,
    /// The scheduler has found no node, which is normal while a volume or a node is being made.
    Unscheduled(String),
    Failing(String),
    Stopping,
    /// There is no pod.
    Missing,
}

impl Health {
    /// Whether the process is certainly not running, so that replacing its pod loses nothing.
    pub(crate) fn is_broken(&self) -> bool {
        matches!(self, Self::Unscheduled(_) | Self::Failing(_))
    }
}

/// `main` is the name of the operator's own container.
/// Also returns the process's `/status`, or null.
pub(super) async fn of(pod: &Pod, main: &str) -> (Health, Value) {
    let health = judge(pod, main);
    let status = pod.status.as_ref();
    let is_running = containers(status)
        .any(|it| it.name == main && it.state.as_ref().is_some_and(|it| it.running.is_some()));
    let address = status.and_then(|status| status.pod_ip.as_ref()?.parse().ok());
    if let Some(address) = address.filter(|_| is_running && health != Health::Stopping)
        && let Some(status) = ask_status(address).await
    {
        return (refine(health, &status), status);
    }
    (health, Value::Null)
}

fn refine(health: Health, status: &Value) -> Health {
    let awaiting = status["awaiting"].as_str().map(String::from);
    match health {
        _ if status["state"] == "Recovering" => Health::Recovering,
        Health::Starting(_) => Health::Starting(awaiting),
        // The kubelet takes three probes to notice, and remembers an exit from before a wait.
        Health::Ready if status["ready"] == false => Health::Starting(awaiting),
        Health::Failing(_) if status["state"] == "NotRunning" => Health::Starting(awaiting),
        other => other,
    }
}

fn judge(pod: &Pod, main: &str) -> Health {
    if pod.metadata.deletion_timestamp.is_some() {
        return Health::Stopping;
    }
    let status = pod.status.as_ref();
    for condition in status.iter().flat_map(|status| status.conditions.iter().flatten()) {
        match (condition.type_.as_str(), condition.status.as_str()) {
            ("Ready", "True") => return Health::Ready,
            ("PodScheduled", "False") => {
                let why = condition.message.as_deref().unwrap_or("no reason given");
                return Health::Unscheduled(why.into());
            }
            _ => {}
        }
    }
    containers(status)
        .filter(|it| !it.ready)
        .find_map(|it| trouble(it, main))
        .map_or(Health::Starting(None), Health::Failing)
}

fn containers(status: Option<&PodStatus>) -> impl Iterator<Item = &ContainerStatus> {
    let lists =
        status.into_iter().flat_map(|it| [&it.init_container_statuses, &it.container_statuses]);
    lists.flatten().flatten()
}

fn trouble(container: &ContainerStatus, main: &str) -> Option<String> {
    // The last exit stands until the container is ready, so a crash loop reads the same throughout.
    let states = [&container.state, &container.last_state];
    let exit = states.into_iter().flatten().find_map(|state| state.terminated.as_ref());
    let trouble = match exit.filter(|exit| exit.exit_code != 0) {
        Some(exit) => explain(exit),
        None => {
            let waiting = container.state.as_ref()?.waiting.as_ref()?;
            match waiting.reason.as_deref()? {
                "ContainerCreating" | "PodInitializing" => return None,
                "ErrImagePull" | "ImagePullBackOff" => {
                    format!("cannot pull its image {}", container.image)
                }
                reason => format!("cannot start: {}", waiting.message.as_deref().unwrap_or(reason)),
            }
        }
    };
    Some(match container.name.as_str() {
        name if name == main => trouble,
        name => format!("has a container, {name}, that {trouble}"),
    })
}

fn explain(exit: &ContainerStateTerminated) -> String {
    const KILLED: i32 = 128 + 9;
    if exit.reason.as_deref() == Some("OOMKilled") {
        return "ran out of memory; raise resources.limits.memory".into();
    }
    // The message is the end of the log, whose last line is the process's reason for exiting.
    let mut lines = exit.message.iter().flat_map(|log| log.lines());
    match lines.rfind(|line| !line.trim().is_empty()) {
        _ if exit.exit_code == KILLED => "was killed".into(),
        Some(line) => format!("exited with code {}: {line}", exit.exit_code),
        None => format!("exited with code {}", exit.exit_code),
    }
}

async fn ask_status(address: IpAddr) -> Option<Value> {
    let server: Server = SocketAddr::new(address, HTTP_PORT as u16).to_string().parse().ok()?;
    Some(server.call(Method::GET, "/status", "", STATUS_TIMEOUT).await.ok()?.json())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_container_in_trouble_is_explained() {
        let exit = r#"{terminated: {exitCode: 1, message: "starting\nunknown key x\n"}}"#;
        let crashed = "exited with code 1: unknown key x";
        for (state, last_state, expected) in [
            ("{waiting: {reason: ContainerCreating}}", "{}", None),
            ("{running: {}}", "{}", None),
            (exit, "{}", Some(crashed)),
            ("{waiting: {reason: CrashLoopBackOff}}", exit, Some(crashed)),
            ("{running: {}}", exit, Some(crashed)),
            ("{waiting: {reason: ErrImagePull}}", "{}", Some("cannot pull its image a:1")),
            ("{terminated: {exitCode: 137, message: noise}}", "{}", Some("was killed")),
            (
                "{terminated: {exitCode: 137, reason: OOMKilled}}",
                "{}",
                Some("ran out of memory; raise resources.limits.memory"),
            ),
        ] {
            let container =
                format!("{{name: broker, image: 'a:1', state: {state}, lastState: {last_state}}}");
            let pod =
                serde_yaml::from_str(&format!("status: {{containerStatuses: [{container}]}}"))
                    .unwrap();
            assert_eq!(
                judge(&pod, "broker"),
                expected.map_or(Health::Starting(None), |why| Health::Failing(why.into()))
            );
        }
    }

    #[test]
    fn a_brokers_status_says_what_it_waits_for() {
        let said = |state| serde_json::json!({"state": state, "awaiting": "a peer"});
        assert_eq!(
            refine(Health::Starting(None), &said("Starting")),
            Health::Starting(Some("a peer".into()))
        );
        assert_eq!(refine(Health::Starting(None), &said("Recovering")), Health::Recovering);
    }

    #[test]
    fn a_pod_that_is_being_deleted_no_longer_counts_as_ready() {
        let ready = "status: {conditions: [{type: Ready, status: 'True'}]}";
        assert_eq!(judge(&serde_yaml::from_str(ready).unwrap(), "broker"), Health::Ready);
        let deleted = format!("{ready}\nmetadata: {{deletionTimestamp: 2030-01-01T00:00:00Z}}");
        assert_eq!(judge(&serde_yaml::from_str(&deleted).unwrap(), "broker"), Health::Stopping);
    }
}
