//! From `helm install` to a real file that survives a deleted pod, SIGKILL and `helm uninstall`.

use anyhow::{Result, ensure};
use millrace_e2e::kubernetes::Namespace;
use millrace_e2e::process::Run;
use millrace_e2e::{tools, wait};
use serde_json::json;

use super::sandbox::{self, Sandbox};

const FILE_BYTES_MIN: usize = 10_000_000;
const BROKER: &str = "pod/demo-broker-0";

/// kcat drops empty lines. A package index has them only between entries, so an entry is a record.
const ENTRIES: &str = r"-t orders -D \n\n";

#[test]
fn a_file_survives_pod_deletion_sigkill_and_uninstalling() -> Result<()> {
    let file = tools::package_index()?;
    ensure!(file.len() >= FILE_BYTES_MIN, "the package index has only {} bytes", file.len());
    sandbox::alone("main", |sandbox, system| {
        let send = |partition| sandbox.kcat(&format!("-P {ENTRIES} -p {partition}"), &file);
        let check = |partition| {
            let read = sandbox.kcat(&format!("-C -e {ENTRIES} -p {partition}"), &[])?;
            ensure!(read == file, "sent {} bytes, and read {} that differ", file.len(), read.len());
            Ok(())
        };
        system.install_chart(&["replicas=1"])?;
        sandbox.kubectl("apply -f examples/cluster.yaml -f examples/topic.yaml").read()?;
        sandbox.start_tools()?;
        sandbox.await_ready("mrc/demo")?;
        sandbox.await_ready("mrt/orders")?;
        send(0)?;

        sandbox.delete(BROKER)?;
        await_serving(sandbox)?;
        check(0)?;

        add_neighbour(sandbox)?;
        send(1)?;
        sandbox.kill(BROKER)?;
        await_serving(sandbox)?;
        check(0)?;
        check(1)?;

        system.helm("uninstall millrace --wait").read()?;
        ensure!(!system.exists("deployment/millrace-operator")?);
        for object in
            ["crd/clusters.millrace.dev", "mrc/demo", "mrt/orders", "pvc/data-demo-broker-0"]
        {
            ensure!(sandbox.exists(object)?, "uninstalling took {object}");
        }
        sandbox.delete(BROKER)?;
        await_serving(sandbox)?;
        check(1)
    })
}

fn await_serving(sandbox: &Sandbox) -> Result<()> {
    wait::until("the broker to serve", || sandbox.kcat("-Q -t orders:0:-1", &[]).map(drop))
}

/// For [`Sandbox::kill`].
fn add_neighbour(sandbox: &Sandbox) -> Result<()> {
    let spec = json!({
        "shareProcessNamespace": true,
        "terminationGracePeriodSeconds": 5,
        "containers": [Namespace::tools_container()],
    });
    sandbox.patch_spec("mrc/demo", &format!("podTemplate: {{spec: {spec}}}"))?;
    sandbox.await_ready("mrc/demo")?;
    await_serving(sandbox)
}
