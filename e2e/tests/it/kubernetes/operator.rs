//! The operator itself: leader election, and the namespaces that it may touch.

use anyhow::Result;
use millrace_e2e::process::Run;

use super::sandbox::{self, Sandbox, manifest};

#[test]
fn a_standby_does_nothing_until_the_leader_hands_over() -> Result<()> {
    sandbox::bare("election", |sandbox| {
        sandbox.install_operator(&["replicas=2"])?;
        sandbox.kubectl("rollout status deployment/millrace-operator --timeout=120s").read()?;
        sandbox.apply_topic("before", "")?;
        sandbox.await_reason("mrt/before", "ClusterNotFound")?;
        let leader = sandbox.leader()?;
        let pods = sandbox.kubectl("get pods -o jsonpath={.items[*].metadata.name}").read()?;
        let standby = pods.split(' ').find(|&pod| pod != leader).unwrap();
        assert_eq!(sandbox.metric(&leader, "leader")?, 1);
        assert_eq!(sandbox.metric(standby, "leader")? + sandbox.metric(standby, "passes")?, 0);

        sandbox.delete(&format!("pod/{leader}"))?;
        // The lease was given up, and not left to expire.
        assert_ne!(sandbox.get("lease/millrace-operator")?["spec"]["holderIdentity"], leader);
        sandbox.apply_topic("after", "")?;
        sandbox.await_reason("mrt/after", "ClusterNotFound").map(drop)
    })
}

#[test]
fn only_listed_namespaces_are_managed_and_only_allowed_ones_reach_a_cluster() -> Result<()> {
    sandbox::bare("home", |home| {
        Sandbox::run("listed", |listed| {
            Sandbox::run("unlisted", |unlisted| across(home, listed, unlisted))
        })
    })
}

fn across(home: &Sandbox, listed: &Sandbox, unlisted: &Sandbox) -> Result<()> {
    home.install_operator(&[&format!("watchNamespaces={{{},{}}}", home.name, listed.name)])?;
    let topic = manifest("Topic", "orders", &format!("cluster: {}/demo", home.name));
    unlisted.apply(&topic)?;
    listed.apply(&topic)?;
    home.apply_cluster("")?;
    listed.await_reason("mrt/orders", "NamespaceNotAllowed")?;
    home.patch_spec("mrc/demo", "allowedNamespaces: ['*']")?;
    listed.await_ready("mrt/orders")?;
    assert!(unlisted.get("mrt/orders")?["status"].is_null());

    let account = format!("--as=system:serviceaccount:{}:millrace-operator", home.name);
    let may = |sandbox: &Sandbox, action| {
        sandbox.kubectl(&format!("auth can-i {action} {account}")).read().is_ok()
    };
    assert!(may(listed, "list pods"));
    assert!(!may(unlisted, "list pods") && !may(unlisted, "delete pvc"));
    assert!(!may(home, "get nodes") && !may(home, "create pods") && !may(home, "patch mrc"));
    assert!(may(listed, "list secrets") && !may(unlisted, "list secrets"));

    home.install_operator(&["watchSecrets=false"])?;
    home.ask("rollout status deployment/millrace-operator --timeout=120s").read()?;
    assert!(!may(home, "list secrets") && !may(home, "delete secrets"));
    home.apply_worker("cluster: demo, replicas: 0, secrets: [unseen]")?;
    home.await_ready("mrw/pipes")?;
    Ok(())
}

#[test]
fn an_undecodable_resource_does_not_block_the_others() -> Result<()> {
    sandbox::bare("undecodable", |sandbox| {
        sandbox.apply_topic("odd", "")?;
        // The schema takes this number, and the operator's types do not.
        let status = "status: {observedGeneration: 1, partitions: 4294967296}";
        sandbox.kubectl("patch mrt/odd --subresource=status --type=merge -p").arg(status).read()?;
        sandbox.apply_topic("plain", "")?;
        sandbox.install_operator(&[])?;
        sandbox.await_reason("mrt/plain", "ClusterNotFound")?;
        sandbox.await_event("odd", "Undecodable")
    })
}
