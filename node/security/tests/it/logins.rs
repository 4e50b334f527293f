//! PLAIN and SCRAM between our two sides, and against the example of RFC 7677.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use fastrand::Rng;
use millrace_security::sasl::scram::Salted;
use millrace_security::sasl::{Client, Jaas, Login, Mechanism, Server, Step, Users};
use millrace_wire::access::ScramMechanism;
use ring::{digest, hmac};

/// The nonces are random on both of our sides, so the example is checked against the stored keys.
#[test]
fn a_credential_fits_the_proof_and_the_signature_of_rfc_7677() {
    const NONCE: &str = "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
    const SALT: &str = "W22ZaJ0SNY7soEsUEjb6gQ==";
    let signed = format!("n=user,r={},r={NONCE},s={SALT},i=4096,c=biws,r={NONCE}", &NONCE[..20]);
    let salt = STANDARD.decode(SALT).unwrap();
    let stored = Salted::with(ScramMechanism::Sha256, &"pencil".into(), salt, 4096).credential();
    let sign = |key| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), signed.as_bytes());
    assert_eq!(
        STANDARD.encode(sign(&stored.server_key)),
        "6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="
    );
    let mut key = STANDARD.decode("dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=").unwrap();
    key.iter_mut().zip(sign(&stored.stored_key).as_ref()).for_each(|(byte, mask)| *byte ^= mask);
    assert_eq!(digest::digest(&digest::SHA256, &key).as_ref(), stored.stored_key);
}

/// The user that both sides end up agreeing on. `tamper` sees every token, in either direction.
fn log_in(login: &Login, users: &Users, mut tamper: impl FnMut(&mut Vec<u8>)) -> Option<String> {
    let ((mut client, mut token), mut server) =
        (Client::begin(login), Server::new(login.mechanism, users));
    loop {
        tamper(&mut token);
        match server.step(&token, |_, _| None).ok()? {
            Step::Challenge(mut challenge, next) => {
                tamper(&mut challenge);
                (token, server) = (client.step(&challenge).ok()??, next);
            }
            Step::Proven { user, mut reply } => {
                tamper(&mut reply);
                return client.step(&reply).ok()?.is_none().then_some(user);
            }
        }
    }
}

#[test]
fn any_user_gets_in_with_the_password_and_not_without() {
    for (seed, mechanism) in (0..9).zip(Mechanism::ALL.into_iter().cycle()) {
        let mut rng = Rng::with_seed(seed);
        let pieces = ["a", "=", ",", "=2C", "=3D", "é", " ", "\"", "\\", "\n"];
        let mut text = || String::from_iter((0..5).map(|_| rng.choice(pieces).unwrap()));
        let (user, password) = (text(), text());
        let (quoted_user, quoted_password) = (Jaas::quote(&user), Jaas::quote(&password));
        let line =
            format!("ScramLoginModule required username={quoted_user} password={quoted_password};");
        let users = line.parse::<Jaas>().unwrap().everybody();
        let attempt = |user: &str, password: &str| {
            log_in(
                &Login { mechanism, user: user.into(), password: password.into() },
                &users,
                |_| {},
            )
        };
        assert_eq!(attempt(&user, &password).as_ref(), Some(&user), "seed {seed}");
        assert_eq!(attempt(&user, "other").or(attempt("other", &password)), None, "seed {seed}");
    }
}

#[test]
fn a_scram_exchange_with_any_token_changed_fails() {
    let users = Users::new([("user".into(), "pencil".into())]);
    let mechanism = Mechanism::Scram(ScramMechanism::Sha256);
    let login = Login { mechanism, user: "user".into(), password: "pencil".into() };
    for seed in 0..40 {
        let (mut rng, mut tokens) = (Rng::with_seed(seed), 0..);
        let tamper = |token: &mut Vec<u8>| {
            if tokens.next() == Some(seed % 4) {
                let at = rng.usize(..token.len());
                token[at] ^= 1 << rng.u8(..7);
            }
        };
        assert_eq!(log_in(&login, &users, tamper), None, "seed {seed}");
    }
}
