//! The byte rates of users and client ids.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Unrecognized, coded};
use crate::Str;
use crate::messages::describe_client_quotas::EntityPart;

coded! {
    QuotaKey, "quota": Produce = 0 "producer_byte_rate", Fetch = 1 "consumer_byte_rate"
}

/// In bytes a second, on each broker.
pub type Quota = BTreeMap<QuotaKey, u64>;

/// One half of a [`QuotaEntity`].
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum QuotaName {
    /// This half plays no part: all share the quota.
    #[default]
    Absent,
    /// Each that has no quota under its name gets one of this size.
    Default,
    Named(String),
}

/// Whom a quota is for.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct QuotaEntity {
    pub user: QuotaName,
    pub client_id: QuotaName,
}

impl QuotaEntity {
    pub const USER: &str = "user";
    pub const CLIENT_ID: &str = "client-id";

    pub fn of_user(name: impl Into<String>) -> Self {
        Self { user: QuotaName::Named(name.into()), client_id: QuotaName::Absent }
    }

    pub fn from_wire(parts: &[EntityPart]) -> Result<Self, Unrecognized> {
        let mut entity = Self::default();
        for EntityPart { entity_type, entity_name } in parts {
            let half = match entity_type.as_str() {
                Self::USER => &mut entity.user,
                Self::CLIENT_ID => &mut entity.client_id,
                other => {
                    let rule = "quotas are for a user, a client-id, or both";
                    return Err(Unrecognized(format!("{rule}, and not for {other:.100}")));
                }
            };
            if *half != QuotaName::Absent {
                return Err(Unrecognized(format!("the entity has {entity_type} twice")));
            }
            *half =
                entity_name.as_deref().map_or(QuotaName::Default, |it| QuotaName::Named(it.into()));
        }
        Ok(entity)
    }

    pub fn to_wire(&self) -> Vec<EntityPart> {
        let part = |(kind, name): (&'static str, &QuotaName)| {
            let entity_name = match name {
                QuotaName::Absent => return None,
                QuotaName::Default => None,
                QuotaName::Named(name) => Some(name.as_str().into()),
            };
            Some(EntityPart { entity_type: Str::from_static(kind), entity_name })
        };
        let halves = [(Self::USER, &self.user), (Self::CLIENT_ID, &self.client_id)];
        halves.into_iter().filter_map(part).collect()
    }
}

impl fmt::Display for QuotaEntity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = |EntityPart { entity_type, entity_name }| match entity_name {
            Some(name) => format!("{entity_type} {name}"),
            None => format!("any {entity_type}"),
        };
        f.pad(&Vec::from_iter(self.to_wire().into_iter().map(part)).join(" with "))
    }
}
