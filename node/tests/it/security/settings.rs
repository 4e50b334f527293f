//! Mistakes in the settings of security, and the secrets among those.

use millrace_testkit::Authority;

use super::*;

#[test]
fn a_listener_that_cannot_be_protected_stops_the_start() {
    let authority = Authority::new("ca");
    let [own, other] = ["a", "b"].map(|name| authority.issue(name, &[]));
    let store = format!("ssl.keystore.location={}", own.store);
    let halves = [
        format!("ssl.key.location={}", own.key),
        format!("ssl.certificate.location={}", other.chain),
    ];
    for (protocol, settings, culprit) in [
        ("SSL", &[][..], "TLS needs a certificate"),
        ("SSL", &["ssl.keystore.location=/no/such"], "cannot read /no/such"),
        ("SSL", &[&halves[0], &halves[1]], "does not belong to the private key"),
        ("SSL", &[&store, "ssl.client.auth=required"], "need a CA"),
        ("SSL", &[&store, "ssl.enabled.protocols=TLSv1.1"], "TLSv1.2 or TLSv1.3"),
        ("SSL", &[&store, "ssl.principal.mapping.rules=RULE:(/x/"], "ssl.principal.mapping.rules"),
        (
            "SSL",
            &["ssl.keystore.key=top-secret", "ssl.keystore.certificate.chain=x"],
            "it is not PEM",
        ),
        ("TLS", &[], "expected PLAINTEXT, SSL"),
        ("SASL_PLAINTEXT", &["sasl.enabled.mechanisms=PLAIN"], "PLAIN needs users"),
        (
            "SASL_PLAINTEXT",
            &["sasl.jaas.config=ScramLoginModule required password=\"top-secret"],
            "a quote is not closed",
        ),
        ("PLAINTEXT", &["super.users=alice"], "expected User:NAME"),
        ("PLAINTEXT", &["super.users=User:a,User:b"], "with semicolons"),
        ("SSL", &["ssl.keystore.location=-----BEGIN top-secret"], "not PEM text"),
        (
            "PLAINTEXT",
            &["listener.name.plaintext.ssl.keystore.pasword=top-secret"],
            "the nearest is ssl.keystore.password",
        ),
        ("PLAINTEXT", &["top-secretMIGHAgEAMBMGByqGSM49AgEGCCqGSM49AwEHBG0="], "backslash"),
    ] {
        let mut broker = broker_with(protocol);
        settings.iter().map(|it| pair(it)).for_each(|(key, value)| _ = broker.set(key, value));
        broker.spawn(broker.command());
        assert_eq!(broker.process().wait().code(), Some(1));
        assert!(
            broker.log().contains(culprit) && !broker.log().contains("top-secret"),
            "{culprit}"
        );
    }
}

#[test]
fn no_secret_is_described() {
    let it = Guarded::start(&[
        "ssl.keystore.password=top-secret",
        &format!("sasl.jaas.config={PLAIN_USERS}"),
        "log.level=trace",
    ]);
    let root = it.client("root");
    let password = root.config((BROKER, "0"), "ssl.keystore.password");
    assert_eq!((password.value, password.is_sensitive), (None, true));
    let shown =
        format!("{:?} {} {}", root.describe((BROKER, "0")), it.broker.status(), it.broker.log());
    assert!(!shown.contains("-secret"));
}

#[test]
fn an_open_controller_listener_beside_a_guarded_one_is_warned_of() {
    await_log(&Guarded::start(&[]).broker, &["can act as a broker"]);
}
