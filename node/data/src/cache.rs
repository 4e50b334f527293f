//! Remembers what has been derived from schemas.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;

use crate::{DataError, Schema};

/// Knows a schema by its address, and keeps it so that no other gets that address. When it is full
/// it starts afresh.
pub(crate) struct Derived<T> {
    entries: HashMap<usize, (Arc<Schema>, T)>,
    entries_max: usize,
}

impl<T> Default for Derived<T> {
    fn default() -> Self {
        Self::new(64)
    }
}

impl<T> Derived<T> {
    pub(crate) fn new(entries_max: usize) -> Self {
        Self { entries: HashMap::default(), entries_max }
    }

    pub(crate) fn get(
        &mut self,
        schema: &Arc<Schema>,
        derive: impl FnOnce() -> Result<T, DataError>,
    ) -> Result<&T, DataError> {
        let address = Arc::as_ptr(schema).addr();
        if self.entries.len() >= self.entries_max && !self.entries.contains_key(&address) {
            self.clear();
        }
        let (_, derived) = match self.entries.entry(address) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert((schema.clone(), derive()?)),
        };
        Ok(derived)
    }

    pub(crate) fn clear(&mut self) {
        self.entries.clear();
    }
}
