//! Drops and renames fields.

use foldhash::{HashMap, HashSet};

use super::part::{Configured, Edit, Selection, Shape, USES_DEFAULT, uses_default_key};
use crate::cache::Derived;
use crate::config::{Key, Kind, Parsed, Problems};
use crate::{Data, DataError, Record, Str, Value};

pub(super) struct ReplaceField {
    rules: Rules,
    uses_default: bool,
    derived: Derived<Selection>,
}

struct Rules {
    excluded: HashSet<Str>,
    included: HashSet<Str>,
    renamed: HashMap<Str, Str>,
}

impl Rules {
    fn keeps(&self, name: &Str) -> bool {
        !self.excluded.contains(name) && (self.included.is_empty() || self.included.contains(name))
    }
}

impl Configured for ReplaceField {
    /// To ignore them would let through the fields that were to be dropped.
    const RETIRED: &[(&str, &str)] = &[("blacklist", "exclude"), ("whitelist", "include")];

    fn keys() -> Vec<Key> {
        vec![
            Key::new("exclude", Kind::List, "The fields to drop, even if included.").default(""),
            Key::new("include", Kind::List, "If set, the only fields to keep.").default(""),
            Key::new("renames", Kind::List, "Pairs of names, as old:new.").default(""),
            uses_default_key(),
        ]
    }

    fn new(parsed: &Parsed, problems: &mut Problems) -> Option<Self> {
        let mut renamed = HashMap::default();
        for pair in parsed.list("renames") {
            match pair.split_once(':').filter(|(_, new)| !new.is_empty() && !new.contains(':')) {
                Some((old, new)) => drop(renamed.insert(old.into(), new.into())),
                None => problems.add("renames", format!("expected old:new, not '{pair:.100}'")),
            }
        }
        let set = |key| parsed.list(key).into_iter().map(Str::from).collect();
        let rules = Rules { excluded: set("exclude"), included: set("include"), renamed };
        Some(Self { rules, uses_default: parsed.flag(USES_DEFAULT), derived: Derived::default() })
    }
}

impl Edit for ReplaceField {
    const SKIPS_NULL: bool = true;

    fn edit(&mut self, data: Data, _: &mut Record) -> Result<Data, DataError> {
        let rules = &self.rules;
        match Shape::of(data, self.uses_default)? {
            Shape::Map(map) => {
                let mut entries = map.into_entries();
                entries.retain_mut(|(key, _)| {
                    let Value::String(name) = key else { return rules.included.is_empty() };
                    let is_kept = rules.keeps(name);
                    if let Some(new) = rules.renamed.get(name) {
                        *name = new.clone();
                    }
                    is_kept
                });
                Ok(Shape::Map(entries.into()).into())
            }
            Shape::Struct(mut it) => {
                let name = |old: &Str| {
                    rules.keeps(old).then(|| rules.renamed.get(old).unwrap_or(old).clone())
                };
                let selection =
                    self.derived.get(&it.schema, || Selection::new(&it.schema, name))?;
                selection.apply(&mut it);
                Ok(it.into())
            }
        }
    }
}
