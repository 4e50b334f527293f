//! The macro that declares messages, and the traits that its output is made of.

mod fields;
mod reader;
mod writer;

use std::fmt::Debug;

pub use reader::DecodeError;
pub(crate) use reader::Reader;
pub use writer::EncodeError;
pub(crate) use writer::Writer;

/// A request, a response, or a structure inside one.
pub trait Message: Field + Clone + Debug + PartialEq + Send + Sync + 'static {}

/// A value with an encoding.
pub trait Field: Default {
    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError>;

    fn write(&self, writer: &mut Writer<'_>);
}

/// A value whose encoding has room for null.
pub trait Nullable: Field {
    fn read_nullable(reader: &mut Reader<'_>) -> Result<Option<Self>, DecodeError>;

    fn write_nullable(value: Option<&Self>, writer: &mut Writer<'_>);
}

/// Declares structures. A field is `name: Type [versions, null versions] = default`.
///
/// Without versions a field is in all of its structure's, an `Option` without `null` may be null
/// in all of its own, and the default is that of the type. A version that lacks a field drops it
/// when encoding and gives the default when decoding. One that forbids null writes `None` as empty.
/// Tagged fields follow in a block of their own, in the order of their tags.
macro_rules! structs {
    (@default) => { Default::default() };
    (@default $default:expr) => { $default };
    (@in $version:expr) => { true };
    (@in $version:expr, $versions:pat) => { matches!($version, $versions) };
    (@read $reader:ident) => { Field::read($reader)? };
    (@read $reader:ident, $nullable:pat) => {
        $reader.optional(matches!($reader.version, $nullable))?
    };
    (@write $writer:ident, $value:expr) => { $value.write($writer) };
    (@write $writer:ident, $value:expr, $nullable:pat) => {
        $writer.optional(&$value, matches!($writer.version, $nullable))
    };
    ($(
        $(#[$doc:meta])*
        $name:ident {$(
            $(#[$field_doc:meta])*
            $field:ident: $type:ty $([$versions:pat $(, null $nullable:pat)?])? $(= $default:expr)?,
        )*}
        $(+ tagged {$(
            $tag:literal => $tagged:ident: $tagged_type:ty $([$tagged_versions:pat])?
                $(= $tagged_default:expr)?,
        )*})?
    )*) => {
        use $crate::codec::{DecodeError, Field, Message, Reader, Writer};
        $(
            $(#[$doc])*
            #[derive(Clone, Debug, PartialEq)]
            pub struct $name {
                $($(#[$field_doc])* pub $field: $type,)*
                $($(pub $tagged: $tagged_type,)*)?
            }

            impl Default for $name {
                fn default() -> Self {
                    Self {
                        $($field: structs!(@default $($default)?),)*
                        $($($tagged: structs!(@default $($tagged_default)?),)*)?
                    }
                }
            }

            impl Message for $name {}

            impl Field for $name {
                fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
                    #[allow(unused_mut)]
                    let mut this = Self {
                        $($field: if structs!(@in reader.version $(, $versions)?) {
                            structs!(@read reader $($(, $nullable)?)?)
                        } else {
                            structs!(@default $($default)?)
                        },)*
                        $($($tagged: structs!(@default $($tagged_default)?),)*)?
                    };
                    reader.tagged(&mut |_tag, _reader| {
                        $($(if _tag == $tag && structs!(@in _reader.version $(, $tagged_versions)?) {
                            this.$tagged = Field::read(_reader)?;
                        })*)?
                        Ok(())
                    })?;
                    Ok(this)
                }

                fn write(&self, writer: &mut Writer<'_>) {
                    $(if structs!(@in writer.version $(, $versions)?) {
                        structs!(@write writer, self.$field $($(, $nullable)?)?);
                    })*
                    $($(let $tagged = structs!(@in writer.version $(, $tagged_versions)?) && {
                        let default: $tagged_type = structs!(@default $($tagged_default)?);
                        self.$tagged != default
                    };)*)?
                    writer.tagged_count(0 $($(+ u32::from($tagged))*)?);
                    $($(if $tagged {
                        writer.tagged($tag, &|writer| self.$tagged.write(writer));
                    })*)?
                }
            }

            #[cfg(test)]
            impl $crate::conformance::Sample for $name {
                fn sample(source: &mut $crate::conformance::Source) -> Self {
                    let mut this = Self::default();
                    $(if structs!(@in source.version $(, $versions)?) {
                        this.$field = source.field(structs!(@in source.version $($(, $nullable)?)?));
                    })*
                    $($(if structs!(@in source.version $(, $tagged_versions)?) {
                        this.$tagged = source.field(true);
                    })*)?
                    this
                }
            }
        )*
    };
}

pub(crate) use structs;
