//! Notices when what a placeholder gives has changed.

use std::future::pending;
use std::time::Duration;

use millrace_data::config::Settings;
use tokio::time::sleep;

use crate::config::Resolved;
use crate::worker::Worker;

const INTERVAL: Duration = Duration::from_secs(1);

/// A value that has vanished is no change: what runs with the old one goes on.
pub(super) async fn changed(worker: &Worker, raw: &Settings, before: &Resolved) {
    let action = raw.get("config.action.reload");
    let is_fixed = before.secrets.is_empty() && before.problems.0.is_empty();
    if is_fixed || action.is_some_and(|it| it.trim().eq_ignore_ascii_case("none")) {
        return pending().await;
    }
    loop {
        sleep(INTERVAL).await;
        let now = worker.resolve(raw).await;
        if now.problems.0.is_empty()
            && (now.settings != before.settings || !before.problems.0.is_empty())
        {
            return;
        }
    }
}
