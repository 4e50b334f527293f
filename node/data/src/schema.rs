//! Describes values.

#[derive(Clone, Debug, PartialEq)]
pub struct Schema {}
