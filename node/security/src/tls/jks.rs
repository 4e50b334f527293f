//! Reads Java's own format of key stores.

use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY, SHA1_OUTPUT_LEN};

use super::Store;

/// With the format's version.
pub(super) const MAGIC: [u8; 8] = [0xfe, 0xed, 0xfe, 0xed, 0, 0, 0, 2];
const KEY_ENTRY: usize = 1;
const CERTIFICATE_ENTRY: usize = 2;
const DATE_BYTES: usize = 8;
const DAMAGED: &str = "it is a damaged JKS file";
/// The format mixes this into the digest of a file.
const WHITENER: &[u8] = b"Mighty Aphrodite";

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn take(&mut self, bytes: usize) -> Result<&'a [u8], &'static str> {
        self.0.split_off(..bytes).ok_or(DAMAGED)
    }

    fn number(&mut self, bytes: usize) -> Result<usize, &'static str> {
        Ok(self.take(bytes)?.iter().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    fn counted(&mut self, prefix_bytes: usize) -> Result<&'a [u8], &'static str> {
        let bytes = self.number(prefix_bytes)?;
        self.take(bytes)
    }

    fn certificate(&mut self) -> Result<Vec<u8>, &'static str> {
        let _kind = self.counted(2)?;
        Ok(self.counted(4)?.into())
    }

    /// The contents of the next value in DER.
    fn der(&mut self) -> Result<&'a [u8], &'static str> {
        let _tag = self.take(1)?;
        match self.number(1)? {
            bytes @ ..0x80 => self.take(bytes),
            long => self.counted((long - 0x80).min(4)),
        }
    }
}

fn digest(password: &str, parts: &[&[u8]]) -> Vec<u8> {
    let mut context = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
    password.encode_utf16().for_each(|unit| context.update(&unit.to_be_bytes()));
    parts.iter().for_each(|part| context.update(part));
    context.finish().as_ref().into()
}

/// As in Java, the file's digest is checked only if there is a `password`. Of several keys the first counts.
pub fn parse(
    bytes: &[u8],
    password: Option<&str>,
    key_password: Option<&str>,
) -> Result<Store, &'static str> {
    let (body, expected) = bytes.split_last_chunk::<SHA1_OUTPUT_LEN>().ok_or(DAMAGED)?;
    if password.is_some_and(|it| digest(it, &[WHITENER, body]) != expected) {
        return Err("its password is wrong, or it is damaged");
    }
    let (mut cursor, mut store, mut trusted) = (Cursor(body), Store::default(), Vec::new());
    cursor.take(MAGIC.len())?;
    for _ in 0..cursor.number(4)? {
        let (kind, _alias, _date) =
            (cursor.number(4)?, cursor.counted(2)?, cursor.take(DATE_BYTES)?);
        match kind {
            CERTIFICATE_ENTRY => trusted.push(cursor.certificate()?),
            KEY_ENTRY => {
                let sealed = cursor.counted(4)?;
                let chain = (0..cursor.number(4)?).map(|_| cursor.certificate());
                let chain = chain.collect::<Result<_, _>>()?;
                if store.certificates.is_empty() {
                    // A trust store may hold a key too, which nobody needs.
                    store.key = key_password.and_then(|password| unseal(sealed, password).ok());
                    store.certificates = chain;
                }
            }
            _ => return Err(DAMAGED),
        }
    }
    store.certificates.append(&mut trusted);
    Ok(store)
}

/// A salt, the key under a stream of chained digests, and a digest of the key.
fn unseal(sealed: &[u8], password: &str) -> Result<Vec<u8>, &'static str> {
    let mut envelope = Cursor(Cursor(sealed).der()?);
    let _algorithm = envelope.der()?;
    let mut contents = Cursor(envelope.der()?);
    let mut stream = contents.take(SHA1_OUTPUT_LEN)?.to_vec();
    let (text, expected) = contents.0.split_last_chunk::<SHA1_OUTPUT_LEN>().ok_or(DAMAGED)?;
    let mut key = Vec::new();
    for block in text.chunks(SHA1_OUTPUT_LEN) {
        stream = digest(password, &[&stream]);
        key.extend(block.iter().zip(&stream).map(|(byte, mask)| byte ^ mask));
    }
    if digest(password, &[&key]) == expected { Ok(key) } else { Err("the key's password is wrong") }
}
