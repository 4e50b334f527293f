//! The harness behind `cargo xtask` and the end-to-end tests.

pub mod build;
pub mod image;
pub mod kubernetes;
pub mod process;
pub mod tools;
pub mod wait;
