//! Cuts the bytes of a connection into request frames, within the memory budget.

use std::io;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio::io::AsyncReadExt;
use tokio::net::tcp::ReadHalf;
use tokio::sync::SemaphorePermit;
use tokio::time::Instant;

use crate::budget::Budget;

const PREFIX_BYTES: usize = 4;
const READ_BYTES_MIN: usize = 2 << 10;
/// The most that a connection buffers without drawing on the budget.
const SMALL_BYTES_MAX: usize = 64 << 10;
/// How long a large frame may hold its share of the budget while it arrives.
const ARRIVAL_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub(crate) enum FrameError {
    #[error("the client closed it")]
    Closed,
    #[error("the client speaks TLS, and this listener does not")]
    Tls,
    #[error("a request claims {claimed} bytes, and the limit is {limit}")]
    Size { claimed: i32, limit: usize },
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub(crate) struct Frame<'a> {
    pub(crate) bytes: Bytes,
    pub(crate) room: Option<SemaphorePermit<'a>>,
}

pub(crate) struct Frames<'a> {
    socket: ReadHalf<'a>,
    budget: &'a Budget,
    bytes_max: usize,
    buffer: BytesMut,
    /// How much to ask for next, going by the last frame.
    read_bytes: usize,
    /// The room for the large frame that is arriving, and when it must be here.
    large: Option<(SemaphorePermit<'a>, Instant)>,
}

impl<'a> Frames<'a> {
    pub(crate) fn new(socket: ReadHalf<'a>, budget: &'a Budget, bytes_max: usize) -> Self {
        let bytes_max = bytes_max.min(budget.frame_bytes_max());
        Self {
            socket,
            budget,
            bytes_max,
            buffer: BytesMut::new(),
            read_bytes: READ_BYTES_MIN,
            large: None,
        }
    }

    /// The size of the frame at the front, with its prefix.
    fn next_size(&self) -> Result<Option<usize>, FrameError> {
        let Some(&prefix) = self.buffer.first_chunk::<PREFIX_BYTES>() else { return Ok(None) };
        let claimed = i32::from_be_bytes(prefix);
        match usize::try_from(claimed) {
            Ok(size) if size <= self.bytes_max => Ok(Some(PREFIX_BYTES + size)),
            _ if prefix[..2] == [0x16, 0x03] => Err(FrameError::Tls),
            _ => Err(FrameError::Size { claimed, limit: self.bytes_max }),
        }
    }

    /// The next frame, if all of it has been read.
    pub(crate) fn take(&mut self) -> Result<Option<Frame<'a>>, FrameError> {
        let Some(size) = self.next_size()?.filter(|&size| size <= self.buffer.len()) else {
            return Ok(None);
        };
        let room = self.large.take().map(|(room, _)| room);
        let mut bytes = if room.is_some() {
            // Nothing was read past it, so its memory goes with it.
            self.read_bytes = READ_BYTES_MIN;
            std::mem::take(&mut self.buffer)
        } else {
            self.read_bytes = (size * 4).clamp(READ_BYTES_MIN, SMALL_BYTES_MAX);
            self.buffer.split_to(size)
        };
        bytes.advance(PREFIX_BYTES);
        Ok(Some(Frame { bytes: bytes.freeze(), room }))
    }

    /// Reads more, or gets the room for a large frame and so a new `deadline`. Call it once `take`
    /// has no frame. Dropping the future loses nothing.
    pub(crate) async fn fill(&mut self) -> Result<(), FrameError> {
        let size = self.next_size()?.unwrap_or(0);
        let missing = size.saturating_sub(self.buffer.len());
        if size <= SMALL_BYTES_MAX {
            return self.read(missing.max(self.read_bytes)).await;
        }
        if self.large.is_some() {
            return self.read(missing).await;
        }
        let room = self.budget.reserve(size - PREFIX_BYTES).await;
        self.large = Some((room, Instant::now() + ARRIVAL_TIMEOUT));
        let mut own = BytesMut::with_capacity(size);
        own.extend_from_slice(&self.buffer);
        self.buffer = own;
        Ok(())
    }

    async fn read(&mut self, bytes: usize) -> Result<(), FrameError> {
        self.buffer.reserve(bytes);
        match self.socket.read_buf(&mut (&mut self.buffer).limit(bytes)).await? {
            0 => Err(FrameError::Closed),
            _ => Ok(()),
        }
    }

    /// Resolves if the client goes away, reading ahead a little to find out.
    pub(crate) async fn closed(&mut self) -> FrameError {
        while self.buffer.len() < SMALL_BYTES_MAX {
            if let Err(error) = self.read(READ_BYTES_MIN).await {
                return error;
            }
        }
        std::future::pending().await
    }

    /// When the large frame that is arriving must be complete.
    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.large.as_ref().map(|&(_, deadline)| deadline)
    }
}
