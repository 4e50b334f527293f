//! Holds every declared message against the kafka-protocol crate, and against damaged frames.

use std::any::type_name;
use std::fmt::Debug;

use bytes::{Bytes, BytesMut};
use kafka_protocol::protocol::{Decodable, Encodable, Message as Versioned};

use crate::codec::{Reader, Writer};
use crate::{ApiKey, Chunk, DecodeError, ErrorCode, Message, Output, Records, Str, Uuid};

/// Seeded values for the fields of one version.
pub(crate) struct Source {
    pub(crate) version: i16,
    rng: fastrand::Rng,
    /// Whether to put null wherever it is allowed, on a coin toss.
    with_nulls: bool,
    nullable: bool,
}

impl Source {
    fn new(version: i16, seed: u64) -> Self {
        let rng = fastrand::Rng::with_seed(seed);
        Self { version, rng, with_nulls: seed > 0, nullable: true }
    }

    pub(crate) fn field<T: Sample>(&mut self, nullable: bool) -> T {
        self.nullable = nullable;
        T::sample(self)
    }
}

pub(crate) trait Sample {
    fn sample(source: &mut Source) -> Self;
}

macro_rules! samples {
    ($rng:ident; $($type:ty => $value:expr,)*) => {$(
        impl Sample for $type {
            fn sample(source: &mut Source) -> Self {
                let $rng = &mut source.rng;
                $value
            }
        }
    )*};
}

samples! {
    rng;
    bool => rng.bool(),
    i8 => rng.i8(20..),
    i16 => rng.i16(1..),
    u16 => rng.u16(1..),
    i32 => rng.i32(..),
    i64 => rng.i64(..),
    f64 => rng.f64(),
    ErrorCode => ErrorCode(rng.i16(1000..)),
    Uuid => Uuid::from_random(rng.u128(..)),
    Str => "é".repeat(rng.usize(1..80)).into(),
    Bytes => vec![rng.lowercase() as u8; rng.usize(1..200)].into(),
    Records => Records::Bytes(vec![b'r'; rng.usize(1..3000)].into()),
}

impl<T: Sample> Sample for Vec<T> {
    fn sample(source: &mut Source) -> Self {
        (0..source.rng.usize(1..3)).map(|_| T::sample(source)).collect()
    }
}

impl<T: Sample> Sample for Option<T> {
    fn sample(source: &mut Source) -> Self {
        let null = source.with_nulls && source.nullable && source.rng.bool();
        (!null).then(|| T::sample(source))
    }
}

fn encode(message: &impl Message, key: ApiKey, version: i16) -> Bytes {
    let mut output = Output::new();
    message.write(&mut Writer::new(&mut output, version, version >= key.flexible_from()));
    let chunks = output.drain().flat_map(|chunk| match chunk {
        Chunk::Bytes(bytes) => bytes,
        Chunk::File(_) => unreachable!("samples are in memory"),
    });
    chunks.collect()
}

fn decode<M: Message>(bytes: &Bytes, key: ApiKey, version: i16) -> Result<M, DecodeError> {
    M::read(&mut Reader::new(bytes, version, version >= key.flexible_from(), 10_000))
}

/// The numbers and flags of a message by field name, which shows swapped fields and wrong defaults.
fn scalars(message: &impl Debug) -> Vec<String> {
    let text = format!("{message:?}").replace("NONE", "0");
    let scalars = text.split([',', '{', '}']).filter_map(|field| {
        let (name, value) = field.trim().split_once(": ")?;
        let value = value.rsplit('(').next()?.trim_end_matches(')');
        let scalar = value.parse::<i64>().is_ok() || value.parse::<bool>().is_ok();
        scalar.then(|| format!("{name}={value}"))
    });
    // The other crate also knows a version of InitProducerId that is not stable yet.
    let unstable = ["enable_2_pc", "keep_prepared_txn", "ongoing_txn"];
    let mut scalars: Vec<_> =
        scalars.filter(|field| !unstable.iter().any(|name| field.starts_with(name))).collect();
    scalars.sort();
    scalars
}

fn agrees<Ours, Theirs>(key: ApiKey)
where
    Ours: Message + Sample,
    Theirs: Versioned + Encodable + Decodable + Default + Debug,
{
    assert_eq!(scalars(&Ours::default()), scalars(&Theirs::default()), "{}", type_name::<Ours>());
    for (version, seed) in key.versions().flat_map(|version| (0..6).map(move |n| (version, n))) {
        let case = format!("{} v{version}, seed {seed}", type_name::<Ours>());
        let ours = Ours::sample(&mut Source::new(version, seed));
        let bytes = encode(&ours, key, version);
        assert_eq!(decode(&bytes, key, version).as_ref(), Ok(&ours), "{case}");
        if key == ApiKey::Produce && version < Theirs::VERSIONS.min {
            continue;
        }
        let theirs = Theirs::decode(&mut bytes.clone(), version).expect(&case);
        assert_eq!(scalars(&ours), scalars(&theirs), "{case}");
        let mut again = BytesMut::new();
        theirs.encode(&mut again, version).expect(&case);
        assert_eq!(again, bytes, "{case}");
    }
}

#[test]
fn every_message_and_version_agrees_with_another_implementation() {
    for_each_message!(agrees);
}

#[expect(clippy::extra_unused_type_parameters, reason = "the table passes both")]
fn withstands_damage<Ours: Message + Sample, Theirs>(key: ApiKey) {
    for version in key.versions() {
        let mut source = Source::new(version, 0);
        let bytes = encode(&Ours::sample(&mut source), key, version);
        if bytes.is_empty() {
            continue;
        }
        for _ in 0..100 {
            let cut = bytes.slice(..source.rng.usize(..bytes.len()));
            assert!(decode::<Ours>(&cut, key, version).is_err(), "{key} v{version}: {cut:?}");
            let mut garbled = bytes.to_vec();
            let start = source.rng.usize(..bytes.len());
            let end = bytes.len().min(start + source.rng.usize(1..12));
            source.rng.fill(&mut garbled[start..end]);
            let _ = decode::<Ours>(&garbled.into(), key, version);
        }
    }
}

#[test]
fn cut_frames_are_refused_and_garbled_ones_do_no_harm() {
    for_each_message!(withstands_damage);
}
