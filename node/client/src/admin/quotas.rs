//! Lists and changes the quotas of users and client ids.

use std::collections::BTreeMap;

use millrace_wire::access::{Quota, QuotaEntity, QuotaKey};
use millrace_wire::messages::alter_client_quotas::{AlterClientQuotasRequest, Op, RequestEntry};
use millrace_wire::messages::describe_client_quotas::{
    Component, DEFAULT, DescribeClientQuotasRequest, EXACT,
};

use super::Admin;
use crate::{Error, Str};

impl Admin {
    /// Apache Kafka's quotas on other things than bytes are left out.
    pub async fn list_quotas(&self) -> Result<BTreeMap<QuotaEntity, Quota>, Error> {
        self.quotas(&DescribeClientQuotasRequest::default()).await
    }

    /// Those set for exactly this entity. Empty if it has none.
    pub async fn describe_quota(&self, entity: &QuotaEntity) -> Result<Quota, Error> {
        let components = entity.to_wire().into_iter().map(|it| Component {
            entity_type: it.entity_type,
            match_type: if it.entity_name.is_some() { EXACT } else { DEFAULT },
            r#match: it.entity_name,
        });
        let request =
            DescribeClientQuotasRequest { components: components.collect(), strict: true };
        Ok(self.quotas(&request).await?.remove(entity).unwrap_or_default())
    }

    async fn quotas(
        &self,
        request: &DescribeClientQuotasRequest,
    ) -> Result<BTreeMap<QuotaEntity, Quota>, Error> {
        let connection = self.connection().await?;
        let response = connection.send(request).await?;
        connection.check(
            || "the quotas".into(),
            response.error_code,
            response.error_message.as_ref(),
        )?;
        let entries = response.entries.into_iter().flatten().filter_map(|entry| {
            let rates =
                entry.values.iter().filter_map(|it| Some((it.key.parse().ok()?, it.value as u64)));
            Some((QuotaEntity::from_wire(&entry.entity).ok()?, rates.collect()))
        });
        Ok(entries.collect())
    }

    /// Each change is in bytes a second, or `None` to remove that quota.
    pub async fn alter_quota(
        &self,
        entity: &QuotaEntity,
        changes: &[(QuotaKey, Option<u64>)],
    ) -> Result<(), Error> {
        let ops = changes.iter().map(|&(key, rate)| Op {
            key: Str::from_static(key.name()),
            value: rate.unwrap_or(0) as f64,
            remove: rate.is_none(),
        });
        let entries = vec![RequestEntry { entity: entity.to_wire(), ops: ops.collect() }];
        let request = AlterClientQuotasRequest { entries, validate_only: false };
        let (connection, response) =
            self.change(&request, |it| it.entries.iter().map(|it| it.error_code).collect()).await?;
        let it = response.entries.first().ok_or_else(|| connection.omitted(entity))?;
        connection.check(|| entity.to_string(), it.error_code, it.error_message.as_ref())
    }
}
