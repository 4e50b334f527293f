//! The client's side of one authentication.

use millrace_wire::access::{ScramCredential, ScramMechanism};

use super::Mechanism;
use super::scram::{self, Salted};
use crate::Secret;

/// No channel binding, and no other user to act as.
const HEADER: &str = "n,,";
const MALFORMED: &str = "the server's message is malformed";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Login {
    pub mechanism: Mechanism,
    pub user: String,
    pub password: Secret,
}

pub struct Client<'a> {
    login: &'a Login,
    nonce: String,
    /// What the server must end with, to show that it knows the password too.
    expected: Option<Secret>,
}

impl<'a> Client<'a> {
    /// With the first token.
    pub fn begin(login: &'a Login) -> (Self, Vec<u8>) {
        let client = Self { login, nonce: scram::nonce(), expected: None };
        let token = match login.mechanism {
            Mechanism::Plain => format!("\0{}\0{}", login.user, login.password.expose()),
            Mechanism::Scram(_) => format!("{HEADER}{}", client.opening()),
        };
        (client, token.into())
    }

    fn opening(&self) -> String {
        format!("n={},r={}", scram::escape(&self.login.user), self.nonce)
    }

    /// The next token, or `None` when all is done.
    pub fn step(&mut self, reply: &[u8]) -> Result<Option<Vec<u8>>, &'static str> {
        let reply = str::from_utf8(reply).map_err(|_| MALFORMED)?;
        match (self.login.mechanism, &self.expected) {
            (Mechanism::Plain, _) => Ok(None),
            (Mechanism::Scram(mechanism), None) => self.prove(mechanism, reply).map(Some),
            (Mechanism::Scram(_), Some(expected)) => match scram::attributes(reply, ["v"]) {
                Some([signature]) if expected.is(signature.as_bytes()) => Ok(None),
                _ => Err("the server does not know the password"),
            },
        }
    }

    fn prove(
        &mut self,
        mechanism: ScramMechanism,
        challenge: &str,
    ) -> Result<Vec<u8>, &'static str> {
        let [nonce, salt, iterations] =
            scram::attributes(challenge, ["r", "s", "i"]).ok_or(MALFORMED)?;
        let salt =
            scram::decode(salt).filter(|_| nonce.starts_with(&self.nonce)).ok_or(MALFORMED)?;
        let iterations =
            iterations.parse().ok().filter(|it| ScramCredential::ITERATIONS.contains(it));
        let iterations = iterations.ok_or("the server asks for too few or too many iterations")?;
        let salted = Salted::with(mechanism, &self.login.password, salt, iterations);
        let credential = salted.credential();
        let unsigned = format!("c={},r={nonce}", scram::encode(HEADER));
        let signed = format!("{},{challenge},{unsigned}", self.opening());
        let proof = scram::xor(
            &salted.client_key(),
            &scram::sign(mechanism, &credential.stored_key, &signed),
        );
        self.expected =
            Some(scram::encode(scram::sign(mechanism, &credential.server_key, &signed)).into());
        Ok(format!("{unsigned},p={}", scram::encode(proof)).into())
    }
}
