//! A map that keeps the order of its entries.

use std::borrow::Cow;
use std::collections::hash_map::Entry;
use std::mem;

use foldhash::HashMap;

use crate::{Str, Value};

/// Up to so many keys, comparing each with each is quicker than hashing.
const FEW: usize = 16;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Map(Vec<(Value, Value)>);

impl Map {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &(Value, Value)> {
        self.0.iter()
    }

    pub fn into_entries(self) -> Vec<(Value, Value)> {
        self.0
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.position(key).map(|at| &self.0[at].1)
    }

    /// The value of a key, which is added with a null if it is missing.
    pub fn slot(&mut self, key: &Str) -> &mut Value {
        let at = self.position(key).unwrap_or_else(|| {
            self.0.push((Value::String(key.clone()), Value::Null));
            self.0.len() - 1
        });
        &mut self.0[at].1
    }

    pub fn remove(&mut self, key: &str) -> Option<Value> {
        self.position(key).map(|at| self.0.remove(at).1)
    }

    fn position(&self, key: &str) -> Option<usize> {
        self.0.iter().position(|(it, _)| it.as_str() == Some(key))
    }
}

/// A key that is repeated keeps its first place and its last value.
impl From<Vec<(Value, Value)>> for Map {
    fn from(mut entries: Vec<(Value, Value)>) -> Self {
        let repeats = repeats(&entries);
        if !repeats.is_empty() {
            let mut is_kept = vec![true; entries.len()];
            for (first, again) in repeats {
                entries[first].1 = mem::take(&mut entries[again].1);
                is_kept[again] = false;
            }
            let mut is_kept = is_kept.into_iter();
            entries.retain(|_| is_kept.next() == Some(true));
        }
        Self(entries)
    }
}

/// For each key that comes again, where it came first and where again.
fn repeats(entries: &[(Value, Value)]) -> Vec<(usize, usize)> {
    let keys = entries.iter().map(|(key, _)| key).enumerate();
    if entries.len() <= FEW {
        let first = |at: usize, key: &Value| entries[..at].iter().position(|(it, _)| it == key);
        return keys.filter_map(|(at, key)| Some((first(at, key)?, at))).collect();
    }
    let mut seen = HashMap::with_capacity_and_hasher(entries.len(), Default::default());
    keys.filter_map(|(at, key)| {
        let text = key.as_str().map_or_else(|| key.to_string().into(), Cow::Borrowed);
        match seen.entry((mem::discriminant(key), text)) {
            Entry::Occupied(first) => Some((*first.get(), at)),
            Entry::Vacant(place) => {
                place.insert(at);
                None
            }
        }
    })
    .filter(|&(first, again)| entries[first].0 == entries[again].0)
    .collect()
}
