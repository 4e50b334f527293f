//! The JSON converter, and the one that guesses the types of headers.

use bytes::Bytes;
use millrace_data::converter::{Converter, JsonConverter, header_converters};
use serde::de::IgnoredAny;

use crate::{Parser, texts};

/// All that serde_json reads is read, and all that is written is JSON.
pub(super) const JSON: Parser = Parser {
    name: "json",
    samples: || texts(&[r#"{"a": [1, -2.5e3, true, null], "b\u00e9\n": {"c": "\ud83d\ude00"}}"#]),
    check: |input| {
        let written = rewrite(&mut json(false), input);
        let is_json = serde_json::from_slice::<serde_json::Value>(input).is_ok();
        assert!(written.is_some() || !is_json, "valid JSON is refused");
        written.inspect(|bytes| assert_is_json(bytes)).is_some()
    },
};

pub(super) const ENVELOPES: Parser = Parser {
    name: "json-envelopes",
    samples: || {
        let named = "\"name\":\"org.apache.kafka.connect.data.";
        let schemas = [
            (r#""type":"struct","fields":[{"field":"a","type":"int8","default":1}]"#, r#"{"a":2}"#),
            (r#""type":"array","items":{"type":"double","optional":true}"#, "[1.5,null]"),
            (
                r#""type":"map","keys":{"type":"int32"},"values":{"type":"bytes"}"#,
                r#"[[1,"AQ=="]]"#,
            ),
            (&format!(r#""type":"bytes",{named}Decimal","parameters":{{"scale":"2"}}"#), "1.25"),
            (&format!(r#""type":"int32",{named}Date","version":1"#), "19000"),
        ];
        let envelope = |(schema, it)| format!(r#"{{"schema":{{{schema}}},"payload":{it}}}"#).into();
        schemas.map(envelope).into()
    },
    check: |input| rewrite(&mut json(true), input).inspect(|bytes| assert_is_json(bytes)).is_some(),
};

pub(super) const HEADERS: Parser = Parser {
    name: "headers",
    samples: || {
        texts(&[
            r#"{"a":[1,2.5,null],"b":"\""}"#,
            "2024-02-29T01:02:03.004Z",
            "01:02:03.004Z",
            "1e40",
        ])
    },
    check: |input| {
        let mut converter =
            (header_converters().next().unwrap().make)(&Default::default()).unwrap();
        rewrite(&mut *converter, input).is_some()
    },
};

fn json(has_schemas: bool) -> JsonConverter {
    JsonConverter::new(&[("schemas.enable".into(), has_schemas.to_string())].into()).unwrap()
}

fn rewrite(converter: &mut dyn Converter, input: &[u8]) -> Option<Vec<u8>> {
    let data = converter.decode(Some(Bytes::copy_from_slice(input))).ok()?;
    Some(converter.encode(&data, &mut Vec::new()).ok()?.unwrap_or(b"null").into())
}

fn assert_is_json(bytes: &[u8]) {
    serde_json::from_slice::<IgnoredAny>(bytes).unwrap();
}
