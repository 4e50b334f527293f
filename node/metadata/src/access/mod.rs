//! Who the cluster's users are, what they may do, and how much.

mod acls;
mod subject;

use std::collections::BTreeMap;

pub use acls::Acls;
use imbl::OrdMap;
use millrace_wire::access::{
    Quota, QuotaEntity, QuotaKey, QuotaName, ScramCredential, ScramMechanism,
};
use serde::{Deserialize, Serialize};
pub use subject::{Policy, Subject, USER_PREFIX};

pub type Credentials = BTreeMap<ScramMechanism, ScramCredential>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    pub acls: Acls,
    /// By user.
    pub credentials: OrdMap<String, Credentials>,
    pub quotas: OrdMap<QuotaEntity, Quota>,
}

/// The quota that holds for a client. All clients with the same user and id in here share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Share<'a> {
    pub user: Option<&'a str>,
    pub client_id: Option<&'a str>,
    pub bytes_per_second: u64,
}

impl Access {
    pub fn credential(&self, user: &str, mechanism: ScramMechanism) -> Option<&ScramCredential> {
        self.credentials.get(user)?.get(&mechanism)
    }

    /// The most specific one wins, and a user is more specific than a client id.
    pub fn share<'a>(&self, key: QuotaKey, user: &'a str, client_id: &'a str) -> Option<Share<'a>> {
        if self.quotas.is_empty() {
            return None;
        }
        let ranked = |name: &'a str| {
            let own = (QuotaName::Named(name.into()), Some(name));
            [own, (QuotaName::Default, Some(name)), (QuotaName::Absent, None)]
        };
        ranked(user).into_iter().find_map(|(by_user, user)| {
            ranked(client_id).into_iter().find_map(|(by_id, client_id)| {
                let entity = QuotaEntity { user: by_user.clone(), client_id: by_id };
                let &bytes_per_second = self.quotas.get(&entity)?.get(&key)?;
                Some(Share { user, client_id, bytes_per_second })
            })
        })
    }
}
