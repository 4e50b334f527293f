//! Logging in with a password, and staying so.

use millrace_wire::messages::sasl_authenticate::SaslAuthenticateRequest;
use millrace_wire::messages::sasl_handshake::SaslHandshakeRequest;

use super::*;

/// Runs PLAIN by hand, and returns the error and the length of the session.
fn plain_by_hand(client: &Client, user: &str) -> (ErrorCode, i64) {
    client.send(&SaslHandshakeRequest { mechanism: "PLAIN".into() });
    let response = client
        .send(&SaslAuthenticateRequest { auth_bytes: format!("\0{user}\0{user}-secret").into() });
    (response.error_code, response.session_lifetime_ms)
}

#[test]
fn each_mechanism_takes_the_right_password_and_no_other() {
    let mut it = Guarded::start(&[]);
    let odd = "a=b,c ü";
    ScramMechanism::ALL
        .iter()
        .for_each(|&mechanism| it.set_password(odd, mechanism, "pä,ss=secret"));
    it.broker.restart();
    for (mechanism, user, password) in [
        ("PLAIN", "alice", "alice-secret"),
        ("SCRAM-SHA-256", odd, "pä,ss=secret"),
        ("SCRAM-SHA-512", odd, "pä,ss=secret"),
    ] {
        assert!(is_served(&Client::with(&it.broker, &login(mechanism, user, password)).unwrap()));
        let [wrong, unknown] =
            [(user, "guess-secret"), ("nobody", password)].map(|(user, password)| {
                refusal(&it.broker, &login(mechanism, user, password)).replace(user, "")
            });
        assert!(wrong.contains("SASL_AUTHENTICATION_FAILED"), "{wrong}");
        assert_eq!(wrong, unknown, "the answer must not tell which users there are");
    }
    await_log(&it.broker, &["the password is wrong", "User:alice", "address=127."]);
    await_log(&it.broker, &["there is no such user", "User:nobody"]);
    assert!(!it.broker.log().contains("secret"));
}

#[test]
fn a_client_is_told_of_the_wrong_mechanism_or_protocol() {
    let it = Guarded::start(&["sasl.enabled.mechanisms=PLAIN"]);
    assert!(
        refusal(&it.broker, &login("SCRAM-SHA-512", "a", "b")).contains("the listener has PLAIN")
    );
    let (open, _) = start(&[]);
    assert!(refusal(&open, &plain("alice")).contains("the listener has no SASL"));
}

#[test]
fn the_first_scram_user_can_come_from_the_file_and_be_given_another_password() {
    let line = r#"ScramLoginModule required username="root" password="first";"#;
    let it = Guarded::start(&[&format!(
        "listener.name.plaintext.scram-sha-512.sasl.jaas.config={line}"
    )]);
    let enters =
        |password| Client::with(&it.broker, &login("SCRAM-SHA-512", "root", password)).is_ok();
    assert!(enters("first"));
    it.set_password("root", ScramMechanism::Sha512, "second");
    assert_eq!(["first", "second"].map(enters), [false, true]);
    it.set_password("root", ScramMechanism::Sha256, "third");
    block_on(it.admin.remove_password("root", ScramMechanism::Sha512)).unwrap();
    assert_eq!(["first", "second"].map(enters), [false, false]);
}

#[test]
fn a_producer_with_a_wrong_password_does_not_wait() {
    use millrace_client::producer::{Config, Record, SendError};
    let it = Guarded::start(&[]);
    let mut config = Config::default();
    config.options = options(&login("PLAIN", "root", "bad"));
    let outcome = block_on(async {
        let bootstrap = millrace_client::Address::from(it.broker.host().kafka()).into();
        millrace_client::Producer::new(bootstrap, config).unwrap().send(Record::to("t")).await.err()
    });
    assert!(matches!(outcome, Some(SendError::Refused(_))), "{outcome:?}");
}

#[test]
fn removing_a_password_ends_the_connections_that_rest_on_it() {
    let it = Guarded::start(&[]);
    it.set_password("carol", ScramMechanism::Sha256, "word");
    let carol = Client::with(&it.broker, &login("SCRAM-SHA-256", "carol", "word")).unwrap();
    assert!(is_served(&carol));
    block_on(it.admin.remove_password("carol", ScramMechanism::Sha256)).unwrap();
    until("the connection to end", || !is_served(&carol));
    await_log(&it.broker, &["its password has been withdrawn", "User:carol"]);
    let again = block_on(it.admin.remove_password("carol", ScramMechanism::Sha256));
    assert_eq!(again.unwrap_err().code(), Some(ErrorCode::RESOURCE_NOT_FOUND));
}

#[test]
fn a_session_ends_unless_its_client_logs_in_again() {
    let it = Guarded::start(&["connections.max.reauth.ms=3000"]);
    let (renewing, forgetful) = (it.client("alice"), Client::of(&it.broker));
    assert_eq!(plain_by_hand(&forgetful, "bob"), (ErrorCode::NONE, 3000));
    until("the session to end", || {
        assert!(is_served(&renewing));
        !is_served(&forgetful)
    });
    assert!(is_served(&renewing));
    await_log(&it.broker, &["its session has run out", "User:bob"]);
}

#[test]
fn a_connection_cannot_change_its_user() {
    let it = Guarded::start(&["connections.max.reauth.ms=600000"]);
    let client = Client::of(&it.broker);
    let outcomes = ["bob", "bob", "root"].map(|user| plain_by_hand(&client, user).0);
    assert_eq!(outcomes, [ErrorCode::NONE, ErrorCode::NONE, ErrorCode::SASL_AUTHENTICATION_FAILED]);
    assert!(!is_served(&client));
}

#[test]
fn a_token_out_of_turn_ends_the_connection() {
    let it = Guarded::start(&[]);
    let client = Client::of(&it.broker);
    let response = client.send(&SaslAuthenticateRequest { auth_bytes: "\0bob\0bob-secret".into() });
    assert_eq!(response.error_code, ErrorCode::ILLEGAL_SASL_STATE);
    assert!(!is_served(&client));

    // Half of SCRAM names a user, and must not make the connection that user's.
    let client = Client::of(&it.broker);
    client.send(&SaslHandshakeRequest { mechanism: "SCRAM-SHA-256".into() });
    assert!(
        client
            .send(&SaslAuthenticateRequest { auth_bytes: "n,,n=root,r=a".into() })
            .error_code
            .is_ok()
    );
    assert!(!is_served(&client));
}

#[test]
fn a_stranger_gets_little_room_and_little_time() {
    let mut it = Guarded::start(&[]);
    assert_eq!(Socket::to(it.broker.host().kafka()).send(&8193_u32.to_be_bytes()).receive(), None);
    await_log(&it.broker, &["claims 8193 bytes, and the limit is 8192"]);
    assert_eq!(it.client("root").create("t", 1, &[]).produce(sized(500_000)), Ok(0));

    it.broker.set("connection.handshake.timeout.ms", 50).restart();
    assert_eq!(Socket::to(it.broker.host().kafka()).receive(), None);
    await_log(&it.broker, &["connection.handshake.timeout.ms"]);
}
