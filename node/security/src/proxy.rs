//! HAProxy's PROXY protocol, by which a load balancer names the client that it stands in for.

use std::io;
use std::net::SocketAddr;

use ppp::{v1, v2};
use tokio::io::{AsyncRead, AsyncReadExt};

/// The shortest header of either version has this many.
const FIRST_BYTES: usize = 15;
const TEXT_BYTES_MAX: usize = 107;
/// With room for the extensions that clouds add.
const BINARY_BYTES_MAX: usize = 4096;

fn invalid(cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("its PROXY header is not valid: {cause}"))
}

/// Reads a header of version 1 or 2, and not a byte more. `None` if the balancer speaks for itself,
/// as in a health check.
pub async fn read(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Option<SocketAddr>> {
    let mut header = vec![0; FIRST_BYTES];
    stream.read_exact(&mut header).await?;
    if header.starts_with(v2::PROTOCOL_PREFIX) {
        header.push(stream.read_u8().await?);
        let bytes = header.len() + usize::from(u16::from_be_bytes([header[14], header[15]]));
        if bytes > BINARY_BYTES_MAX {
            return Err(invalid(format!("it has over {BINARY_BYTES_MAX} bytes")));
        }
        header.resize(bytes, 0);
        stream.read_exact(&mut header[FIRST_BYTES + 1..]).await?;
        let parsed = v2::Header::try_from(&header[..]).map_err(invalid)?;
        return Ok(match (parsed.command, parsed.addresses) {
            (v2::Command::Proxy, v2::Addresses::IPv4(it)) => {
                Some((it.source_address, it.source_port).into())
            }
            (v2::Command::Proxy, v2::Addresses::IPv6(it)) => {
                Some((it.source_address, it.source_port).into())
            }
            _ => None,
        });
    }
    if !header.starts_with(b"PROXY ") {
        return Err(io::Error::other("it has sent no PROXY header, which this listener requires"));
    }
    while !header.ends_with(b"\r\n") && header.len() < TEXT_BYTES_MAX {
        header.push(stream.read_u8().await?);
    }
    if !header.is_ascii() || !header.ends_with(b"\r\n") {
        return Err(invalid(format!(
            "it is not a line of up to {TEXT_BYTES_MAX} ASCII characters"
        )));
    }
    Ok(match v1::Header::try_from(&header[..]).map_err(invalid)?.addresses {
        v1::Addresses::Tcp4(it) => Some((it.source_address, it.source_port).into()),
        v1::Addresses::Tcp6(it) => Some((it.source_address, it.source_port).into()),
        v1::Addresses::Unknown => None,
    })
}
