//! What decides who a client is.

use std::pin::pin;
use std::sync::LazyLock;
use std::task::{Context, Poll, Waker};

use millrace_security::sasl::scram::Salted;
use millrace_security::sasl::{Client, Jaas, Login, Mechanism, Server, Step, Users};
use millrace_security::{MappingRules, proxy};
use millrace_wire::access::{ScramCredential, ScramMechanism};

use crate::{Parser, choose, chosen, lines, texts};

const PASSWORD: &str = "pencil";
const SHA_256: ScramMechanism = ScramMechanism::Sha256;

/// The mechanism, and its tokens on a line each. Only the password makes a client the user.
pub(super) const CLIENT_TOKENS: Parser = Parser {
    name: "sasl-client-tokens",
    samples: || {
        let last = "c=biws,r=ab%,p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=";
        vec![
            chosen(0, format!("\0user\0{PASSWORD}")),
            chosen(1, format!("n,,n=user,r=ab\n{last}")),
            chosen(2, format!("y,a=u=2C=3D,n=u=2C=3D,r=ab,x=y\n{last}")),
        ]
    },
    check: |input| {
        static STORED: LazyLock<ScramCredential> =
            LazyLock::new(|| Salted::new(SHA_256, &PASSWORD.into()).credential());
        let Some((&mechanism, tokens)) = choose(&Mechanism::ALL, input) else { return false };
        let users = Users::new([("user".into(), PASSWORD.into())]);
        let stored = |_, user: &str| (user == "user").then(|| STORED.clone());
        let [first, last] = lines(tokens);
        match Server::new(mechanism, &users).step(first.as_bytes(), stored) {
            Ok(Step::Proven { user, .. }) => {
                assert_eq!((mechanism, &*user), (Mechanism::Plain, "user"));
                assert!(first.ends_with(&format!("\0user\0{PASSWORD}")));
            }
            Ok(Step::Challenge(challenge, server)) => {
                // `%` stands for the nonce, without which the proof is not looked at.
                let challenge = String::from_utf8(challenge).unwrap();
                let last = last.replace('%', &challenge.split(',').next().unwrap()[2..]);
                assert!(server.step(last.as_bytes(), stored).is_err(), "a guess is accepted");
            }
            Err(_) => return false,
        }
        true
    },
};

/// A challenge and a signature. No server is believed that does not know the password.
pub(super) const SERVER_TOKENS: Parser = Parser {
    name: "sasl-server-tokens",
    samples: || texts(&["r=%x,s=c2FsdA==,i=4096\nv=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="]),
    check: |input| {
        let mechanism = Mechanism::Scram(SHA_256);
        let login = Login { mechanism, user: "user".into(), password: PASSWORD.into() };
        let (mut client, opening) = Client::begin(&login);
        let (opening, [challenge, signature]) = (String::from_utf8(opening).unwrap(), lines(input));
        let challenge = challenge.replace('%', opening.rsplit_once("r=").unwrap().1);
        let Ok(proof) = client.step(challenge.as_bytes()) else { return false };
        assert!(proof.is_some() && client.step(signature.as_bytes()).is_err());
        true
    },
};

pub(super) const JAAS: Parser = Parser {
    name: "jaas",
    samples: || {
        texts(&[
            r#"a.b.PlainLoginModule required username="a" password='b\'\n' user_c=d;"#,
            "ScramLoginModule OPTIONAL\n  username = a ;",
        ])
    },
    check: |input| {
        let [text] = lines(input);
        let line = format!("PlainLoginModule required username=a password={};", Jaas::quote(&text));
        assert_eq!(line.parse::<Jaas>().unwrap().own().unwrap().1.expose(), text);
        text.parse::<Jaas>().map(|jaas| jaas.everybody()).is_ok()
    },
};

/// Rules, and a subject.
pub(super) const MAPPING_RULES: Parser = Parser {
    name: "mapping-rules",
    samples: || {
        texts(&[
            "RULE:^CN=(.*?),OU=a\\/b$/$1\\$x/L, DEFAULT\nCN=Ann,OU=a/b",
            "RULE:CN=(?<name>[a-z]+)/${name}@x/U\nCN=bob",
        ])
    },
    check: |input| {
        let [rules, subject] = lines(input);
        rules.parse::<MappingRules>().is_ok_and(|rules| rules.user(&subject).is_some())
    },
};

/// What follows a header is left for the next reader, and changes nothing.
pub(super) const PROXY_HEADERS: Parser = Parser {
    name: "proxy-headers",
    samples: || {
        texts(&[
            "PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\nrest",
            "PROXY TCP6 2001:db8::1 2001:db8::2 1 2\r\n",
            "PROXY UNKNOWN\r\n",
            "\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0caaaabbbbccddrest",
            "\r\n\r\n\0\r\nQUIT\n\x20\0\0\0",
        ])
    },
    check: |input| {
        let read = |mut bytes: &[u8]| {
            let polled =
                pin!(proxy::read(&mut bytes)).poll(&mut Context::from_waker(Waker::noop()));
            let Poll::Ready(client) = polled else { unreachable!("memory is always ready") };
            client.ok().map(|client| (client, bytes.len()))
        };
        let Some((client, left)) = read(input) else { return false };
        assert_eq!(read(&input[..input.len() - left]), Some((client, 0)));
        true
    },
};
