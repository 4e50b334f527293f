//! What the transforms have in common: their making, and their way to a key's or a value's fields.

use std::mem;
use std::sync::Arc;

use super::{Transform, Verdict};
use crate::config::{Key, Kind, Parsed, Problems, Settings};
use crate::record::refuse;
use crate::{Data, DataError, Field, Map, Record, Schema, Str, Struct, Type, Value};

pub(super) trait Configured: Sized {
    /// Keys of older releases of Kafka that are refused, and those that took their place.
    const RETIRED: &[(&str, &str)] = &[];

    fn keys() -> Vec<Key>;

    /// `parsed` lacks the keys that are wrong. It returns `None` only if there is a problem.
    fn new(parsed: &Parsed, problems: &mut Problems) -> Option<Self>;

    fn make(settings: &Settings) -> Result<Self, Problems> {
        let (parsed, mut problems) = Parsed::partly(&Self::keys(), settings);
        for (old, new) in Self::RETIRED.iter().filter(|(old, _)| settings.contains_key(*old)) {
            problems.add(old, format!("it is now called {new}"));
        }
        match Self::new(&parsed, &mut problems) {
            Some(made) => problems.or(made),
            None => Err(problems),
        }
    }
}

/// A transform that has a `$Key` and a `$Value` class.
pub(super) trait Edit: Configured + Send + 'static {
    /// Whether a null passes untouched, its schema included.
    const SKIPS_NULL: bool = false;

    /// `data` has been taken out of the record.
    fn edit(&mut self, data: Data, record: &mut Record) -> Result<Data, DataError>;
}

pub(super) fn on_part<E: Edit, const IS_KEY: bool>(
    settings: &Settings,
) -> Result<Box<dyn Transform>, Problems> {
    Ok(Box::new(OnPart::<E, IS_KEY>(E::make(settings)?)))
}

struct OnPart<E, const IS_KEY: bool>(E);

impl<E: Edit, const IS_KEY: bool> Transform for OnPart<E, IS_KEY> {
    fn apply(&mut self, record: &mut Record) -> Result<Verdict, DataError> {
        let part: fn(&mut Record) -> &mut Data =
            |record| if IS_KEY { &mut record.key } else { &mut record.value };
        if !(E::SKIPS_NULL && part(record).value.is_null()) {
            let data = mem::take(part(record));
            *part(record) = self.0.edit(data, record)?;
        }
        Ok(Verdict::Keep)
    }
}

pub(super) const USES_DEFAULT: &str = "replace.null.with.default";

pub(super) fn uses_default_key() -> Key {
    Key::new(USES_DEFAULT, Kind::Boolean, "Whether a field's default stands in for its null.")
        .default(true)
}

/// The items of a list that must have some.
pub(super) fn names(parsed: &Parsed, key: &str, problems: &mut Problems) -> Vec<Str> {
    let names = parsed.list(key);
    if names.is_empty() && parsed.get(key).is_some() {
        problems.add(key, "expected at least one item");
    }
    names.into_iter().map(Str::from).collect()
}

/// Data that has fields.
pub(super) enum Shape {
    /// Without a schema.
    Map(Map),
    Struct(Struct),
}

impl Shape {
    pub(super) fn of(data: Data, uses_default: bool) -> Result<Self, DataError> {
        match (data.schema, data.value) {
            (None, Value::Map(map)) => Ok(Self::Map(map)),
            (Some(schema), Value::Struct(mut it)) => {
                if !Arc::ptr_eq(&schema, &it.schema) && schema.kind != it.schema.kind {
                    refuse!("a struct has other fields than its schema");
                }
                it.schema = schema;
                if uses_default {
                    it.fill_in_defaults();
                }
                Ok(Self::Struct(it))
            }
            (None, other) => Err(other.unexpected("a map, as there is no schema")),
            (Some(_), other) => Err(other.unexpected("a struct, as there is a schema")),
        }
    }
}

impl From<Shape> for Data {
    fn from(shape: Shape) -> Self {
        match shape {
            Shape::Map(map) => Self::schemaless(Value::Map(map)),
            Shape::Struct(it) => it.into(),
        }
    }
}

/// The place of a field that must be there.
pub(super) fn position(schema: &Schema, name: &str) -> Result<usize, DataError> {
    schema.position(name).ok_or_else(|| DataError(format!("there is no field '{name}'")))
}

/// Some of a struct's fields, in their order, perhaps under other names.
pub(super) struct Selection {
    schema: Arc<Schema>,
    is_kept: Vec<bool>,
}

impl Selection {
    /// `name` gives a field's new name, or `None` to leave it out.
    pub(super) fn new(
        from: &Schema,
        name: impl Fn(&Str) -> Option<Str>,
    ) -> Result<Self, DataError> {
        let kept = |field: &Field| Some(Field::new(name(&field.name)?, field.schema.clone()));
        let fields: Vec<_> = from.fields().iter().map(kept).collect();
        let is_kept = fields.iter().map(Option::is_some).collect();
        let kind = Type::with_fields(fields.into_iter().flatten().collect())?;
        Ok(Self { schema: from.retyped(kind).into(), is_kept })
    }

    pub(super) fn apply(&self, to: &mut Struct) {
        let mut is_kept = self.is_kept.iter();
        to.values.retain(|_| is_kept.next() == Some(&true));
        to.schema = self.schema.clone();
    }
}
