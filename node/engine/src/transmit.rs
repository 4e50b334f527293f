//! Sends frames to a socket, with large record sets going straight from the page cache.

use std::io::{self, IoSlice};
use std::time::Duration;

use bytes::{Buf, Bytes};
use millrace_wire::{Chunk, FileRange};
use rustix::net::{SendAncillaryBuffer, SendFlags};
use tokio::io::Interest;
use tokio::net::TcpStream;

/// Below this, reading a range and sending it along with its neighbours beats a call of its own.
const COPIED_RANGE_BYTES_MAX: usize = 16 << 10;
const GATHERED_BYTES_MAX: usize = 256 << 10;
/// Under the kernel's limit for one vectored write.
const GATHERED_PIECES_MAX: usize = 512;

/// Fails if the peer takes nothing for as long as `patience`.
pub async fn transmit(
    socket: &TcpStream,
    chunks: impl Iterator<Item = Chunk>,
    patience: Duration,
) -> io::Result<()> {
    let sender = Sender { socket, patience };
    let (mut gathered, mut gathered_bytes) = (Vec::new(), 0);
    for chunk in chunks {
        let bytes = match chunk {
            Chunk::Bytes(bytes) => bytes,
            Chunk::File(range) if range.len <= COPIED_RANGE_BYTES_MAX => range.read()?,
            Chunk::File(range) => {
                sender.write(&mut gathered, SendFlags::MORE).await?;
                gathered_bytes = 0;
                sender.send_file(range).await?;
                continue;
            }
        };
        gathered_bytes += bytes.len();
        gathered.push(bytes);
        if gathered.len() >= GATHERED_PIECES_MAX || gathered_bytes >= GATHERED_BYTES_MAX {
            sender.write(&mut gathered, SendFlags::empty()).await?;
            gathered_bytes = 0;
        }
    }
    sender.write(&mut gathered, SendFlags::empty()).await
}

struct Sender<'a> {
    socket: &'a TcpStream,
    patience: Duration,
}

impl Sender<'_> {
    /// Writes all of `pieces`, and leaves it empty.
    async fn write(&self, pieces: &mut Vec<Bytes>, flags: SendFlags) -> io::Result<()> {
        let flags = flags | SendFlags::NOSIGNAL;
        while !pieces.is_empty() {
            let mut sent = self
                .when_writable(|| match pieces.as_slice() {
                    [only] => rustix::net::send(self.socket, only, flags),
                    pieces => {
                        let slices: Vec<_> =
                            pieces.iter().map(|piece| IoSlice::new(piece)).collect();
                        rustix::net::sendmsg(
                            self.socket,
                            &slices,
                            &mut SendAncillaryBuffer::default(),
                            flags,
                        )
                    }
                })
                .await?;
            pieces.retain_mut(|piece| {
                let taken = sent.min(piece.len());
                piece.advance(taken);
                sent -= taken;
                !piece.is_empty()
            });
        }
        Ok(())
    }

    async fn send_file(
        &self,
        FileRange { file, mut position, mut len }: FileRange,
    ) -> io::Result<()> {
        while len > 0 {
            match self
                .when_writable(|| {
                    rustix::fs::sendfile(self.socket, &*file, Some(&mut position), len)
                })
                .await?
            {
                0 => return Err(io::Error::other("the log was cut while it was being sent")),
                sent => len -= sent,
            }
        }
        Ok(())
    }

    async fn when_writable(
        &self,
        mut send: impl FnMut() -> rustix::io::Result<usize>,
    ) -> io::Result<usize> {
        loop {
            match self
                .socket
                .try_io(Interest::WRITABLE, || Ok(rustix::io::retry_on_intr(&mut send)?))
            {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    tokio::time::timeout(self.patience, self.socket.writable()).await??;
                }
                sent => return sent,
            }
        }
    }
}
