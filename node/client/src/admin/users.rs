//! Lists, sets and removes the SCRAM passwords of users.

use std::collections::BTreeMap;

use millrace_security::sasl::scram::Salted;
use millrace_wire::access::ScramMechanism;
use millrace_wire::messages::alter_user_scram_credentials::{
    AlterUserScramCredentialsRequest, Deletion, Upsertion,
};
use millrace_wire::messages::describe_user_scram_credentials::{
    DescribeUserScramCredentialsRequest, UserName,
};

use super::Admin;
use crate::{Error, Secret};

impl Admin {
    /// Each user that has a password, with the mechanisms that it is for.
    pub async fn list_users(&self) -> Result<BTreeMap<String, Vec<ScramMechanism>>, Error> {
        self.users(None).await
    }

    /// The mechanisms for which a user has a password, if any.
    pub async fn describe_user(&self, user: &str) -> Result<Vec<ScramMechanism>, Error> {
        Ok(self
            .users(Some(vec![UserName { name: user.into() }]))
            .await?
            .remove(user)
            .unwrap_or_default())
    }

    async fn users(
        &self,
        users: Option<Vec<UserName>>,
    ) -> Result<BTreeMap<String, Vec<ScramMechanism>>, Error> {
        let connection = self.connection().await?;
        let response = connection.send(&DescribeUserScramCredentialsRequest { users }).await?;
        connection.check(
            || "the users".into(),
            response.error_code,
            response.error_message.as_ref(),
        )?;
        let users = response.results.into_iter().map(|it| {
            let mechanisms = it
                .credential_infos
                .iter()
                .filter_map(|it| ScramMechanism::from_code(it.mechanism).ok());
            (it.user.into(), mechanisms.collect())
        });
        Ok(users.collect())
    }

    /// Makes the user if there is none. Only a salted hash of the password is sent.
    pub async fn set_password(
        &self,
        user: &str,
        mechanism: ScramMechanism,
        password: &Secret,
    ) -> Result<(), Error> {
        let salted = Salted::new(mechanism, password);
        let upsertion = Upsertion {
            name: user.into(),
            mechanism: mechanism.code(),
            iterations: salted.iterations as i32,
            salt: salted.salt.into(),
            salted_password: salted.password.into(),
        };
        self.alter_user(user, Vec::new(), vec![upsertion]).await
    }

    /// Fails with `RESOURCE_NOT_FOUND` if there is none.
    pub async fn remove_password(
        &self,
        user: &str,
        mechanism: ScramMechanism,
    ) -> Result<(), Error> {
        self.alter_user(
            user,
            vec![Deletion { name: user.into(), mechanism: mechanism.code() }],
            Vec::new(),
        )
        .await
    }

    async fn alter_user(
        &self,
        user: &str,
        deletions: Vec<Deletion>,
        upsertions: Vec<Upsertion>,
    ) -> Result<(), Error> {
        let request = AlterUserScramCredentialsRequest { deletions, upsertions };
        let (connection, response) =
            self.change(&request, |it| it.results.iter().map(|it| it.error_code).collect()).await?;
        let it = response.results.first().ok_or_else(|| connection.omitted(user))?;
        connection.check(|| format!("user {user}"), it.error_code, it.error_message.as_ref())
    }
}
