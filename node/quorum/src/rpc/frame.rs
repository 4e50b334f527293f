//! A length, then a value in postcard's encoding.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt};

/// Several times the snapshot of the largest cluster.
pub(super) const FRAME_BYTES_MAX: u32 = 128 << 20;

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut frame = postcard::to_extend(value, vec![0; 4]).expect("these types always serialize");
    let length = u32::try_from(frame.len() - 4).unwrap_or(u32::MAX);
    frame[..4].copy_from_slice(&length.to_be_bytes());
    frame
}

/// Memory follows the bytes that arrive, not the length that is claimed.
pub(super) async fn read<T: DeserializeOwned>(
    stream: &mut (impl AsyncRead + Unpin),
    bytes_max: u32,
) -> io::Result<T> {
    let length = stream.read_u32().await?;
    if length > bytes_max {
        return Err(io::Error::other(format!(
            "a frame of {length} bytes is over the limit of {bytes_max}"
        )));
    }
    let mut frame = Vec::new();
    stream.take(length.into()).read_to_end(&mut frame).await?;
    postcard::from_bytes(&frame).map_err(io::Error::other)
}
