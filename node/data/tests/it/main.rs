//! Tests of the data model, the converters and the transforms.

mod cases;
mod limits;
mod notation;
mod random;
