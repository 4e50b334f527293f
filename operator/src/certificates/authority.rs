//! The CA, and its renewal in steps, so that nobody meets a certificate that it cannot yet trust.

use k8s_openapi::jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, DistinguishedName,
    DnType, IsCa, Issuer, KeyIdMethod, KeyPair, KeyUsagePurpose, RevokedCertParams,
};
use serde::{Deserialize, Serialize};

use super::leaf::serial_number;
use super::{SKEW_SECONDS, SOUND, moment};
use crate::resources::security::AuthorityStatus;
use crate::resources::user::Issued;

const YEAR: i64 = 365 * 24 * 3600;
const LIFE: i64 = 10 * YEAR;
/// It leaves room for the longest overlap, and then for the longest certificate.
const RENEWED_BEFORE: i64 = 2 * YEAR;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Ca {
    name: String,
    certificate: String,
    key: String,
    expires: i64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Renewal {
    /// The next is trusted, and does not sign yet.
    Introducing(Ca),
    /// The last signs no more, and is still trusted.
    Retiring(Ca),
}

/// It has keys, and so no `Debug`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Authority {
    signing: Ca,
    renewal: Option<Renewal>,
    /// When the renewal took its last step.
    since: i64,
    /// The last request for a renewal that has been taken up.
    asked: Option<String>,
}

fn params(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    params
}

impl Ca {
    fn new(now: i64) -> Self {
        // Clients find a CA by its name, so no two may share one.
        let name = format!("Millrace CA {}", millrace_client::Secret::generate().expose());
        let (mut params, key) = (params(&name), KeyPair::generate().expect(SOUND));
        (params.not_before, params.not_after) = (moment!(now - SKEW_SECONDS), moment!(now + LIFE));
        let certificate = params.self_signed(&key).expect(SOUND).pem();
        Self { name, certificate, key: key.serialize_pem(), expires: now + LIFE }
    }

    fn issuer(&self) -> Issuer<'static, KeyPair> {
        Issuer::new(params(&self.name), KeyPair::from_pem(&self.key).expect(SOUND))
    }
}

impl Authority {
    /// A request that a Cluster is created with was meant for its predecessor.
    pub(crate) fn new(asked: Option<&str>, now: i64) -> Self {
        Self { signing: Ca::new(now), renewal: None, since: now, asked: asked.map(Into::into) }
    }

    pub(super) fn decode(text: &str) -> Option<Self> {
        let authority: Self = serde_json::from_str(text).ok()?;
        let is_sound = authority.all().all(|ca| KeyPair::from_pem(&ca.key).is_ok());
        is_sound.then_some(authority)
    }

    /// Takes the next step of a renewal, if one is due. A request waits for the renewal before it.
    pub(crate) fn advance(&mut self, asked: Option<&str>, overlap: i64, now: i64) {
        let is_asked = asked.is_some() && asked != self.asked.as_deref();
        let has_waited = now >= self.since + overlap;
        self.renewal = match self.renewal.take() {
            None if is_asked || now >= self.signing.expires - RENEWED_BEFORE => {
                self.asked = asked.map(Into::into).or(self.asked.take());
                Some(Renewal::Introducing(Ca::new(now)))
            }
            Some(Renewal::Introducing(next)) if has_waited || now >= self.signing.expires => {
                Some(Renewal::Retiring(std::mem::replace(&mut self.signing, next)))
            }
            Some(Renewal::Retiring(_)) if has_waited => None,
            unchanged => return self.renewal = unchanged,
        };
        self.since = now;
    }

    fn all(&self) -> impl Iterator<Item = &Ca> {
        let other =
            self.renewal.iter().map(|(Renewal::Introducing(ca) | Renewal::Retiring(ca))| ca);
        [&self.signing].into_iter().chain(other)
    }

    /// The certificates to trust, as PEM.
    pub(crate) fn bundle(&self) -> String {
        self.all().map(|ca| &*ca.certificate).collect()
    }

    pub(super) fn signer_name(&self) -> &str {
        &self.signing.name
    }

    pub(super) fn signer(&self) -> Issuer<'static, KeyPair> {
        self.signing.issuer()
    }

    /// One list from each trusted CA, as PEM.
    pub(super) fn revocation_lists(&self, revoked: &[Issued], now: i64) -> String {
        let list = |ca: &Ca| {
            let revoked = revoked.iter().filter_map(|it| {
                let serial_number = serial_number(&it.serial)?;
                Some(RevokedCertParams {
                    serial_number,
                    revocation_time: moment!(now),
                    reason_code: None,
                    invalidity_date: None,
                })
            });
            let list = CertificateRevocationListParams {
                this_update: moment!(now - SKEW_SECONDS),
                next_update: moment!(now + LIFE),
                crl_number: (now as u64).into(),
                issuing_distribution_point: None,
                revoked_certs: revoked.collect(),
                key_identifier_method: KeyIdMethod::Sha256,
            };
            list.signed_by(&ca.issuer()).and_then(|it| it.pem()).expect(SOUND)
        };
        self.all().map(list).collect()
    }

    pub(crate) fn status(&self) -> AuthorityStatus {
        AuthorityStatus {
            expires: Timestamp::from_second(self.signing.expires).unwrap_or_default().to_string(),
            renewal: self.renewal.as_ref().map(|it| match it {
                Renewal::Introducing(_) => "Introducing".into(),
                Renewal::Retiring(_) => "Retiring".into(),
            }),
            last_renewal: self.asked.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The trusted CAs by the order of their appearance, the one that signs first.
    fn course(steps: &[(i64, Option<&str>)]) -> Vec<String> {
        let (mut authority, mut seen) = (Authority::new(Some("old"), 0), Vec::new());
        let step = |&(now, asked): &(i64, Option<&str>)| {
            authority.advance(asked, 100, now);
            authority = Authority::decode(&serde_json::to_string(&authority).unwrap()).unwrap();
            let letter = |ca: &Ca| {
                seen.extend((!seen.contains(&ca.name)).then(|| ca.name.clone()));
                char::from(b'a' + seen.iter().position(|it| *it == ca.name).unwrap() as u8)
            };
            authority.all().map(letter).collect()
        };
        steps.iter().map(step).collect()
    }

    #[test]
    fn a_new_ca_is_trusted_before_it_signs_and_the_old_one_afterwards() {
        let due = LIFE - RENEWED_BEFORE;
        let times = [due - 1, due, due + 99, due + 100, due + 199, due + 200, due + 999];
        assert_eq!(course(&times.map(|now| (now, None))), ["a", "ab", "ab", "ba", "ba", "b", "b"]);
    }

    #[test]
    fn each_request_renews_once_and_waits_for_the_renewal_before() {
        let [old, one, two] = [Some("old"), Some("1"), Some("2")];
        let steps = [
            (1, old),
            (2, one),
            (102, two),
            (202, two),
            (203, two),
            (303, None),
            (403, two),
            (999, two),
        ];
        assert_eq!(course(&steps), ["a", "ab", "ba", "b", "bc", "cb", "c", "c"]);
    }

    #[test]
    fn an_expired_ca_is_replaced_without_waiting() {
        assert_eq!(course(&[(0, None), (LIFE, None), (LIFE + 1, None)]), ["a", "ab", "ba"]);
    }
}
