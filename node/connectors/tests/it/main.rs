//! Drives each connector through its traits, as the worker does.

mod datagen;
mod file_sink;
mod file_source;
mod plugin;
mod rig;
