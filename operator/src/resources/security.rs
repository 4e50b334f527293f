//! The parts of specs that concern certificates, logins and ACLs.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(super) const SECRET_PATTERN: &str =
    r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";
pub(super) const SECRET_CHARS_MAX: usize = 253;
const DURATION_PATTERN: &str = r"^[0-9]{1,8}[smh]$";

#[derive(Clone, Debug, PartialEq, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SecretKey {
    /// A Secret in this namespace.
    #[schemars(pattern(SECRET_PATTERN), length(max = SECRET_CHARS_MAX))]
    pub secret_name: String,
    /// One of its keys.
    #[schemars(pattern(r"^[-._a-zA-Z0-9]+$"), length(max = SECRET_CHARS_MAX))]
    pub key: String,
}

#[derive(Clone, Debug, Default, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ListenerTls {
    /// A Secret with tls.crt and tls.key, such as cert-manager's, in place of a certificate from the Cluster's CA. Its ca.crt, if it has one, is what Users are told to trust.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(SECRET_PATTERN), length(max = SECRET_CHARS_MAX))]
    pub secret_name: Option<String>,
    /// Host names or addresses for the certificate from the Cluster's CA, beside those that the operator knows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100), inner(pattern(r"^(\*\.)?[-A-Za-z0-9_.:]{1,253}$")))]
    pub alternative_names: Vec<String>,
}

#[derive(Clone, Copy, Debug, JsonSchema, Serialize, Deserialize)]
pub(crate) struct ListenerAuthentication {
    /// ScramSha512 or ScramSha256 for passwords, or Tls for certificates.
    #[serde(rename = "type")]
    pub type_: Proof,
}

#[derive(Clone, Copy, Debug, PartialEq, JsonSchema, Serialize, Deserialize)]
pub(crate) enum Proof {
    ScramSha256,
    ScramSha512,
    Tls,
}

impl Proof {
    pub(crate) fn mechanism(self) -> Option<millrace_client::access::ScramMechanism> {
        use millrace_client::access::ScramMechanism::{Sha256, Sha512};
        match self {
            Self::ScramSha256 => Some(Sha256),
            Self::ScramSha512 => Some(Sha512),
            Self::Tls => None,
        }
    }
}

#[derive(Clone, Debug, Default, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Authorization {
    /// Those who may do everything, as the status of their Users names them: alice for a password, CN=alice for a certificate.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100), inner(pattern(r"^[^;\x00-\x1f]{1,255}$")))]
    pub super_users: Vec<String>,
}

#[derive(Clone, Debug, Default, KubeSchema, Serialize, Deserialize)]
pub(crate) struct Certificates {
    /// How long those of brokers, workers and Users last, from 10m to 8760h, which is the default. They are renewed after two thirds of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(DURATION_PATTERN), length(max = 9))]
    #[x_kube(validation = Rule::new("duration(self) >= duration('10m') && duration(self) <= duration('8760h')").message("the validity is from 10m to 8760h"))]
    pub validity: Option<String>,
    /// How long a new CA is trusted before it signs, and the old one afterwards, from 10s to 4320h. The default is 720h. Every client must take up its Secret anew within this time.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(DURATION_PATTERN), length(max = 9))]
    #[x_kube(validation = Rule::new("duration(self) >= duration('10s') && duration(self) <= duration('4320h')").message("the overlap is from 10s to 4320h"))]
    pub overlap: Option<String>,
}

impl Certificates {
    pub(crate) fn validity_seconds(&self) -> i64 {
        seconds(self.validity.as_deref()).unwrap_or(8760 * 3600)
    }

    pub(crate) fn overlap_seconds(&self) -> i64 {
        seconds(self.overlap.as_deref()).unwrap_or(720 * 3600)
    }
}

fn seconds(text: Option<&str>) -> Option<i64> {
    let with = |(unit, size): (char, i64)| {
        text?.strip_suffix(unit)?.parse::<i64>().ok()?.checked_mul(size)
    };
    [('s', 1), ('m', 60), ('h', 3600)].into_iter().find_map(with)
}

#[derive(Clone, Debug, PartialEq, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AuthorityStatus {
    /// When the CA that signs expires.
    pub expires: String,
    /// During a renewal: Introducing while the new CA is trusted but does not sign yet, and Retiring while the old one is still trusted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renewal: Option<String>,
    /// The last value of the annotation millrace.dev/renew-ca that has been taken up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_renewal: Option<String>,
}

#[derive(Clone, Debug, Default, JsonSchema, Serialize, Deserialize)]
pub(crate) struct ExternalTls {
    /// The CAs to trust, as PEM. The default is the public ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca: Option<SecretKey>,
}

#[derive(Clone, Debug, KubeSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("self.type == 'Tls' ? has(self.secretName) && !has(self.username) && !has(self.password) : has(self.username) && has(self.password) && !has(self.secretName)").message("the type Tls takes secretName, and the others take username and password"))]
pub(crate) struct ExternalAuthentication {
    /// Plain, ScramSha256, ScramSha512, or Tls for a certificate.
    #[serde(rename = "type")]
    pub type_: ExternalProof,
    /// The user's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub username: Option<String>,
    /// The user's password. A new one is taken up with no restart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password: Option<SecretKey>,
    /// A Secret with tls.crt and tls.key.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(SECRET_PATTERN), length(max = SECRET_CHARS_MAX))]
    pub secret_name: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, JsonSchema, Serialize, Deserialize)]
pub(crate) enum ExternalProof {
    Plain,
    ScramSha256,
    ScramSha512,
    Tls,
}
