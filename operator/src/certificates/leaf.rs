//! Issues a certificate into a Secret, and keeps it there until it is due.

use std::collections::BTreeSet;

use millrace_client::Secret;
use rcgen::{
    CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose, SerialNumber,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Authority, SKEW_SECONDS, SOUND, moment};
use crate::resources::user::Issued;
use crate::runtime::apply::digest;
use crate::runtime::secrets::Entries;

/// In the subjects of Millrace's own parts, and never in a User's.
const ORGANIZATION: &str = "millrace.dev";
const CERTIFICATE: &str = "tls.crt";
const KEY: &str = "tls.key";
const RECORD: &str = "issued.json";

/// Whom a certificate is for.
#[derive(Serialize)]
pub(crate) enum Holder {
    /// With the host names and addresses that they serve at.
    Brokers(BTreeSet<String>),
    Operator,
    /// As `NAMESPACE/NAME`.
    Workers(String),
    User(String),
}

impl Holder {
    /// Maps the subjects of Millrace's own parts, and no others, to names that no User can have.
    pub(crate) const OWN_RULE: &str = r"RULE:^CN=(.+),O=millrace\.dev$/millrace:$1/";
    pub(crate) const BROKER_RULE: &str = r"RULE:^CN=broker,O=millrace\.dev$/millrace:broker/";
    pub(crate) const SUPER_USERS: [&str; 2] = ["millrace:broker", "millrace:operator"];
    pub(crate) const WORKERS_PREFIX: &str = "millrace:workers:";

    fn params(&self) -> CertificateParams {
        let (name, hosts) = match self {
            Self::Brokers(hosts) => ("broker".into(), Some(hosts)),
            Self::Operator => ("operator".into(), None),
            Self::Workers(name) => (format!("workers:{name}"), None),
            Self::User(name) => (name.clone(), None),
        };
        let hosts = hosts.into_iter().flatten().filter(|it| it.is_ascii()).cloned();
        let mut params = CertificateParams::new(Vec::from_iter(hosts)).expect(SOUND);
        params.distinguished_name = DistinguishedName::new();
        if !matches!(self, Self::User(_)) {
            params.distinguished_name.push(DnType::OrganizationName, ORGANIZATION);
        }
        params.distinguished_name.push(DnType::CommonName, name);
        (params.is_ca, params.use_authority_key_identifier_extension) = (IsCa::ExplicitNoCa, true);
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        params.extended_key_usages.extend(
            matches!(self, Self::Brokers(_)).then_some(ExtendedKeyUsagePurpose::ServerAuth),
        );
        params
    }
}

/// What is known of a certificate without parsing it.
#[derive(Serialize, Deserialize)]
struct Record {
    /// A digest of all that it was made from, and of itself.
    recipe: String,
    due: i64,
    #[serde(flatten)]
    issued: Issued,
}

/// A certificate with its key, as PEM.
pub(crate) struct Slot {
    pub certificate: String,
    pub key: String,
    record: Record,
}

pub(super) fn serial_number(hexadecimal: &str) -> Option<SerialNumber> {
    Some(SerialNumber::from_slice(&u128::from_str_radix(hexadecimal, 16).ok()?.to_be_bytes()))
}

impl Slot {
    /// The one in `present`, unless that is due, damaged, or not what would be issued now.
    pub(crate) fn fill(
        present: &Entries,
        authority: &Authority,
        holder: &Holder,
        validity: i64,
        now: i64,
    ) -> Self {
        let recipe = |certificate: &str, key: &str| {
            digest(&json!([authority.signer_name(), holder, validity, certificate, key]))
        };
        let is_current =
            |it: &Self| now < it.record.due && it.record.recipe == recipe(&it.certificate, &it.key);
        Self::read(present).filter(is_current).unwrap_or_else(|| {
            // Its first digit keeps it positive, and of one length.
            let serial = format!("4{}", &Secret::generate().expose()[1..]);
            let (mut params, key) = (holder.params(), KeyPair::generate().expect(SOUND));
            (params.not_before, params.not_after) =
                (moment!(now - SKEW_SECONDS), moment!(now + validity));
            params.serial_number = serial_number(&serial);
            let (certificate, key) = (
                params.signed_by(&key, &authority.signer()).expect(SOUND).pem(),
                key.serialize_pem(),
            );
            let issued = Issued { serial, expires: now + validity };
            Self {
                record: Record {
                    recipe: recipe(&certificate, &key),
                    due: now + validity / 3 * 2,
                    issued,
                },
                certificate,
                key,
            }
        })
    }

    pub(crate) fn read(entries: &Entries) -> Option<Self> {
        let record = serde_json::from_str(entries.get(RECORD)?).ok()?;
        Some(Self {
            certificate: entries.get(CERTIFICATE)?.into(),
            key: entries.get(KEY)?.into(),
            record,
        })
    }

    pub(crate) fn write(&self, entries: &mut Entries) {
        entries.set(CERTIFICATE, &self.certificate);
        entries.set(KEY, &self.key);
        entries.set(RECORD, json!(self.record).to_string());
    }

    pub(crate) fn issued(&self) -> &Issued {
        &self.record.issued
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_certificate_stays_until_it_is_due_or_something_about_it_changes() {
        let (authority, user) = (Authority::new(None, 0), |name: &str| Holder::User(name.into()));
        let (first, mut entries) =
            (Slot::fill(&Entries::default(), &authority, &user("a"), 900, 0), Entries::default());
        first.write(&mut entries);
        let stays = |entries: &Entries, authority: &Authority, name, validity, now| {
            Slot::fill(entries, authority, &user(name), validity, now).certificate
                == first.certificate
        };
        assert!(stays(&entries, &authority, "a", 900, 599));
        assert!(!stays(&entries, &authority, "a", 900, 600));
        assert!(!stays(&entries, &authority, "a", 9000, 0));
        assert!(!stays(&entries, &authority, "b", 900, 0));
        assert!(!stays(&entries, &Authority::new(None, 0), "a", 900, 0));
        entries.set(KEY, "damaged");
        assert!(!stays(&entries, &authority, "a", 900, 0));
    }
}
