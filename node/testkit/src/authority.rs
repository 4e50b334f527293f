//! A certificate authority, with its files in a temporary folder.

use std::fs;
use std::net::IpAddr;
use std::sync::atomic::{AtomicU64, Ordering};

use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, CertifiedIssuer,
    DistinguishedName, DnType, IsCa, KeyIdMethod, KeyPair, KeyUsagePurpose, RevokedCertParams,
    date_time_ymd,
};
use tempfile::TempDir;

const VALID: &str = "the parameters are valid";

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    issued: AtomicU64,
    folder: TempDir,
}

/// The paths of PEM files.
pub struct Certificate {
    pub key: String,
    pub chain: String,
    /// Both in one.
    pub store: String,
    serial: u64,
}

fn params(name: &str, addresses: &[IpAddr]) -> CertificateParams {
    let mut params =
        CertificateParams::new(Vec::from_iter(addresses.iter().map(IpAddr::to_string)))
            .expect(VALID);
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

impl Authority {
    pub fn new(name: &str) -> Self {
        let mut params = params(name, &[]);
        Self::mark(&mut params);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let issuer =
            CertifiedIssuer::self_signed(params, KeyPair::generate().expect(VALID)).expect(VALID);
        let folder = TempDir::with_prefix("millrace-ca-").expect("a temporary folder");
        let authority = Self { issuer, issued: AtomicU64::new(1), folder };
        authority.write("ca.pem", &authority.issuer.pem());
        authority
    }

    /// Makes a certificate a CA's.
    pub fn mark(params: &mut CertificateParams) {
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    }

    /// The path of its own certificate.
    pub fn file(&self) -> String {
        self.folder.path().join("ca.pem").display().to_string()
    }

    /// Replaces a file of its folder in one step, and returns the path.
    pub fn write(&self, name: &str, text: &str) -> String {
        let [draft, path] = ["draft", name].map(|name| self.folder.path().join(name));
        fs::write(&draft, text)
            .and_then(|()| fs::rename(&draft, &path))
            .expect("the folder is writable");
        path.display().to_string()
    }

    /// With the subject `CN=name`, for a client, or for a server at `addresses`.
    pub fn issue(&self, name: &str, addresses: &[IpAddr]) -> Certificate {
        self.issue_with(name, addresses, |_| ())
    }

    pub fn issue_with(
        &self,
        name: &str,
        addresses: &[IpAddr],
        change: impl FnOnce(&mut CertificateParams),
    ) -> Certificate {
        let (mut params, serial) =
            (params(name, addresses), self.issued.fetch_add(1, Ordering::Relaxed));
        (params.serial_number, params.use_authority_key_identifier_extension) =
            (Some(serial.into()), true);
        change(&mut params);
        let key = KeyPair::generate().expect(VALID);
        let (chain, key) =
            (params.signed_by(&key, &self.issuer).expect(VALID).pem(), key.serialize_pem());
        let write = |kind, text: &str| self.write(&format!("{serial}.{kind}.pem"), text);
        Certificate {
            key: write("key", &key),
            chain: write("chain", &chain),
            store: write("store", &(key + &chain)),
            serial,
        }
    }

    /// Writes the list of all that is revoked, always to the path that it returns.
    pub fn revoke(&self, certificates: &[&Certificate]) -> String {
        let revoked = certificates.iter().map(|it| RevokedCertParams {
            serial_number: it.serial.into(),
            revocation_time: date_time_ymd(2020, 1, 1),
            reason_code: None,
            invalidity_date: None,
        });
        let list = CertificateRevocationListParams {
            this_update: date_time_ymd(2020, 1, 1),
            next_update: date_time_ymd(2999, 1, 1),
            crl_number: self.issued.fetch_add(1, Ordering::Relaxed).into(),
            issuing_distribution_point: None,
            revoked_certs: revoked.collect(),
            key_identifier_method: KeyIdMethod::Sha256,
        };
        self.write(
            "revoked.pem",
            &list.signed_by(&self.issuer).and_then(|it| it.pem()).expect(VALID),
        )
    }
}
