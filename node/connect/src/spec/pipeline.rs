//! A task's converters and transforms.

use std::collections::BTreeMap;

use bytes::Bytes;
use millrace_client::consumer;
use millrace_data::config::{Class, Key, Kind, Parsed, Problems, Settings, items, names, under};
use millrace_data::converter::{Converter, ConverterClass, converters, header_converters};
use millrace_data::transform::{Predicate, Transform, Verdict, predicates, transforms};
use millrace_data::{Data, DataError, Header, Record, Str};

/// One record has failed.
#[derive(Clone, Debug)]
pub(crate) struct Fault {
    /// As Kafka Connect's headers name it.
    pub(crate) stage: &'static str,
    pub(crate) class: String,
    pub(crate) message: String,
}

fn find<F>(
    mut classes: impl Iterator<Item = &'static Class<F>>,
    key: &str,
    given: Option<&str>,
    suffix: &str,
) -> Result<&'static Class<F>, Problems> {
    let given = given.ok_or_else(|| Problems::of(key, "it is required"))?;
    classes.find(|it| names(it.name, given, suffix)).ok_or_else(|| {
        let hint = "GET /connector-plugins?connectorsOnly=false lists those that it has";
        Problems::of(key, format!("this worker has no class '{given:.100}'; {hint}"))
    })
}

struct Stage {
    name: &'static str,
    class: &'static str,
    converter: Box<dyn Converter>,
}

impl Stage {
    fn fault(&self, error: DataError) -> Fault {
        Fault { stage: self.name, class: self.class.into(), message: error.0 }
    }

    fn decode(&mut self, bytes: &Option<Bytes>) -> Result<Data, Fault> {
        self.converter.decode(bytes.clone()).map_err(|error| self.fault(error))
    }

    fn encode<'a>(
        &mut self,
        data: &'a Data,
        buffer: &'a mut Vec<u8>,
    ) -> Result<Option<&'a [u8]>, Fault> {
        self.converter.encode(data, buffer).map_err(|error| self.fault(error))
    }
}

pub(crate) struct Converters {
    key: Stage,
    value: Stage,
    header: Stage,
}

/// Where the parts of one record are encoded. It is used again for the next.
#[derive(Default)]
pub(crate) struct Scratch {
    key: Vec<u8>,
    value: Vec<u8>,
    headers: Vec<Vec<u8>>,
}

pub(crate) struct Encoded<'a> {
    pub(crate) key: Option<&'a [u8]>,
    pub(crate) value: Option<&'a [u8]>,
    pub(crate) headers: Vec<millrace_client::Header<'a>>,
}

impl Converters {
    /// A connector that names no class gets the worker's, with the worker's settings for it.
    pub(crate) fn new(
        connector: &Settings,
        worker: &Parsed,
        worker_settings: &Settings,
    ) -> Result<Self, Problems> {
        let mut problems = Problems::default();
        let mut stage = |key: &str, name, classes: Vec<&'static ConverterClass>| {
            let (given, settings) = match connector.get(key).filter(|it| !it.trim().is_empty()) {
                Some(given) => (given.as_str(), connector),
                None => (worker.text(key), worker_settings),
            };
            let class = find(classes.into_iter(), key, Some(given), "Converter");
            let (class, prefix) = (problems.absorb("", class)?, format!("{key}."));
            let converter = problems.absorb(&prefix, (class.make)(&under(settings, &prefix)))?;
            Some(Stage { name, class: class.name, converter })
        };
        match (
            stage("key.converter", "KEY_CONVERTER", converters().collect()),
            stage("value.converter", "VALUE_CONVERTER", converters().collect()),
            stage("header.converter", "HEADER_CONVERTER", header_converters().collect()),
        ) {
            (Some(key), Some(value), Some(header)) => Ok(Self { key, value, header }),
            _ => Err(problems),
        }
    }

    pub(crate) fn decode(&mut self, read: &consumer::Record) -> Result<Record, Fault> {
        let (key, value) = (self.key.decode(&read.key)?, self.value.decode(&read.value)?);
        let header = |(key, value): &(Bytes, Option<Bytes>)| {
            let lossy = |_| Str::from(String::from_utf8_lossy(key).into_owned());
            let key = Str::from_utf8(key.clone()).unwrap_or_else(lossy);
            Ok(Header { key, data: self.header.decode(value)? })
        };
        Ok(Record {
            topic: read.topic.clone(),
            partition: Some(read.partition),
            offset: Some(read.offset),
            timestamp: Some(read.timestamp).filter(|&time| time >= 0),
            key,
            value,
            headers: read.headers.iter().map(header).collect::<Result<_, _>>()?,
        })
    }

    pub(crate) fn encode<'a>(
        &mut self,
        record: &'a Record,
        scratch: &'a mut Scratch,
    ) -> Result<Encoded<'a>, Fault> {
        if scratch.headers.len() < record.headers.len() {
            scratch.headers.resize(record.headers.len(), Vec::new());
        }
        let headers = record.headers.iter().zip(&mut scratch.headers).map(|(it, buffer)| {
            let value = self.header.encode(&it.data, buffer)?;
            Ok(millrace_client::Header { key: it.key.as_bytes(), value })
        });
        Ok(Encoded {
            headers: headers.collect::<Result<_, _>>()?,
            key: self.key.encode(&record.key, &mut scratch.key)?,
            value: self.value.encode(&record.value, &mut scratch.value)?,
        })
    }
}

