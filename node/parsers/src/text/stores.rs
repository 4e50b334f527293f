//! Key stores and certificates.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use millrace_security::subject;
use millrace_security::tls::{Store, jks};

use crate::{Parser, lines, texts};

const CERTIFICATE: &str = include_str!("certificate.pem");

/// The certificates that are found are found again when they are written out.
pub(super) const PEM: Parser = Parser {
    name: "pem",
    samples: || texts(&[CERTIFICATE, &(section("PRIVATE KEY", b"k") + &section("X509 CRL", b"l"))]),
    check: |input| {
        let [text] = lines(input);
        // With a password, the input would choose how long its key takes to derive.
        let Ok(Store { certificates, .. }) = Store::from_pem(&text, None) else { return false };
        let again = String::from_iter(certificates.iter().map(|it| section("CERTIFICATE", it)));
        assert_eq!(Store::from_pem(&again, None).unwrap().certificates, certificates);
        true
    },
};

pub(super) const JKS: Parser = Parser {
    name: "jks",
    samples: || {
        let opening = b"\xfe\xed\xfe\xed\0\0\0\x02\0\0\0\x02";
        let entry = |kind| [&[0, 0, 0, kind, 0, 1, b'a'][..], &[0; 8]].concat();
        let key = [&b"\0\0\0\x34\x30\x81\x31\x30\0\x04\x2d"[..], &[7; 45], &[0, 0, 0, 1]].concat();
        let certificate = b"\0\x05X.509\0\0\0\x03der";
        let parts = [opening, &entry(1)[..], &key, certificate, &entry(2), certificate, &[0; 20]];
        vec![parts.concat()]
    },
    check: |input| {
        assert!(jks::parse(input, Some("password"), None).is_err(), "a digest was guessed");
        let Ok(store) = jks::parse(input, None, Some("password")) else { return false };
        assert!(store.key.is_none() && store.certificates.concat().len() < input.len());
        true
    },
};

pub(super) const SUBJECTS: Parser = Parser {
    name: "certificate-subjects",
    samples: || Store::from_pem(CERTIFICATE, None).unwrap().certificates,
    check: |input| subject(input).inspect(|name| assert!(!name.contains('\0'))).is_ok(),
};

fn section(label: &str, der: &[u8]) -> String {
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", STANDARD.encode(der))
}
