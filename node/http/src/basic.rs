//! HTTP's Basic authentication, with the users in a file.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use axum::http::HeaderValue;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use millrace_properties::{Properties, ReadError};
use millrace_security::Secret;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

/// The file is looked at when it is needed, and at most this often.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

/// The value of an `Authorization` header.
pub fn header(user: &str, password: &Secret) -> HeaderValue {
    let text = format!("Basic {}", STANDARD.encode(format!("{user}:{}", password.expose())));
    let mut value = HeaderValue::try_from(text).expect("base64 fits a header");
    value.set_sensitive(true);
    value
}

/// The user and the password in such a value.
pub fn parse(header: &[u8]) -> Option<(String, Secret)> {
    let (scheme, token) = str::from_utf8(header).ok()?.trim().split_once(' ')?;
    let bytes =
        STANDARD.decode(token.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    let (user, password) = str::from_utf8(&bytes).ok()?.split_once(':')?;
    Some((user.into(), password.into()))
}

/// A properties file of `USER: PASSWORD`, as Kafka Connect's PropertyFileLoginModule takes it.
#[derive(Debug)]
pub struct Users {
    path: PathBuf,
    /// In the order of the file. There is at least one.
    known: Mutex<(Instant, Vec<(String, Secret)>)>,
}

fn read(path: &Path) -> Result<Vec<(String, Secret)>, ReadError> {
    let mut file = Properties::default();
    file.read(path)?;
    let mut entries = Vec::from_iter(file.entries);
    entries.sort_by_key(|(_, entry)| entry.order);
    let fault = |origin| ReadError::Syntax { origin, cause: "expected USER: PASSWORD".into() };
    if let Some((_, entry)) =
        entries.iter().find(|(user, it)| user.is_empty() || it.value.is_empty())
    {
        return Err(fault(entry.origin.clone()));
    } else if entries.is_empty() {
        return Err(fault(path.display().to_string()));
    }
    Ok(entries.into_iter().map(|(user, entry)| (user, entry.value.into())).collect())
}

impl Users {
    pub fn open(path: &Path) -> Result<Self, ReadError> {
        Ok(Self { known: Mutex::new((Instant::now(), read(path)?)), path: path.into() })
    }

    /// A file that cannot be used leaves the old users in force.
    fn current(&self) -> MappedMutexGuard<'_, [(String, Secret)]> {
        let mut known = self.known.lock();
        if known.0.elapsed() >= LOOK_INTERVAL {
            known.0 = Instant::now();
            match read(&self.path) {
                Ok(users) => known.1 = users,
                Err(error) => tracing::warn!("keeping the old passwords: {error}"),
            }
        }
        MutexGuard::map(known, |(_, users)| &mut users[..])
    }

    pub fn admits(&self, user: &str, password: &Secret) -> bool {
        // Every password is compared, so that the time does not tell which users there are.
        self.current()
            .iter()
            .fold(false, |found, (name, own)| found | ((name == user) & (own == password)))
    }

    /// The [`header`] of the file's first user.
    pub fn first(&self) -> HeaderValue {
        let (user, password) = &self.current()[0];
        header(user, password)
    }
}
