//! What must hold for each parser of outside input, whatever it is given. This crate's test damages
//! the samples from seeds, and `fuzz/` lets libFuzzer do so. The product never depends on it.

pub mod binary;
#[cfg(feature = "programs")]
pub mod programs;
pub mod text;

use std::fs;
use std::path::Path;

pub struct Parser {
    pub name: &'static str,
    /// Inputs that it accepts.
    pub samples: fn() -> Vec<Vec<u8>>,
    /// Panics if the parser misbehaves. Returns whether it has accepted the input.
    pub check: fn(&[u8]) -> bool,
}

/// Parsers that are fuzzed together. An input's first byte chooses among them.
pub struct Target {
    pub name: &'static str,
    pub parsers: &'static [Parser],
}

impl Target {
    pub fn run(&self, input: &[u8]) {
        if let Some((parser, rest)) = choose(self.parsers, input) {
            (parser.check)(rest);
        }
    }

    /// Writes the samples to where cargo-fuzz keeps this target's corpus in `package`.
    pub fn sow(&self, package: &str) {
        let corpus = Path::new(package).join("corpus").join(self.name);
        fs::create_dir_all(&corpus).unwrap();
        for (choice, parser) in self.parsers.iter().enumerate() {
            for (index, sample) in (parser.samples)().into_iter().enumerate() {
                let path = corpus.join(format!("{}-{index}", parser.name));
                fs::write(path, chosen(choice, sample)).unwrap();
            }
        }
    }
}

/// The item that the first byte picks, and the other bytes.
fn choose<'a, 'b, T>(items: &'a [T], input: &'b [u8]) -> Option<(&'a T, &'b [u8])> {
    let (&choice, rest) = input.split_first()?;
    Some((&items[usize::from(choice) % items.len()], rest))
}

/// The input for which [`choose`] picks the item at `index`.
fn chosen(index: usize, rest: impl AsRef<[u8]>) -> Vec<u8> {
    [&[index as u8], rest.as_ref()].concat()
}

fn texts(samples: &[&str]) -> Vec<Vec<u8>> {
    samples.iter().map(|&text| text.into()).collect()
}

/// The input as text, cut at its first line ends. Parts that it lacks are empty.
fn lines<const N: usize>(input: &[u8]) -> [String; N] {
    let text = String::from_utf8_lossy(input);
    let mut parts = text.splitn(N, '\n');
    std::array::from_fn(|_| parts.next().unwrap_or_default().into())
}
