//! SCRAM credentials and quotas.

use millrace_wire::messages::describe_client_quotas::{
    Component, DescribeClientQuotasRequest, EntityPart,
};
use millrace_wire::messages::{
    alter_client_quotas, alter_user_scram_credentials as alter,
    describe_user_scram_credentials as describe,
};

use super::peer::Peer;

pub(super) fn script(peer: &mut Peer) {
    credentials(peer);
    quotas(peer);
}

fn credentials(peer: &mut Peer) {
    let set = |name: &str, mechanism, iterations| alter::Upsertion {
        name: name.into(),
        mechanism,
        iterations,
        salt: "salt".into(),
        salted_password: vec![7; 32].into(),
    };
    let remove = |name: &str, mechanism| alter::Deletion { name: name.into(), mechanism };
    for (step, upsertions, deletions) in [
        ("too few iterations", vec![set("u", 1, 4095)], vec![]),
        ("too many iterations", vec![set("u", 1, 16_385)], vec![]),
        ("no name", vec![set("", 1, 4096)], vec![]),
        ("no mechanism", vec![set("u", 9, 4096)], vec![]),
        ("absent", vec![], vec![remove("u", 1)]),
        ("new", vec![set("u", 1, 4096)], vec![]),
        ("changed", vec![set("u", 1, 5000)], vec![]),
        ("twice", vec![set("u", 1, 4096)], vec![remove("u", 1)]),
    ] {
        peer.ask(step, &alter::AlterUserScramCredentialsRequest { upsertions, deletions });
    }
    let of = |names: &[&str]| describe::DescribeUserScramCredentialsRequest {
        users: Some(names.iter().map(|&name| describe::UserName { name: name.into() }).collect()),
    };
    peer.expect(&of(&["u"]), "5000");
    for names in [&[][..], &["u"], &["v"], &["u", "u"]] {
        peer.ask(&format!("{names:?}"), &of(names));
    }
}

fn quotas(peer: &mut Peer) {
    use alter_client_quotas::*;
    let part = |kind: &str, name: Option<&str>| EntityPart {
        entity_type: kind.into(),
        entity_name: name.map(Into::into),
    };
    let user = || vec![part("user", Some("u"))];
    for (step, entity, key, value) in [
        ("nobody", vec![], "producer_byte_rate", 1.0),
        ("no such key", user(), "speed", 1.0),
        ("no such type", vec![part("team", Some("u"))], "producer_byte_rate", 1.0),
        ("zero", user(), "producer_byte_rate", 0.0),
        ("a fraction", user(), "producer_byte_rate", 1.5),
        ("a user", user(), "producer_byte_rate", 1001.0),
        (
            "both",
            vec![part("user", Some("u")), part("client-id", None)],
            "consumer_byte_rate",
            1002.0,
        ),
        ("an id", vec![part("client-id", Some("c"))], "consumer_byte_rate", 1003.0),
    ] {
        let entries =
            vec![RequestEntry { entity, ops: vec![Op { key: key.into(), value, remove: false }] }];
        let code = peer.send(&AlterClientQuotasRequest { entries, validate_only: false }).entries
            [0]
        .error_code;
        peer.note(&format!("AlterClientQuotas, {step}"), &code);
    }
    peer.expect(&DescribeClientQuotasRequest::default(), "1003");
    let filters = [
        ("user", 0, Some("u")),
        ("user", 1, None),
        ("user", 2, None),
        ("client-id", 1, None),
        ("client-id", 2, None),
        ("user", 0, None),
    ];
    for ((kind, match_type, name), strict) in
        filters.into_iter().flat_map(|it| [(it, false), (it, true)])
    {
        let components =
            vec![Component { entity_type: kind.into(), match_type, r#match: name.map(Into::into) }];
        let found = peer.send(&DescribeClientQuotasRequest { components, strict });
        let mut rates =
            Vec::from_iter(found.entries.iter().flatten().map(|it| it.values[0].value as u64));
        rates.sort_unstable();
        peer.note(
            &format!("DescribeClientQuotas {kind} {match_type} {name:?} {strict}"),
            &(found.error_code, rates),
        );
    }
}
