//! Tests of frames and batches through the public interface.

mod batches;
mod codecs;
mod frames;
