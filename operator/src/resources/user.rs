//! The User resource: how one client of a Cluster proves itself, what it may do, and how much.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, KubeSchema, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::reference::{REFERENCE_CHARS_MAX, REFERENCE_PATTERN, Reference};
use super::security::{Proof, SECRET_CHARS_MAX, SECRET_PATTERN, SecretKey};
use crate::runtime::claims::Claimant;

const ADDRESS_PATTERN: &str = r"^(\*|[0-9]{1,3}(\.[0-9]{1,3}){3}|[0-9A-Fa-f.]*:[0-9A-Fa-f:.]+)$";

/// The user to keep.
#[derive(Clone, Debug, CustomResource, KubeSchema, Serialize, Deserialize)]
#[kube(
    group = "millrace.dev",
    version = "v1",
    kind = "User",
    doc = "A client of a Millrace cluster. It yields a Secret with credentials and client.properties. Deleting it revokes them, with its ACLs and quotas.",
    namespaced,
    status = "UserStatus",
    shortname = "mru",
    category = "millrace",
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.cluster"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "User", type_ = "string", json_path = ".status.userName"),
    printcolumn(name = "Secret", type_ = "string", json_path = ".status.secretName"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    validation = Rule::new("(has(self.spec.userName) ? self.spec.userName : self.metadata.name) == (has(oldSelf.spec.userName) ? oldSelf.spec.userName : oldSelf.metadata.name)")
        .message("a user cannot be renamed"),
    validation = Rule::new("!has(oldSelf.status) || !has(oldSelf.status.secretName) || (has(self.spec.secretName) ? self.spec.secretName : self.metadata.name) == (has(oldSelf.spec.secretName) ? oldSelf.spec.secretName : oldSelf.metadata.name)")
        .message("secretName cannot change once the Secret is written")
)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("has(self.authentication) == has(oldSelf.authentication) && (!has(self.authentication) || self.authentication.type == oldSelf.authentication.type && has(self.authentication.clientCa) == has(oldSelf.authentication.clientCa))").message("the kind of authentication cannot change"))]
#[x_kube(validation = Rule::new("!has(self.userName) || !has(self.authentication) || self.authentication.type != 'Tls' || has(self.authentication.clientCa) || self.userName.matches('^[-A-Za-z0-9._@]+$')").message("the name in a certificate has only letters, digits and - . _ @"))]
pub(crate) struct UserSpec {
    /// The Cluster's name, or namespace/name if it lists this namespace in its allowedNamespaces.
    #[schemars(pattern(REFERENCE_PATTERN), length(max = REFERENCE_CHARS_MAX))]
    #[x_kube(validation = Rule::new("self == oldSelf").message("a user cannot move to another cluster"))]
    pub cluster: String,
    /// The user's name, for names that Kubernetes does not allow. With clientCa it may be a whole subject, such as CN=a,O=b. The default is the resource's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"^[^\x00-\x1f]+$"), length(max = 255))]
    #[x_kube(validation = Rule::new("!self.startsWith('millrace:')").message("names that begin with millrace: are reserved"))]
    pub user_name: Option<String>,
    /// How it proves itself. Without this the resource has only ACLs and quotas, as for the name ANONYMOUS.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub authentication: Option<UserAuthentication>,
    /// All of the user's ACLs: others are removed. They count once the Cluster has authorization.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000))]
    pub acls: Vec<Grant>,
    /// Its limits, on each broker.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quotas: Option<Quotas>,
    /// The Secret to write. The default is the resource's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(SECRET_PATTERN), length(max = SECRET_CHARS_MAX))]
    pub secret_name: Option<String>,
    /// The listener that client.properties is for. The default is the first with the user's kind of authentication.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 15))]
    pub listener: Option<String>,
}

#[derive(Clone, Debug, KubeSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("self.type == 'Tls' ? !has(self.password) : !has(self.clientCa)").message("password goes with SCRAM, and clientCa with Tls"))]
pub(crate) struct UserAuthentication {
    /// ScramSha512 or ScramSha256 for a password, or Tls for a certificate.
    #[serde(rename = "type")]
    pub type_: Proof,
    /// A password that the user already has. The default is a new one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password: Option<SecretKey>,
    /// The CA, as PEM, of a certificate that the user already has. The Cluster's Tls listeners then admit all that it has signed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_ca: Option<SecretKey>,
}

