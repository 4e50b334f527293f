//! The custom resources of `millrace.dev/v1`. Their doc comments are what `kubectl explain` shows.

pub(crate) mod cluster;
pub(crate) mod config;
pub(crate) mod connector;
pub(crate) mod listener;
pub(crate) mod pods;
pub(crate) mod reference;
pub(crate) mod security;
pub(crate) mod topic;
pub(crate) mod user;
pub(crate) mod worker;

#[cfg(test)]
mod tests {
    use std::path::Path;

    use expect_test::expect_file;
    use kube::CustomResourceExt;
    use serde_json::Value;

    use super::cluster::Cluster;
    use super::connector::Connector;
    use super::topic::Topic;
    use super::user::User;
    use super::worker::ConnectWorker;

    #[test]
    fn generated_crds_are_fresh() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
        for crd in
            [Cluster::crd(), Topic::crd(), User::crd(), ConnectWorker::crd(), Connector::crd()]
        {
            let text = format!(
                "# Generated from operator/src/resources by `cargo xtask crds`.\n{}",
                serde_yaml::to_string(&crd).unwrap()
            );
            for folder in ["crds", "charts/millrace/files"] {
                let path = root.join(folder).join(format!("{}.yaml", crd.spec.names.plural));
                expect_file![path].assert_eq(&text);
            }
        }
    }

    #[test]
    fn every_field_has_a_description() {
        fn check(path: &str, schema: &Value) {
            for (name, field) in schema["properties"].as_object().into_iter().flatten() {
                let path = format!("{path}.{name}");
                assert!(field["description"].is_string(), "{path} has no description");
                check(&path, field);
                check(&path, &field["items"]);
            }
        }
        for crd in
            [Cluster::crd(), Topic::crd(), User::crd(), ConnectWorker::crd(), Connector::crd()]
        {
            let schema = serde_json::to_value(&crd.spec.versions[0].schema).unwrap();
            check(&crd.spec.names.kind, &schema["openAPIV3Schema"]);
        }
    }
}
