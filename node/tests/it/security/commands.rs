//! The commands for users, ACLs and quotas, and how any command logs in.

use std::fs;
use std::process::Command;

use super::*;

/// Standard output with single spaces, or after a failure standard error.
fn run(it: &Guarded, line: &str) -> Result<String, String> {
    let output = Command::new(binary())
        .args(line.split(' '))
        .current_dir(it.broker.folder())
        .output()
        .unwrap();
    let text = |bytes| {
        String::from_utf8(bytes)
            .unwrap()
            .split(' ')
            .filter(|it| !it.is_empty())
            .collect::<Vec<_>>()
            .join(" ")
    };
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

/// Writes the file `user`, as a Java client would have it, saved on Windows.
fn write_properties(it: &Guarded, user: &str, mechanism: &str, password: &str) {
    let text = format!(
        "\u{feff}bootstrap.servers={}\nkey.serializer=a.B\nsecurity.protocol=SASL_PLAINTEXT \nsasl.mechanism={mechanism}\n\
         sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \\\n  username=\"{user}\" \\\n  password=\"{password}\";\n",
        it.broker.host().kafka()
    );
    fs::write(it.broker.folder().join(user), text.replace('\n', "\r\n")).unwrap();
}

#[test]
fn a_user_is_made_allowed_limited_and_removed() {
    let it = Guarded::start(&[]);
    write_properties(&it, "root", "PLAIN", "root-secret");
    write_properties(&it, "carol", "SCRAM-SHA-512", "word");
    fs::write(it.broker.folder().join("password"), "\u{feff}word\r\n").unwrap();
    let root = |line: &str| run(&it, &format!("{line} -F root")).unwrap();
    root("user set User:carol --password-file password");
    assert_eq!(root("user list"), "USER MECHANISMS\ncarol SCRAM-SHA-256,SCRAM-SHA-512\n");
    let create = || run(&it, "topic create shop.a -F carol");
    assert!(create().unwrap_err().contains("millrace acl allow"));
    root("acl allow carol --operation create,read --topic shop. --prefixed");
    root("acl deny * --operation all --group g --host ::1");
    create().unwrap();
    assert_eq!(run(&it, "consume shop.a --until-end -F carol"), Ok("".into()));
    let head = "PERMISSION PRINCIPAL HOST OPERATION TYPE PATTERN NAME\n";
    let rows = ["Read", "Create"]
        .map(|it| format!("Allow User:carol * {it} Topic Prefixed shop.\n"))
        .concat();
    assert_eq!(root("acl list --topic shop.a"), format!("{head}{rows}"));
    assert_eq!(root("acl delete --user carol"), format!("{head}{rows}"));
    assert_eq!(root("acl list"), format!("{head}Deny User:* ::1 All Group Literal g\n"));

    root("quota set --user user:carol --client-id * --produce 5");
    assert_eq!(root("quota list"), "USER CLIENT-ID PRODUCE FETCH\ncarol * 5 -\n");
    root("quota delete --user carol --client-id *");
    assert_eq!(root("quota list -o json"), "[]\n");
    root("user delete carol");
    assert!(create().unwrap_err().contains("SASL_AUTHENTICATION_FAILED"));
}

#[test]
fn a_mistake_says_what_to_do() {
    let it = Guarded::start(&[]);
    write_properties(&it, "root", "PLAIN", "root-secret");
    write_properties(&it, "old", "GSSAPI", "");
    for (line, advice) in [
        (&*format!("topic list -b {}", it.broker.host().kafka()), "does this listener need SASL?"),
        ("topic list -F old", "old, line 4: sasl.mechanism: expected PLAIN"),
        (
            "topic list -F root -X security.protocol=SSL -X ssl.ca.location=absent",
            "cannot read absent",
        ),
        ("acl allow bob --operation read --topic shop* -F root", "pass that and --prefixed"),
        ("acl allow bob --operation eat --topic t -F root", "there are All, Read"),
        ("acl delete -F root", "--user"),
        ("acl delete --user nobody -F root", "no ACL matches"),
        ("user set bob -F root", "not empty"),
        ("user delete bob -F root", "has no password"),
    ] {
        let error = run(&it, line).unwrap_err();
        assert!(error.contains(advice), "{line}: {error}");
    }
}
