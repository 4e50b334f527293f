//! `millrace drain`: asks this machine's broker or worker to hand over, and waits until it has.

use std::time::Duration;

use anyhow::{anyhow, bail};
use clap::Args;
use millrace_http::{CallError, Method, Server};
use millrace_metadata::Address;

#[derive(Args)]
pub(crate) struct Drain {
    /// Its http.listener, which takes a drain only over loopback
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8080", env = "MILLRACE_HTTP")]
    http: Address,
    /// How long to wait for its answer
    #[arg(long, value_name = "SECONDS", default_value_t = 120, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    timeout: u64,
}

impl Drain {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let (address, patience) = (&self.http, Duration::from_secs(self.timeout));
        let server: Server = address.to_string().parse()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let answer = runtime.block_on(server.call(Method::POST, "/drain", "", patience));
        runtime.shutdown_background();
        let answer = answer.map_err(|error| match error {
            CallError::Connect(_, cause) => {
                anyhow!("no broker or worker answers at {address}: {cause}; give its http.listener with --http")
            }
            error => error.into(),
        })?;
        let body = String::from_utf8_lossy(&answer.body);
        match answer.status.as_u16() {
            200 => println!("{}", body.trim_end()),
            403 | 503 => bail!("{}", body.trim_end()),
            _ => bail!("{address} is no http.listener of Millrace: it answered {}", answer.status),
        }
        Ok(())
    }
}
