//! How much the coordinators of one broker may hold together.

use std::ops::Add;

use millrace_metadata::config::Layers;

/// Groups or transactional ids, and about the memory that they take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub count: usize,
    pub bytes: usize,
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { count: self.count + other.count, bytes: self.bytes + other.bytes }
    }
}

/// A broker key, and its value.
pub type Limit = (&'static str, usize);

/// It refuses only growth that a client asks for: never what is loaded, replaced or deleted.
#[derive(Clone, Copy, Debug)]
pub struct Cap {
    pub count: Limit,
    pub bytes: Limit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the coordinator is full, since {} is {}", .0.0, .0.1)]
pub struct Full(pub Limit);

impl Cap {
    pub const NONE: Self = Self { count: ("", usize::MAX), bytes: ("", usize::MAX) };

    /// Newcomers get three quarters of the memory, so that a flood of them leaves the others room.
    pub fn admit(&self, used: Usage, is_new: bool, growth_bytes: usize) -> Result<(), Full> {
        let bytes_max = if is_new { self.bytes.1 / 4 * 3 } else { self.bytes.1 };
        if is_new && used.count >= self.count.1 {
            Err(Full(self.count))
        } else if growth_bytes > 0 && used.bytes + growth_bytes > bytes_max {
            Err(Full(self.bytes))
        } else {
            Ok(())
        }
    }

    /// Memory has no bound unless its key is set.
    pub(crate) fn resolve(layers: Layers<'_>, [count, bytes]: [&'static str; 2]) -> Self {
        let limit = |key| (key, layers.number(key).map_or(usize::MAX, |number| number as usize));
        Self { count: limit(count), bytes: limit(bytes) }
    }
}
