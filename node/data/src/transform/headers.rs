//! Adds headers, from a literal or from fields, and drops them.

use super::part::{
    Configured, Edit, Selection, Shape, USES_DEFAULT, names, position, uses_default_key,
};
use super::{Transform, Verdict};
use crate::cache::Derived;
use crate::config::{Key, Kind, Parsed, Problems};
use crate::converter::infer;
use crate::{Data, DataError, Header, Record, Str};

pub(super) struct InsertHeader(Header);

impl Configured for InsertHeader {
    fn keys() -> Vec<Key> {
        vec![
            Key::new("header", Kind::String, "The header's name.").required(),
            Key::new("value.literal", Kind::String, "Its value, whose type is inferred.")
                .required_or_empty(),
        ]
    }

    fn new(parsed: &Parsed, _: &mut Problems) -> Option<Self> {
        let data = infer(parsed.get("value.literal")?.into());
        Some(Self(Header { key: parsed.get("header")?.into(), data }))
    }
}

impl Transform for InsertHeader {
    fn apply(&mut self, record: &mut Record) -> Result<Verdict, DataError> {
        record.headers.push(self.0.clone());
        Ok(Verdict::Keep)
    }
}

pub(super) struct DropHeaders(Vec<Str>);

impl Configured for DropHeaders {
    fn keys() -> Vec<Key> {
        vec![Key::new("headers", Kind::List, "The names of the headers to drop.").required()]
    }

    fn new(parsed: &Parsed, problems: &mut Problems) -> Option<Self> {
        Some(Self(names(parsed, "headers", problems)))
    }
}

impl Transform for DropHeaders {
    fn apply(&mut self, record: &mut Record) -> Result<Verdict, DataError> {
        record.headers.retain(|header| !self.0.contains(&header.key));
        Ok(Verdict::Keep)
    }
}

pub(super) struct HeaderFrom {
    fields: Vec<Str>,
    headers: Vec<Str>,
    moves: bool,
    uses_default: bool,
    /// The places of the fields, and what is left without them.
    derived: Derived<(Vec<usize>, Selection)>,
}

impl Configured for HeaderFrom {
    fn keys() -> Vec<Key> {
        vec![
            Key::new("fields", Kind::List, "The fields that become headers.").required(),
            Key::new("headers", Kind::List, "A header's name for each field.").required(),
            Key::new("operation", Kind::String, "Whether the fields go or stay.")
                .one_of(&["move", "copy"])
                .required(),
            uses_default_key(),
        ]
    }

    fn new(parsed: &Parsed, problems: &mut Problems) -> Option<Self> {
        let [fields, headers] = ["fields", "headers"].map(|key| names(parsed, key, problems));
        if fields.len() != headers.len() && !fields.is_empty() && !headers.is_empty() {
            problems.add("headers", format!("expected {}, one for each field", fields.len()));
        }
        let (moves, uses_default) = (parsed.text("operation") == "move", parsed.flag(USES_DEFAULT));
        Some(Self { fields, headers, moves, uses_default, derived: Derived::default() })
    }
}

impl Edit for HeaderFrom {
    fn edit(&mut self, data: Data, record: &mut Record) -> Result<Data, DataError> {
        let mut add = |key: &Str, data| record.headers.push(Header { key: key.clone(), data });
        let mut shape = Shape::of(data, self.uses_default && self.moves)?;
        match &mut shape {
            Shape::Map(map) => {
                for (field, header) in self.fields.iter().zip(&self.headers) {
                    add(header, Data::schemaless(map.get(field).cloned().unwrap_or_default()));
                }
                for field in self.fields.iter().filter(|_| self.moves) {
                    map.remove(field);
                }
            }
            Shape::Struct(it) => {
                let (places, rest) = self.derived.get(&it.schema, || {
                    let places = self.fields.iter().map(|name| position(&it.schema, name));
                    let stays = |name: &Str| (!self.fields.contains(name)).then(|| name.clone());
                    Ok((places.collect::<Result<_, _>>()?, Selection::new(&it.schema, stays)?))
                })?;
                for (&at, header) in places.iter().zip(&self.headers) {
                    let schema = Some(it.schema.fields()[at].schema.clone());
                    add(header, Data { schema, value: it.at(at, self.uses_default).clone() });
                }
                if self.moves {
                    rest.apply(it);
                }
            }
        }
        Ok(shape.into())
    }
}
