//! Regular expressions from clients.

use millrace_coordinator::Pattern;

#[test]
fn a_pattern_must_match_the_whole_name() {
    for (pattern, yes, no) in [
        (r"a|b\d+", "b12", "ab1"),
        (r"(?i)^logs-\w*$", "LOGS-x_1", "logs-x.1"),
        (r"\Qa.b\E.*", "a.bc", "axbc"),
        (r"a\\Q|\Q(é", "(é", "a"),
    ] {
        let compiled = Pattern::new(pattern).unwrap();
        assert!(compiled.matches(yes) && !compiled.matches(no), "{pattern}");
    }
}

#[test]
fn a_generated_list_of_groups_is_accepted() {
    let groups: Vec<_> = (0..1500).map(|n| format!("(orders-{n})")).collect();
    let pattern = Pattern::new(&groups.join("|")).unwrap();
    assert!(pattern.matches("orders-1499") && !pattern.matches("orders-1500"));
}

#[test]
fn a_bad_pattern_is_refused_with_its_cause() {
    for (pattern, cause) in [
        ("a)(b", "unopened group"),
        ("a\\", "incomplete escape"),
        ("(a{1000}){1000}", "limit"),
        (&"a".repeat(40_000), "over 32768 bytes"),
    ] {
        let error = Pattern::new(pattern).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
