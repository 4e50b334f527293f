//! `cargo xtask demo`: the main job on Kubernetes, left running for the user to explore.

use std::io::{IsTerminal, stdin};

use anyhow::{Result, ensure};
use millrace_e2e::build::Profile;
use millrace_e2e::kubernetes::{Choice, Kubernetes, Namespace, TOOLS_POD};
use millrace_e2e::process::Run;
use millrace_e2e::wait;

const NAME: &str = "millrace-demo";
const RECORDS: &str = "first order\nsecond order\nthird order\n";

pub(crate) fn run(choice: &Choice) -> Result<()> {
    println!("==> Building the image and getting a Kubernetes");
    let kubernetes = Kubernetes::start(NAME, choice, Profile::Release)?;
    let namespace = Namespace::create(&kubernetes, NAME)?;
    show(&namespace).inspect_err(|_| eprintln!("{}", namespace.diagnose()))?;

    let interactive = stdin().is_terminal();
    if choice.context.is_none() && !interactive {
        println!("\nRun this in a terminal to keep the cluster up and explore it.");
        return Ok(());
    }
    let kubectl = kubernetes.write_kubectl(NAME, NAME)?;
    let kcat = format!("{TOOLS_POD} -- kcat -b demo-bootstrap:9092 -t orders");
    println!("\n==> Things to try in another terminal\n");
    println!("  alias k={}", kubectl.display());
    println!("  k describe cluster.millrace.dev demo");
    println!("  echo 'my order' | k exec -i {kcat} -P");
    println!("  k delete pod demo-broker-0 && k get millrace");
    println!("  k exec {kcat} -C -e");
    println!("  k patch topic.millrace.dev orders --type=merge -p 'spec: {{partitions: 12}}'");
    println!("  k scale connectworker pipes --replicas=2");
    println!("  k get connector numbers -o jsonpath={{.status.tasks}}\n");
    if choice.context.is_some() {
        println!("To remove it all: k delete namespace {NAME}; the CRDs stay.");
    } else {
        println!("Press Enter to remove the cluster.");
        stdin().read_line(&mut String::new())?;
    }
    Ok(())
}

fn show(namespace: &Namespace) -> Result<()> {
    println!("==> Installing the chart");
    namespace.install_chart(&[&format!("watchNamespaces={{{NAME}}}")])?;
    println!("==> Applying examples/cluster.yaml and examples/topic.yaml");
    namespace.kubectl("apply -f examples/cluster.yaml -f examples/topic.yaml").run()?;
    namespace.start_tools()?;
    namespace.await_ready("mrc/demo")?;
    namespace.await_ready("mrt/orders")?;
    namespace.kubectl("get millrace").run()?;

    println!("==> Sending records with kcat, and reading them back");
    namespace.kcat("-P -t orders -p 0", RECORDS.as_bytes())?;
    let read = String::from_utf8(namespace.kcat("-C -t orders -p 0 -e", &[])?)?;
    print!("{read}");
    ensure!(read.ends_with(RECORDS), "those are not the records that were sent");

    println!("==> Applying examples/worker.yaml and examples/connector.yaml");
    namespace.ask("apply -f examples/worker.yaml -f examples/connector.yaml").run()?;
    namespace.await_ready("mrw/pipes")?;
    namespace.await_ready("mrcn/numbers")?;
    namespace.ask("get connectworkers,connectors").run()?;

    println!("==> Reading what the connector writes");
    let read = wait::until("its topic", || namespace.kcat("-C -t numbers -c 5 -K =", &[]))?;
    print!("{}", String::from_utf8(read)?);

    println!("==> Scaling to three workers and six tasks");
    namespace.ask("scale connectworker pipes --replicas=3").run()?;
    namespace.await_ready("mrw/pipes")?;
    namespace.ask("scale connector numbers --replicas=6").run()?;
    let tasks = wait::until("six running tasks", || {
        let mut status = namespace.get("mrcn/numbers")?["status"].take();
        ensure!(status["runningTasks"] == 6, "it says {status}");
        Ok(status["tasks"].take())
    })?;
    tasks.as_array().into_iter().flatten().for_each(|task| println!("{task}"));
    Ok(())
}
