//! Java's notations for dates, patterns and numbers, by way of the transforms that take them.

use millrace_data::transform::transforms;
use millrace_data::{Data, Decimal, Record};

use crate::{Parser, lines, texts};

/// A format, and a date in it, which is read and then written.
pub(super) const DATES: Parser = Parser {
    name: "java-dates",
    samples: || {
        texts(&[
            "yyyy-MM-dd'T'HH:mm:ss.SSSXXX\n2024-02-29T01:02:03.004+01:00",
            "EEE, d MMM yy h:mm a Z\nThu, 29 Feb 24 1:02 PM -0800",
        ])
    },
    check: |input| {
        let [format, date] = lines(input);
        let mut record = Record { value: Data::string(date.into()), ..Record::default() };
        ["Timestamp", "string"].into_iter().all(|target| {
            let settings = [("format", &*format), ("target.type", target)];
            apply("TimestampConverter$Value", &settings, &mut record)
        })
    },
};

/// A pattern, a replacement, and a topic. The first is also tried as a subscription.
pub(super) const PATTERNS: Parser = Parser {
    name: "java-patterns",
    samples: || {
        texts(&[
            "(?<a>\\w+)\\Q.\\E(\\p{Alpha}*+)\n${a}-$2\\$\nab.c",
            "(?i)[a-z&&[^b]]\\h?(.*)\n$1\nAb",
        ])
    },
    check: |input| {
        let [regex, replacement, topic] = lines(input);
        _ = millrace_coordinator::Pattern::new(&regex).map(|pattern| pattern.matches(&topic));
        let mut record = Record { topic: topic.into(), ..Record::default() };
        apply("RegexRouter", &[("regex", &regex), ("replacement", &replacement)], &mut record)
    },
};

pub(super) const NUMBERS: Parser = Parser {
    name: "java-numbers",
    samples: || texts(&["-128", "1.5e-3", "9223372036854775807", "NaN"]),
    check: |input| {
        let [text] = lines(input);
        if let Ok(decimal) = text.parse::<Decimal>() {
            assert_eq!(Decimal::from_bytes(&decimal.to_bytes(), decimal.scale()), Ok(decimal));
        }
        let casts = ["int8", "int64", "float32", "float64"].map(|kind| {
            let mut record =
                Record { value: Data::string(text.as_str().into()), ..Record::default() };
            [kind, "string"].into_iter().all(|to| apply("Cast$Value", &[("spec", to)], &mut record))
        });
        casts.contains(&true)
    },
};

fn apply(class: &str, settings: &[(&str, &str)], record: &mut Record) -> bool {
    let class = transforms().find(|it| it.name.ends_with(class)).unwrap();
    let settings = settings.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    (class.make)(&settings).is_ok_and(|mut transform| transform.apply(record).is_ok())
}
