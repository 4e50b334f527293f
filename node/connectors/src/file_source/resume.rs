//! Finds where a stored place is now, since its file may have been rotated.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use millrace_connect::{Access, Roots};

use super::place::{Place, read};

const NEIGHBOURS_MAX: usize = 10_000;
const SCAN_BYTES: usize = 256 << 10;

/// The place in this file, unless it is another file than the place was taken in.
pub(super) async fn within(file: &File, place: Place) -> io::Result<Option<Place>> {
    if place.is_of(file)? && place.is_between_lines(file)? {
        return Ok(Some(place));
    }
    if place.fingerprint.is_some() {
        return Ok(None);
    }
    let Some(position) = after_characters(file, place.position).await? else { return Ok(None) };
    let place = Place { position, ..place };
    Ok(place.is_between_lines(file)?.then_some(place))
}

/// Kafka's connector counts its position in Java's characters, which are UTF-16 units.
async fn after_characters(file: &File, characters: u64) -> io::Result<Option<u64>> {
    let (mut position, mut counted) = (0, 0);
    while characters <= file.metadata()?.len() {
        let bytes = read(file, position, SCAN_BYTES)?;
        if bytes.is_empty() {
            break;
        }
        for byte in bytes {
            position += 1;
            counted += match byte {
                0x80..0xc0 => 0,
                0xf0.. => 2,
                _ => 1,
            };
            if counted >= characters {
                return Ok(Some(position));
            }
        }
        tokio::task::yield_now().await;
    }
    Ok(None)
}

/// The file that `path` was renamed or copied to, such as `app.log.1` or `app-2.log` for `app.log`.
pub(super) fn rotated(roots: &Roots, path: &Path, place: Place) -> Option<File> {
    place.fingerprint?;
    let real = roots.resolve(path).ok()?;
    let stem = real.file_stem()?.as_encoded_bytes();
    let neighbours = fs::read_dir(roots.resolve(real.parent()?).ok()?).ok()?.take(NEIGHBOURS_MAX);
    let holds_place =
        |file: &File| Ok::<_, io::Error>(place.is_of(file)? && place.is_between_lines(file)?);
    neighbours
        .flatten()
        .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(stem))
        .filter(|entry| entry.path() != real)
        .filter_map(|entry| roots.open(&entry.path(), Access::Read).ok())
        .filter(|file| holds_place(file).unwrap_or(false))
        .max_by_key(|file| file.metadata().map_or(0, |it| it.len()))
}
