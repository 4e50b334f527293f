//! Logins, the names of certificates, and meters. `node/parsers` gives the parsers damaged input.

mod logins;
mod meters;
mod principals;
