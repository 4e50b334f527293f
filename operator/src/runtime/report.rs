//! Tells people how a resource stands: conditions, status and Events.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use kube::runtime::events::{Event, EventType, Recorder, Reporter};
use kube::{Client, ResourceExt};
use serde::Serialize;
use serde_json::json;

use super::{MANAGER, Namespaced};

/// The API server refuses an Event with a longer note.
const MESSAGE_BYTES_MAX: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Outlook {
    Met,
    /// Not met, and expected to be met without anyone's help.
    Waiting,
    /// Not met until a person changes something.
    Failed,
}

/// The content of a condition.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Verdict {
    pub outlook: Outlook,
    pub reason: &'static str,
    pub message: String,
}

impl Verdict {
    pub(crate) fn met(reason: &'static str, message: impl ToString) -> Self {
        Self::new(Outlook::Met, reason, message.to_string())
    }

    pub(crate) fn waiting(reason: &'static str, message: impl ToString) -> Self {
        Self::new(Outlook::Waiting, reason, message.to_string())
    }

    pub(crate) fn failed(reason: &'static str, message: impl ToString) -> Self {
        Self::new(Outlook::Failed, reason, message.to_string())
    }

    fn new(outlook: Outlook, reason: &'static str, message: String) -> Self {
        Self { outlook, reason, message: shorten(message) }
    }

    /// The condition to publish, which keeps its transition time unless its status changes.
    pub(crate) fn condition(
        &self,
        kind: &str,
        generation: Option<i64>,
        before: &[Condition],
    ) -> Condition {
        let status = if self.outlook == Outlook::Met { "True" } else { "False" };
        let unchanged = before.iter().find(|it| it.type_ == kind && it.status == status);
        Condition {
            type_: kind.into(),
            status: status.into(),
            reason: self.reason.into(),
            message: self.message.clone(),
            observed_generation: generation,
            last_transition_time: unchanged
                .map_or_else(|| Time(Timestamp::now()), |it| it.last_transition_time.clone()),
        }
    }

    /// Whether the Ready condition among `before` says something else.
    pub(crate) fn is_news(&self, before: &[Condition]) -> bool {
        let same = |it: &Condition| it.reason == self.reason && it.message == self.message;
        !before.iter().any(|it| it.type_ == "Ready" && same(it))
    }
}

fn shorten(mut message: String) -> String {
    message.truncate(message.floor_char_boundary(MESSAGE_BYTES_MAX));
    message
}

pub(crate) async fn write_status<K: Namespaced>(
    client: &Client,
    object: &K,
    status: &impl Serialize,
) -> kube::Result<()> {
    // The uid keeps this status from landing on a newer object of the same name.
    let body = json!({
        "apiVersion": K::api_version(&()),
        "kind": K::kind(&()),
        "metadata": {"uid": object.uid()},
        "status": status,
    });
    let (name, params) = (object.name_any(), PatchParams::apply(MANAGER).force());
    match K::beside(client, object).patch_status(&name, &params, &Patch::Apply(body)).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        written => written.map(drop),
    }
}

/// Publishes Events, and logs them.
pub(crate) struct Events(Recorder);

impl Events {
    pub(crate) fn new(client: Client, identity: String) -> Self {
        Self(Recorder::new(
            client,
            Reporter { controller: MANAGER.into(), instance: Some(identity) },
        ))
    }

    pub(crate) async fn normal(&self, object: &impl Namespaced, reason: &str, note: String) {
        self.publish(object, EventType::Normal, reason, note).await;
    }

    pub(crate) async fn warning(&self, object: &impl Namespaced, reason: &str, note: String) {
        self.publish(object, EventType::Warning, reason, note).await;
    }

    /// Publishes a verdict that is news, unless it is one of waiting.
    pub(crate) async fn announce(
        &self,
        object: &impl Namespaced,
        verdict: Verdict,
        before: &[Condition],
    ) {
        match verdict.outlook {
            _ if !verdict.is_news(before) => {}
            Outlook::Met => self.normal(object, verdict.reason, verdict.message).await,
            Outlook::Failed => self.warning(object, verdict.reason, verdict.message).await,
            Outlook::Waiting => {}
        }
    }

    async fn publish(
        &self,
        object: &impl Namespaced,
        type_: EventType,
        reason: &str,
        note: String,
    ) {
        let about = object.object_ref(&());
        let (kind, namespace, name) = (&about.kind, &about.namespace, &about.name);
        match type_ {
            EventType::Normal => tracing::info!(kind, namespace, name, reason, "{note}"),
            EventType::Warning => tracing::warn!(kind, namespace, name, reason, "{note}"),
        }
        // The recorder folds Events that differ only in their note into one, and the action is
        // the one other field that tells them apart.
        let action = format!("Reconcile/{}", super::apply::digest(&json!(note)));
        let note = Some(shorten(note));
        let event = Event { type_, reason: reason.into(), note, action, secondary: None };
        // An Event is a courtesy, and a namespace that is being deleted refuses them all.
        if let Err(error) = self.0.publish(&event, &about).await {
            tracing::debug!(%error, "cannot publish an Event");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let mut before = [Verdict::waiting("A", "a").condition("Ready", None, &[])];
        before[0].last_transition_time = Time(Timestamp::UNIX_EPOCH);
        let time =
            |verdict: Verdict| verdict.condition("Ready", None, &before).last_transition_time;
        assert_eq!(time(Verdict::failed("B", "b")), Time(Timestamp::UNIX_EPOCH));
        assert_ne!(time(Verdict::met("C", "c")), Time(Timestamp::UNIX_EPOCH));
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        assert_eq!(Verdict::failed("A", "€".repeat(400)).message, "€".repeat(341));
    }
}
