//! Each version of the APIs that concern security.

use millrace_client::access::{AclFilter, QuotaEntity};
use millrace_security::sasl::scram::Salted;
use millrace_wire::ApiKey;
use millrace_wire::messages::*;

use super::*;

const NONE: ErrorCode = ErrorCode::NONE;

pub(crate) fn exercise(key: ApiKey, version: i16) {
    let it = Guarded::start(&[]);
    let root = it.client("root");
    // The API under test goes in its version, and those that show its effect in the newest.
    let via = |api| if api == key { root.at(version) } else { root.clone() };
    match key {
        ApiKey::SaslHandshake | ApiKey::SaslAuthenticate => log_in(&it, key, version),
        ApiKey::CreateAcls | ApiKey::DescribeAcls | ApiKey::DeleteAcls => {
            let rule = acl("Deny bob Write Topic shop.. 10.0.0.1");
            let request = create_acls::CreateAclsRequest { creations: vec![rule.to_wire()] };
            assert_eq!(via(ApiKey::CreateAcls).send(&request).results[0].error_code, NONE);
            let describe =
                || via(ApiKey::DescribeAcls).send(&AclFilter::default().to_wire()).resources;
            assert_eq!(
                (&*describe()[0].resource_name, &*describe()[0].acls[0].host),
                ("shop", "10.0.0.1")
            );
            let request =
                delete_acls::DeleteAclsRequest { filters: vec![AclFilter::from(rule).to_wire()] };
            assert_eq!(
                via(ApiKey::DeleteAcls).send(&request).filter_results[0].matching_acls[0].principal,
                "User:bob"
            );
            assert!(describe().is_empty());
        }
        ApiKey::AlterClientQuotas | ApiKey::DescribeClientQuotas => {
            use alter_client_quotas::*;
            let ops = vec![Op { key: "producer_byte_rate".into(), value: 7.0, remove: false }];
            let entries = vec![RequestEntry { entity: QuotaEntity::of_user("bob").to_wire(), ops }];
            via(ApiKey::AlterClientQuotas)
                .send(&AlterClientQuotasRequest { entries, validate_only: false });
            let found = via(ApiKey::DescribeClientQuotas)
                .send(&describe_client_quotas::DescribeClientQuotasRequest::default());
            assert_eq!(found.entries.unwrap()[0].values[0].value, 7.0);
        }
        ApiKey::AlterUserScramCredentials | ApiKey::DescribeUserScramCredentials => {
            use alter_user_scram_credentials::*;
            let salted = Salted::with(ScramMechanism::Sha256, &"word".into(), b"salt".into(), 5000);
            let (salt, salted_password) = (salted.salt.into(), salted.password.into());
            let upsertions = vec![Upsertion {
                name: "carol".into(),
                mechanism: 1,
                iterations: 5000,
                salt,
                salted_password,
            }];
            via(ApiKey::AlterUserScramCredentials)
                .send(&AlterUserScramCredentialsRequest { upsertions, deletions: Vec::new() });
            let request =
                describe_user_scram_credentials::DescribeUserScramCredentialsRequest::default();
            let found = via(ApiKey::DescribeUserScramCredentials).send(&request).results.remove(0);
            assert_eq!((&*found.user, found.credential_infos[0].iterations), ("carol", 5000));
            assert!(is_served(
                &Client::with(&it.broker, &login("SCRAM-SHA-256", "carol", "word")).unwrap()
            ));
        }
        other => unreachable!("{other} is not of security"),
    }
}

fn log_in(it: &Guarded, key: ApiKey, version: i16) {
    let (handshake, token) = (
        sasl_handshake::SaslHandshakeRequest { mechanism: "PLAIN".into() },
        &b"\0bob\0bob-secret"[..],
    );
    let mut socket = Socket::to(it.broker.host().kafka());
    let next = if (key, version) == (ApiKey::SaslHandshake, 0) {
        socket = socket.send(&encoded(1, 0, &handshake));
        [&(token.len() as u32).to_be_bytes(), token].concat()
    } else {
        socket = socket.send(&encoded(1, 1, &handshake));
        encoded(
            2,
            version,
            &sasl_authenticate::SaslAuthenticateRequest { auth_bytes: token.into() },
        )
    };
    assert_eq!(socket.receive().unwrap()[4..6], [0, 0]);
    socket = socket.send(&next);
    socket.receive().unwrap();
    assert!(socket.send(&encoded(3, 1, &MetadataRequest::default())).receive().is_some());
}
