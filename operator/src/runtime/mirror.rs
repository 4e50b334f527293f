//! Watches one kind of object in all namespaces or a list, and keeps a copy of them in one store.

use std::collections::HashSet;

use futures_util::stream::{self, Stream, StreamExt};
use kube::runtime::WatchStreamExt;
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client};
use tokio::sync::oneshot;

use super::Namespaced;

/// The namespaces that the operator works in, where `None` stands for all.
#[derive(Clone)]
pub(crate) struct Scope(Vec<Option<String>>);

impl Scope {
    pub(crate) fn new(mut namespaces: Vec<String>) -> Self {
        namespaces.sort();
        namespaces.dedup();
        if namespaces.is_empty() {
            return Self(vec![None]);
        }
        Self(namespaces.into_iter().map(Some).collect())
    }

    /// One stream of the events of every namespace, each with the namespace's place in the scope.
    /// It retries for ever.
    pub(crate) fn watch<K: Namespaced>(
        &self,
        client: &Client,
        config: &watcher::Config,
    ) -> impl Stream<Item = (usize, Event<K>)> + Unpin + use<K> {
        stream::select_all(self.0.iter().enumerate().map(|(place, namespace)| {
            let api = match namespace {
                Some(namespace) => Api::<K>::namespaced(client.clone(), namespace),
                None => Api::all(client.clone()),
            };
            let events = watcher(api, config.clone()).default_backoff();
            let events = events.filter_map(move |event| async move {
                let warn = |error: &_| tracing::warn!(%error, "cannot watch {}", K::plural(&()));
                Some((place, event.inspect_err(warn).ok()?))
            });
            events.boxed()
        }))
    }
}

pub(crate) struct Mirror<K: Namespaced> {
    scope: Scope,
    writer: Writer<K>,
    store: Store<K>,
    /// For each namespace that is being listed, the objects that have not turned up yet.
    unlisted: Vec<HashSet<ObjectRef<K>>>,
}

impl<K: Namespaced> Mirror<K> {
    pub(crate) fn new(scope: Scope) -> Self {
        // The store's own handling of lists would replace every namespace with the one listed.
        let mut writer = Writer::default();
        writer.apply_watcher_event(&Event::InitDone);
        let unlisted = vec![HashSet::new(); scope.0.len()];
        Self { scope, store: writer.as_reader(), writer, unlisted }
    }

    pub(crate) fn store(&self) -> Store<K> {
        self.store.clone()
    }

    /// Calls `changed` with each object as it was and as it is, and fires `complete` once every
    /// namespace has been listed.
    pub(crate) async fn run(
        mut self,
        client: &Client,
        complete: oneshot::Sender<()>,
        mut changed: impl FnMut(Option<&K>, Option<&K>),
    ) {
        let mut events = self.scope.watch::<K>(client, &watcher::Config::default());
        let mut awaited: HashSet<usize> = (0..self.scope.0.len()).collect();
        let mut complete = Some(complete);
        while let Some((place, event)) = events.next().await {
            if matches!(event, Event::InitDone) {
                awaited.remove(&place);
            }
            self.handle(place, event, &mut changed);
            if let Some(complete) = complete.take_if(|_| awaited.is_empty()) {
                let _ = complete.send(());
            }
        }
    }

    fn handle(
        &mut self,
        place: usize,
        event: Event<K>,
        changed: &mut impl FnMut(Option<&K>, Option<&K>),
    ) {
        match event {
            Event::Init => {
                let namespace = &self.scope.0[place];
                let keys = self.store.state().into_iter().map(|it| ObjectRef::from_obj(&*it));
                self.unlisted[place] =
                    keys.filter(|key| namespace.is_none() || key.namespace == *namespace).collect();
            }
            Event::InitApply(mut object) | Event::Apply(mut object) => {
                // These take more memory than all the rest, and nothing reads them.
                object.meta_mut().managed_fields = None;
                object.meta_mut().annotations.iter_mut().for_each(|all| {
                    all.remove("kubectl.kubernetes.io/last-applied-configuration");
                });
                let key = ObjectRef::from_obj(&object);
                self.unlisted[place].remove(&key);
                let before = self.store.get(&key);
                self.writer.apply_watcher_event(&Event::Apply(object));
                changed(before.as_deref(), self.store.get(&key).as_deref());
            }
            Event::Delete(object) => self.remove(&ObjectRef::from_obj(&object), changed),
            Event::InitDone => {
                for key in std::mem::take(&mut self.unlisted[place]) {
                    self.remove(&key, changed);
                }
            }
        }
    }

    fn remove(&mut self, key: &ObjectRef<K>, changed: &mut impl FnMut(Option<&K>, Option<&K>)) {
        if let Some(before) = self.store.get(key) {
            self.writer.apply_watcher_event(&Event::Delete(K::clone(&before)));
            changed(Some(&before), None);
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;
    use kube::ResourceExt;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_new_list_drops_what_vanished_from_that_namespace_only() {
        let pod = |namespace, name| -> Pod {
            serde_json::from_value(json!({"metadata": {"namespace": namespace, "name": name}}))
                .unwrap()
        };
        let mut mirror = Mirror::new(Scope::new(vec!["a".into(), "b".into()]));
        let mut removed = Vec::new();
        for (place, event) in [
            (0, Event::Apply(pod("a", "stays"))),
            (0, Event::Apply(pod("a", "vanishes"))),
            (1, Event::Apply(pod("b", "elsewhere"))),
            (0, Event::Init),
            (0, Event::InitApply(pod("a", "stays"))),
            (0, Event::InitDone),
        ] {
            mirror.handle(place, event, &mut |before: Option<&Pod>, after| {
                removed.extend(before.filter(|_| after.is_none()).map(Pod::name_any));
            });
        }
        assert_eq!(removed, ["vanishes"]);
        assert_eq!(mirror.store().len(), 2);
    }
}
