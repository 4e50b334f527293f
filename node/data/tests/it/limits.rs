//! Small inputs that would take much memory, stack or time.

use millrace_data::Value;
use millrace_data::converter::Converter;

use crate::cases::Case;
use crate::notation::json;

fn run(class: &str, settings: &[(&str, &str)], action: &str, input: String) -> String {
    let settings = settings.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    Case { class: class.into(), settings, action: action.into(), input }.run()
}

#[test]
fn nesting_is_limited() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    json(false).decode(Some(nested(128).into())).unwrap();
    let too_deep = "the JSON is nested more than 128 deep";
    assert_eq!(json(false).decode(Some(nested(129).into())).unwrap_err().0, too_deep);
    let schema = r#"{"schema":"#.to_owned() + &r#"{"type":"array","items":"#.repeat(100_000);
    assert_eq!(json(true).decode(Some(schema.into())).unwrap_err().0, too_deep);
    assert!(run("SimpleHeaderConverter", &[], "decode", nested(100_000)).starts_with("string ::"));
}

#[test]
fn a_large_default_cannot_be_named_without_end() {
    let items = format!(r#"{{"type":"string","default":"{}"}}"#, "x".repeat(100_000));
    let nulls = ["null"; 1000].join(",");
    let message = format!(r#"{{"schema":{{"type":"array","items":{items}}},"payload":[{nulls}]}}"#);
    let expected = "error: nulls and defaults would take more than 67108864 bytes";
    assert_eq!(run("JsonConverter", &[], "decode", message), expected);
}

#[test]
fn flattened_names_are_limited() {
    let leaves = Vec::from_iter((0..200).map(|it| format!(r#""{it}":0"#))).join(",");
    let value = format!(r#"{{"{}":{{{leaves}}}}}"#, "x".repeat(100_000));
    let expected = "error: the flattened names would take more than 16777216 bytes";
    assert_eq!(run("Flatten$Value", &[], "apply", value), expected);
}

#[test]
fn decimals_are_limited_in_digits_and_huge_exponents_are_not_spelt_out() {
    let error = json(false).decode(Some("9".repeat(4097).into())).unwrap_err();
    assert_eq!(error.0, "a decimal has at most 4096 digits");
    let decimal = r#"{"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"0"}}"#;
    for number in ["1e2000000000", "1e-2000000000"] {
        let data = format!("{decimal} :: {number}");
        let cast = run("Cast$Value", &[("spec", "int64")], "apply", data.clone());
        assert_eq!(cast, "schema int64 | value 0");
        assert!(run("JsonConverter", &[], "encode", data).ends_with("does not fit scale 0"));
    }
}

#[test]
fn a_pattern_that_backtracks_without_end_is_an_error() {
    let settings = [("regex", r"(a|aa)+\1(?=b)c"), ("replacement", "x")];
    let result = run("RegexRouter", &settings, "apply", format!("1 | topic {}", "a".repeat(80)));
    assert!(result.starts_with("error: "), "{result}");
}

#[test]
fn more_schemas_than_the_caches_hold_stay_apart() {
    let mut converter = json(true);
    for number in (0..1500).chain(0..1500) {
        let schema = format!(r#"{{"type":"int32","optional":false,"version":{number}}}"#);
        let message = format!(r#"{{"schema":{schema},"payload":{number}}}"#);
        let data = converter.decode(Some(message.clone().into())).unwrap();
        assert_eq!(data.value, Value::Int32(number));
        assert_eq!(converter.encode(&data, &mut Vec::new()), Ok(Some(message.as_bytes())));
    }
}