struct Step {
    class: &'static str,
    transform: Box<dyn Transform>,
    /// A predicate's place, and what it must say for the transform to apply.
    condition: Option<(usize, bool)>,
}

pub(crate) struct Chain {
    steps: Vec<Step>,
    predicates: Vec<Box<dyn Predicate>>,
}

fn step_keys() -> Vec<Key> {
    vec![
        Key::new("type", Kind::Class, "The class of the transform.").required(),
        Key::new("predicate", Kind::String, "The predicate that picks the records for it."),
        Key::new("negate", Kind::Boolean, "Whether it gets the others instead.").default(false),
    ]
}

/// The name and the prefix of each part that `key` lists.
fn parts<'a>(settings: &'a Settings, key: &'a str) -> impl Iterator<Item = (&'a str, String)> {
    let list = settings.get(key).into_iter().flat_map(|list| items(list));
    list.map(move |name| (name, format!("{key}.{name}.")))
}

fn class_of<F>(
    classes: impl Iterator<Item = &'static Class<F>>,
    own: &Settings,
) -> Result<&'static Class<F>, Problems> {
    find(classes, "type", own.get("type").map(String::as_str), "")
}

impl Chain {
    pub(crate) fn new(settings: &Settings) -> Result<Self, Problems> {
        let (mut problems, mut places) = (Problems::default(), BTreeMap::new());
        let mut chain = Self { steps: Vec::new(), predicates: Vec::new() };
        for (name, prefix) in parts(settings, "predicates") {
            let own = under(settings, &prefix);
            places.insert(name, chain.predicates.len());
            let made = class_of(predicates(), &own).and_then(|class| (class.make)(&own));
            chain.predicates.extend(problems.absorb(&prefix, made));
        }
        let mut seen = Vec::new();
        for (name, prefix) in parts(settings, "transforms") {
            if seen.contains(&name) {
                problems.add("transforms", format!("{name:.100} is listed twice"));
                continue;
            }
            seen.push(name);
            chain
                .steps
                .extend(problems.absorb(&prefix, Step::new(&under(settings, &prefix), &places)));
        }
        problems.or(chain)
    }

    /// The keys of the parts that the settings name, with their prefixes.
    pub(crate) fn keys(settings: &Settings) -> Vec<Key> {
        let mut all = Vec::new();
        let mut add = |prefix: &str, keys: Vec<Key>| {
            all.extend(keys.into_iter().map(|mut key| {
                key.name.insert_str(0, prefix);
                key
            }))
        };
        for (_, prefix) in parts(settings, "transforms") {
            let class = class_of(transforms(), &under(settings, &prefix));
            add(&prefix, [step_keys(), class.map_or(Vec::new(), |it| (it.keys)())].concat());
        }
        for (_, prefix) in parts(settings, "predicates") {
            let class = class_of(predicates(), &under(settings, &prefix));
            let kind = Key::new("type", Kind::Class, "The class of the predicate.").required();
            add(&prefix, [vec![kind], class.map_or(Vec::new(), |it| (it.keys)())].concat());
        }
        all
    }

    pub(crate) fn apply(&mut self, record: &mut Record) -> Result<Verdict, Fault> {
        for Step { class, transform, condition } in &mut self.steps {
            if condition.is_some_and(|(nth, wanted)| self.predicates[nth].holds(record) != wanted) {
                continue;
            }
            let fault = |error: DataError| Fault {
                stage: "TRANSFORMATION",
                class: (*class).into(),
                message: error.0,
            };
            if transform.apply(record).map_err(fault)? == Verdict::Drop {
                return Ok(Verdict::Drop);
            }
        }
        Ok(Verdict::Keep)
    }
}

impl Step {
    fn new(own: &Settings, predicates: &BTreeMap<&str, usize>) -> Result<Self, Problems> {
        let (values, mut problems) = Parsed::partly(&step_keys(), own);
        let predicate = values.get("predicate").filter(|name| !name.is_empty());
        let place = predicate.and_then(|name| predicates.get(name));
        match predicate {
            Some(name) if place.is_none() => {
                problems.add("predicate", format!("predicates does not list {name:.100}"))
            }
            None if values.flag("negate") => problems.add("negate", "there is no predicate"),
            _ => {}
        }
        let made = values.get("type").and_then(|_| {
            let class = problems.absorb("", class_of(transforms(), own))?;
            Some((class.name, problems.absorb("", (class.make)(own))?))
        });
        let Some((class, transform)) = made else { return Err(problems) };
        let condition = place.map(|&nth| (nth, !values.flag("negate")));
        problems.or(Self { class, transform, condition })
    }
}
