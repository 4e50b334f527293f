//! What the tests of workers and connectors do to the ConnectWorker `pipes`, and ask of it.

use anyhow::Result;
use millrace_e2e::process::Run;

use super::sandbox::{Sandbox, manifest};

impl Sandbox {
    pub(super) fn apply_worker(&self, spec: &str) -> Result<()> {
        self.apply(manifest("ConnectWorker", "pipes", spec))
    }

    pub(super) fn apply_connector(&self, name: &str, spec: &str) -> Result<()> {
        self.apply(manifest("Connector", name, &format!("worker: pipes, {spec}")))
    }

    pub(super) fn scale(&self, object: &str, replicas: usize) -> Result<()> {
        self.ask(&format!("scale {object} --replicas={replicas}")).read().map(drop)
    }
}