#[derive(Clone, Debug, KubeSchema, Serialize, Deserialize)]
#[x_kube(validation = Rule::new("self.resource == 'Cluster' ? !has(self.name) && !self.prefixed : has(self.name)").message("the Cluster has no name, and every other resource has one"))]
#[x_kube(validation = Rule::new("!has(self.name) || !self.name.endsWith('*') || self.name == '*' && !self.prefixed").message("a * matches only when it stands alone: use prefixed"))]
pub(crate) struct Grant {
    /// Topic, Group, TransactionalId or Cluster.
    pub resource: Kind,
    /// The resource's name, or * for all.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub name: Option<String>,
    /// Whether the name is a prefix.
    #[serde(default)]
    pub prefixed: bool,
    /// Of Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs, ClusterAction, IdempotentWrite and All.
    #[schemars(length(min = 1, max = 11))]
    pub operations: Vec<Action>,
    /// Whether this forbids, whatever else allows.
    #[serde(default)]
    pub deny: bool,
    /// The IP address that the user connects from. The default is any.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(ADDRESS_PATTERN), length(max = 45))]
    pub host: Option<String>,
}

#[derive(Clone, Copy, Debug, JsonSchema, Serialize, Deserialize)]
pub(crate) enum Kind {
    Topic,
    Group,
    TransactionalId,
    Cluster,
}

#[derive(Clone, Copy, Debug, JsonSchema, Serialize, Deserialize)]
#[expect(clippy::enum_variant_names, reason = "the names are Kafka's")]
pub(crate) enum Action {
    Read,
    Write,
    Create,
    Delete,
    Alter,
    Describe,
    DescribeConfigs,
    AlterConfigs,
    ClusterAction,
    IdempotentWrite,
    All,
}

#[derive(Clone, Copy, Debug, Default, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Quotas {
    /// The bytes a second that it may write.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1_000_000_000_000_i64), with = "Option<i64>")]
    pub producer_byte_rate: Option<u64>,
    /// The bytes a second that it may read.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1_000_000_000_000_i64), with = "Option<i64>")]
    pub consumer_byte_rate: Option<u64>,
}

/// What the operator last saw of the user.
#[derive(Clone, Debug, Default, PartialEq, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct UserStatus {
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready: the brokers know the user as specified, and its Secret is written.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The name by which the brokers know it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_name: Option<String>,
    /// The Secret that an application can mount.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_name: Option<String>,
    /// The version of that Secret whose password the brokers have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password_version: Option<String>,
    /// Its certificates that are in force.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub certificates: Vec<Issued>,
}

#[derive(Clone, Debug, PartialEq, JsonSchema, Serialize, Deserialize)]
pub(crate) struct Issued {
    /// Its serial number, in hexadecimal.
    pub serial: String,
    /// When it expires, in seconds since 1970.
    pub expires: i64,
}

impl User {
    pub(crate) fn cluster_name(&self) -> Reference {
        Reference::written(&self.spec.cluster, self)
    }

    /// As the user is told it.
    pub(crate) fn own_name(&self) -> String {
        self.spec.user_name.clone().unwrap_or_else(|| self.name_any())
    }

    /// As the brokers know it.
    pub(crate) fn user_name(&self) -> String {
        let (name, proof) = (self.own_name(), self.spec.authentication.as_ref().map(|it| it.type_));
        if proof == Some(Proof::Tls) && !name.contains('=') { format!("CN={name}") } else { name }
    }

    pub(crate) fn secret_name(&self) -> String {
        self.spec.secret_name.clone().unwrap_or_else(|| self.name_any())
    }

    /// Whether a change of this Secret of its namespace concerns it.
    pub(crate) fn uses_secret(&self, name: &str) -> bool {
        let mut given =
            self.spec.authentication.iter().flat_map(|it| it.password.iter().chain(&it.client_ca));
        given.any(|it| it.secret_name == name) || self.secret_name() == name
    }
}

impl Claimant for User {
    fn subject(&self) -> (Reference, String) {
        (self.cluster_name(), self.user_name())
    }

    fn holds(&self) -> bool {
        self.status.as_ref().is_some_and(|it| it.user_name.is_some())
    }
}
