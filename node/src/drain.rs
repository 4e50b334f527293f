//! `millrace drain`: asks this machine's broker to hand over, and waits until it has.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use clap::Args;
use millrace_metadata::Address;

const ANSWER_BYTES_MAX: u64 = 64 << 10;

#[derive(Args)]
pub(crate) struct Drain {
    /// The broker's http.listener, which takes a drain only over loopback
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8080", env = "MILLRACE_HTTP")]
    http: Address,
    /// How long to wait for the broker's answer
    #[arg(long, value_name = "SECONDS", default_value_t = 120, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    timeout: u64,
}

impl Drain {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let address = &self.http;
        let mut socket =
            TcpStream::connect((address.host.as_str(), address.port)).map_err(|cause| {
                anyhow!(
                    "no broker answers at {address}: {cause}; give its http.listener with --http"
                )
            })?;
        socket.set_read_timeout(Some(Duration::from_secs(self.timeout)))?;
        let request = format!(
            "POST /drain HTTP/1.1\r\nHost: {address}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
        );
        let mut answer = String::new();
        socket
            .write_all(request.as_bytes())
            .and_then(|()| socket.take(ANSWER_BYTES_MAX).read_to_string(&mut answer))
            .map_err(|cause| {
                anyhow!("the broker at {address} gave no answer within {} s: {cause}", self.timeout)
            })?;
        let (head, body) = answer
            .split_once("\r\n\r\n")
            .with_context(|| format!("{address} did not answer in HTTP"))?;
        match head.split(' ').nth(1) {
            Some("200") => println!("{}", body.trim_end()),
            Some("403" | "503") => bail!("{}", body.trim_end()),
            _ => bail!(
                "{address} is no Millrace broker: it answered {}",
                head.lines().next().unwrap_or_default()
            ),
        }
        Ok(())
    }
}
