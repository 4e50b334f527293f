//! Properties files, config values, and the names and ids that people type.

use std::fmt::{Debug, Display};
use std::path::Path;
use std::str::FromStr;

use millrace_metadata::config::{Screened, TOPIC_KEYS, broker_keys, screen};
use millrace_metadata::{Address, topic_name};
use millrace_properties::{Properties, text_of};
use millrace_wire::Uuid;
use millrace_wire::access::Operation;

use crate::{Parser, choose, chosen, lines, texts};

/// A file, whose keys are then screened as a broker's. What is stored passes again unchanged.
pub(super) const PROPERTIES: Parser = Parser {
    name: "properties",
    samples: || {
        let some = broker_keys().step_by(9);
        let defaults = some.filter_map(|it| Some(format!("{}={}", it.name, it.default.as_ref()?)));
        let others = texts(&[
            "\u{feff}# a remark\r\nnode.id : 1\nlog.dirs = /a\\\n  /\\u00e9",
            "listener.name.a.scram-sha-256.sasl.jaas.config=b\nlistener.name.a.ssl.client.auth=none",
        ]);
        defaults.map(Vec::from).chain(others).collect()
    },
    check: |input| {
        let mut properties = Properties::default();
        let passes = |key: &str, value: &str| match screen(key, value) {
            Ok(Screened::Known { name, value }) => Some(Some((name, value))),
            Ok(Screened::Ignored) => Some(None),
            Err(_) => None,
        };
        properties.parse(&text_of(input).unwrap(), Path::new("file")).is_ok()
            && properties.entries.iter().all(|(key, entry)| {
                let Some(stored) = passes(key, &entry.value) else { return false };
                stored.iter().for_each(|it| assert_eq!(passes(&it.0, &it.1), Some(stored.clone())));
                true
            })
    },
};

/// A topic's key, and a value for it.
pub(super) const VALUES: Parser = Parser {
    name: "config-values",
    samples: || {
        let sample = |(index, key): (_, &millrace_metadata::config::TopicKey)| {
            let values = [key.default, "0:1, 2:3"].into_iter();
            let valid = values.filter(|it| key.kind.normalize(it).is_ok());
            Vec::from_iter(valid.map(|it| chosen(index, it)))
        };
        TOPIC_KEYS.iter().enumerate().flat_map(sample).collect()
    },
    check: |input| {
        let Some((key, value)) = choose(TOPIC_KEYS, input) else { return false };
        let Ok(stored) = key.kind.normalize(&String::from_utf8_lossy(value)) else { return false };
        assert_eq!(key.kind.normalize(&stored).as_ref(), Ok(&stored));
        true
    },
};

pub(super) const NAMES: Parser = Parser {
    name: "names",
    samples: || texts(&["[::1]:9092", "a.b:1", "MkU3OEVBNTcwNTJENDM2Qg", "describe-configs"]),
    check: |input| {
        let [text] = lines(input);
        let is_topic = topic_name::check(&text).is_ok();
        assert!(!is_topic || Path::new(&text).file_name() == Some(text.as_ref()));
        is_topic
            | survives::<Address>(&text)
            | survives::<Uuid>(&text)
            | survives::<Operation>(&text)
    },
};

fn survives<T: FromStr + Display + Debug + PartialEq>(text: &str) -> bool {
    let Ok(read) = text.parse::<T>() else { return false };
    assert_eq!(read.to_string().parse().ok(), Some(read));
    true
}
