//! Changes, routes or drops single records.

use crate::config::{Class, Problems, Settings};
use crate::{DataError, Record};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Keep,
    Drop,
}

/// Each task has its own, so it may keep caches.
pub trait Transform: Send {
    /// After an error the record is of no more use.
    fn apply(&mut self, record: &mut Record) -> Result<Verdict, DataError>;
}

pub trait Predicate: Send {
    fn holds(&self, record: &Record) -> bool;
}

pub type TransformClass = Class<fn(&Settings) -> Result<Box<dyn Transform>, Problems>>;
pub type PredicateClass = Class<fn(&Settings) -> Result<Box<dyn Predicate>, Problems>>;

pub fn transforms() -> impl Iterator<Item = &'static TransformClass> {
    [].iter()
}

pub fn predicates() -> impl Iterator<Item = &'static PredicateClass> {
    [].iter()
}
