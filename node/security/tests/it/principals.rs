//! From a certificate to its subject, and from that to a user.

use millrace_security::tls::Store;
use millrace_security::{MappingRules, subject};

#[test]
fn a_subject_is_written_as_rfc_2253_has_it() {
    let store = Store::from_pem(include_str!("certificate.pem"), None).unwrap();
    let mail = "1.2.840.113549.1.9.1=#160d61406578616d706c652e6f7267";
    let expected = format!(r"{mail},CN=\ Ann \<1\>\ ,OU=a+UID=b,O=Müller\, Söhne,DC=org");
    assert_eq!(subject(&store.certificates[0]).unwrap(), expected);
}

#[test]
fn the_first_rule_that_matches_all_of_a_subject_names_the_user() {
    let chain = "RULE:^CN=(.*?),OU=Service.*$/$1/L, RULE:CN=(.*?),O=(.*)/$1@$2/U ,DEFAULT";
    let cases = [
        ("", "CN=Ann", Some("CN=Ann")),
        (chain, "CN=Ann,OU=Service,O=x", Some("ann")),
        (chain, "CN=Ann,O=x", Some("ANN@X")),
        (chain, "L=y,CN=Ann,O=x", Some("L=y,CN=Ann,O=x")),
        ("RULE:CN=a|CN=b/x/", "CN=ab", None),
        (r"RULE:CN=(a)\/(b)/$2x\/\$1/", "CN=a/b", Some("bx/$1")),
        ("RULE:CN=(?<name>.{1,3})/${name}/", "CN=Ann", Some("Ann")),
    ];
    for (rules, subject, user) in cases {
        assert_eq!(
            rules.parse::<MappingRules>().unwrap().user(subject).as_deref(),
            user,
            "{rules}"
        );
    }
}

#[test]
fn a_rule_that_is_malformed_is_refused() {
    for rules in ["RULE:a/b", "RULE:a/b/X", "DEFAULT DEFAULT", "default", "RULE:a)(b/c/"] {
        assert!(rules.parse::<MappingRules>().is_err(), "{rules}");
    }
}
