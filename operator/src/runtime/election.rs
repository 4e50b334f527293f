//! Leader election on a Lease, by client-go's rules.
//!
//! Expiry is measured on the local clock from when a change was seen, so skew between machines
//! does not matter, and a leader that cannot renew stops before anyone else may start.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::time::{Instant, sleep, timeout, timeout_at};

const LEASE_DURATION: Duration = Duration::from_secs(15);
/// Shorter than the lease, so that the old leader has stopped by the time it expires.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY_PERIOD: Duration = Duration::from_secs(2);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Lost {
    #[error("another replica took over the lease")]
    Taken,
    #[error("could not renew the lease for {RENEW_DEADLINE:?}")]
    Expired,
}

pub(crate) struct Election {
    api: Api<Lease>,
    name: String,
    candidate: Candidate,
    /// When the last claim that succeeded was begun.
    renewed: Instant,
}

impl Election {
    pub(crate) fn new(client: Client, name: String, identity: String) -> Self {
        let candidate = Candidate { identity, seen: None };
        Self { api: Api::default_namespaced(client), name, candidate, renewed: Instant::now() }
    }

    pub(crate) async fn win(&mut self) {
        tracing::info!(lease = self.name, "waiting to lead");
        while self.claim().await != Some(true) {
            sleep(RETRY_PERIOD).await;
        }
        tracing::info!(lease = self.name, "leading");
    }

    /// Renews the lease for as long as that works.
    pub(crate) async fn hold(&mut self) -> Lost {
        loop {
            sleep(RETRY_PERIOD).await;
            match timeout_at(self.renewed + RENEW_DEADLINE, self.claim()).await {
                Ok(Some(false)) => return Lost::Taken,
                _ if self.renewed.elapsed() >= RENEW_DEADLINE => return Lost::Expired,
                _ => {}
            }
        }
    }

    /// Frees the lease if it is ours, so that the next leader need not wait for it to expire.
    pub(crate) async fn resign(&self) {
        let resign = async {
            let mut lease = self.api.get(&self.name).await?;
            let holder = &mut lease.spec.get_or_insert_default().holder_identity;
            if holder.take().as_ref() == Some(&self.candidate.identity) {
                self.api.replace(&self.name, &PostParams::default(), &lease).await?;
            }
            Ok::<_, kube::Error>(())
        };
        if !matches!(timeout(REQUEST_TIMEOUT, resign).await, Ok(Ok(()))) {
            tracing::warn!(lease = self.name, "cannot free the lease; it will expire");
        }
    }

    /// Whether the lease is ours, or `None` if that could not be found out.
    async fn claim(&mut self) -> Option<bool> {
        match timeout(REQUEST_TIMEOUT, self.write_claim()).await {
            Ok(Ok(ours)) => return Some(ours),
            Ok(Err(kube::Error::Api(status))) if status.code == 409 => {}
            Ok(Err(error)) => tracing::warn!(lease = self.name, %error, "cannot claim the lease"),
            Err(_) => tracing::warn!(lease = self.name, "claiming the lease timed out"),
        }
        None
    }

    async fn write_claim(&mut self) -> kube::Result<bool> {
        let begun = Instant::now();
        let mut lease = self.api.get_opt(&self.name).await?.unwrap_or_default();
        if !self.candidate.may_claim(&lease, Instant::now()) {
            return Ok(false);
        }
        let now = MicroTime(Timestamp::now());
        let spec = lease.spec.get_or_insert_default();
        if spec.holder_identity.as_ref() != Some(&self.candidate.identity) {
            spec.holder_identity = Some(self.candidate.identity.clone());
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions =
                Some(spec.lease_transitions.map_or(0, |n| n.saturating_add(1)));
        }
        spec.renew_time = Some(now);
        spec.lease_duration_seconds = Some(LEASE_DURATION.as_secs() as i32);
        // Either call fails if someone else wrote first.
        if lease.metadata.name.replace(self.name.clone()).is_some() {
            self.api.replace(&self.name, &PostParams::default(), &lease).await?;
        } else {
            self.api.create(&PostParams::default(), &lease).await?;
        }
        self.renewed = begun;
        Ok(true)
    }
}

struct Candidate {
    identity: String,
    /// The newest version of the lease, and when it was first seen.
    seen: Option<(Option<String>, Instant)>,
}

impl Candidate {
    fn may_claim(&mut self, lease: &Lease, now: Instant) -> bool {
        let version = &lease.metadata.resource_version;
        self.seen.take_if(|(seen, _)| seen != version);
        let (_, since) = self.seen.get_or_insert_with(|| (version.clone(), now));
        match lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()) {
            None | Some("") => true,
            Some(holder) => holder == self.identity || now - *since >= LEASE_DURATION,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_held_lease_is_claimed_only_after_standing_still_for_its_duration() {
        let mut candidate = Candidate { identity: "me".into(), seen: None };
        let start = Instant::now();
        for (second, version, holder, expected) in [
            (0, "1", "other", false),
            (14, "1", "other", false),
            (16, "2", "other", false),
            (30, "2", "other", false),
            (31, "2", "other", true),
            (32, "3", "me", true),
            (33, "4", "", true),
        ] {
            let lease = json!({"metadata": {"resourceVersion": version}, "spec": {"holderIdentity": holder}});
            let lease = serde_json::from_value(lease).unwrap();
            let now = start + Duration::from_secs(second);
            assert_eq!(candidate.may_claim(&lease, now), expected, "at {second} s");
        }
    }
}
