//! Keeps what was built from files in step with them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};

use super::Settings;
use super::material::Material;
use crate::SettingError;

/// Files are looked at when they are needed, and at most this often.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);
const FILE_BYTES_MAX: u64 = 4 << 20;

/// The contents of files, by the key that names them.
pub(super) type Files = BTreeMap<&'static str, Vec<u8>>;
type Build<T> = Box<dyn Fn(&Settings, Material) -> Result<T, SettingError> + Send + Sync>;

pub(super) struct Reloading<T> {
    settings: Settings,
    build: Build<T>,
    built: RwLock<Arc<T>>,
    /// When the files were last read, and what that gave.
    seen: Mutex<(Instant, Result<Files, SettingError>)>,
}

fn read(settings: &Settings) -> Result<Files, SettingError> {
    let contents = |path| {
        let mut bytes = Vec::new();
        match File::open(path)?.take(FILE_BYTES_MAX + 1).read_to_end(&mut bytes)? as u64 {
            ..=FILE_BYTES_MAX => Ok(bytes),
            _ => Err(io::Error::other(format!("it is larger than {FILE_BYTES_MAX} bytes"))),
        }
    };
    let failed = |key, path: &str, cause| match path.contains("-----BEGIN") {
        true => SettingError::new(key, "it takes the path of a file, not PEM text"),
        false => SettingError::new(key, format!("cannot read {path:.200}: {cause}")),
    };
    let files = settings.files();
    files
        .map(|(key, path)| Ok((key, contents(path).map_err(|it| failed(key, path, it))?)))
        .collect()
}

impl<T> Reloading<T> {
    pub(super) fn new(settings: Settings, build: Build<T>) -> Result<Self, SettingError> {
        let files = read(&settings)?;
        let built = build(&settings, Material::parse(&settings, &files)?)?;
        let seen = Mutex::new((Instant::now(), Ok(files)));
        Ok(Self { settings, build, built: RwLock::new(built.into()), seen })
    }

    /// Files that cannot be used, as in the middle of their renewal, leave the old ones in force.
    pub(super) fn current(&self) -> Arc<T> {
        if let Some(mut seen) = self.seen.try_lock()
            && seen.0.elapsed() >= LOOK_INTERVAL
        {
            let files = read(&self.settings);
            if files != seen.1 {
                self.rebuild(files.as_ref().map_err(Clone::clone));
            }
            *seen = (Instant::now(), files);
        }
        self.built.read().clone()
    }

    fn rebuild(&self, files: Result<&Files, SettingError>) {
        let material = files.and_then(|files| Material::parse(&self.settings, files));
        match material
            .and_then(Material::unexpired)
            .and_then(|material| (self.build)(&self.settings, material))
        {
            Ok(built) => {
                *self.built.write() = built.into();
                let files = Vec::from_iter(self.settings.files().map(|(_, path)| path)).join(", ");
                tracing::info!(files, "loaded new certificates");
            }
            Err(error) => tracing::warn!("keeping the old certificates: {error}"),
        }
    }
}
