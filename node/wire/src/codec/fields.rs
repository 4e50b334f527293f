//! The encoding of each type that a field can have.

use bytes::Bytes;

use super::{DecodeError, Field, Message, Nullable, Reader, Writer};
use crate::{Chunk, ErrorCode, Records, Str, Uuid};

/// Arrays grow past this only as their elements prove to be there.
const RESERVED_ELEMENTS_MAX: usize = 128;

macro_rules! fixed_width {
    ($($type:ty: $from:expr, $to:expr;)*) => {$(
        impl Field for $type {
            #[inline]
            fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
                reader.fixed().map($from)
            }

            #[inline]
            fn write(&self, writer: &mut Writer<'_>) {
                writer.put(&$to(*self));
            }
        }
    )*};
}

fixed_width! {
    i8: i8::from_be_bytes, i8::to_be_bytes;
    i16: i16::from_be_bytes, i16::to_be_bytes;
    u16: u16::from_be_bytes, u16::to_be_bytes;
    i32: i32::from_be_bytes, i32::to_be_bytes;
    i64: i64::from_be_bytes, i64::to_be_bytes;
    f64: f64::from_be_bytes, f64::to_be_bytes;
    bool: |[byte]| byte != 0, |flag| [u8::from(flag)];
    Uuid: Uuid, |Uuid(bytes)| bytes;
    ErrorCode: |bytes| ErrorCode(i16::from_be_bytes(bytes)), |ErrorCode(code)| code.to_be_bytes();
}

/// The methods of `Field` for a type whose length prefix can also say null.
macro_rules! never_null {
    () => {
        fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
            Self::read_nullable(reader)?.ok_or(DecodeError::Null)
        }

        fn write(&self, writer: &mut Writer<'_>) {
            Self::write_nullable(Some(self), writer);
        }
    };
}

impl Field for Str {
    never_null!();
}

impl Nullable for Str {
    fn read_nullable(reader: &mut Reader<'_>) -> Result<Option<Self>, DecodeError> {
        let Some(len) = reader.text_length()? else { return Ok(None) };
        Self::from_utf8(reader.shared(len)?).map(Some).map_err(|_| DecodeError::Utf8)
    }

    fn write_nullable(value: Option<&Self>, writer: &mut Writer<'_>) {
        writer.text(value.map(Self::as_str));
    }
}

impl Field for Bytes {
    never_null!();
}

impl Nullable for Bytes {
    fn read_nullable(reader: &mut Reader<'_>) -> Result<Option<Self>, DecodeError> {
        reader.length()?.map(|len| reader.shared(len)).transpose()
    }

    fn write_nullable(value: Option<&Self>, writer: &mut Writer<'_>) {
        writer.length(value.map(Self::len));
        if let Some(bytes) = value {
            writer.output.push_bytes(bytes);
        }
    }
}

impl Field for Records {
    never_null!();
}

impl Nullable for Records {
    fn read_nullable(reader: &mut Reader<'_>) -> Result<Option<Self>, DecodeError> {
        Ok(Bytes::read_nullable(reader)?.map(Self::Bytes))
    }

    fn write_nullable(value: Option<&Self>, writer: &mut Writer<'_>) {
        writer.length(value.map(Self::len));
        match value {
            Some(Self::Bytes(bytes)) => writer.output.push_bytes(bytes),
            Some(Self::File(range)) => writer.output.splice(Chunk::File(range.clone())),
            None => {}
        }
    }
}

impl<T: Field> Field for Vec<T> {
    never_null!();
}

impl<T: Field> Nullable for Vec<T> {
    fn read_nullable(reader: &mut Reader<'_>) -> Result<Option<Self>, DecodeError> {
        let Some(count) = reader.count()? else { return Ok(None) };
        let mut elements = Self::with_capacity(count.min(RESERVED_ELEMENTS_MAX));
        for _ in 0..count {
            elements.push(T::read(reader)?);
        }
        Ok(Some(elements))
    }

    fn write_nullable(value: Option<&Self>, writer: &mut Writer<'_>) {
        writer.length(value.map(Self::len));
        for element in value.into_iter().flatten() {
            element.write(writer);
        }
    }
}

// A structure has no length, so a byte before it says whether it is there.
impl<T: Message> Nullable for T {
    fn read_nullable(reader: &mut Reader<'_>) -> Result<Option<Self>, DecodeError> {
        if i8::read(reader)? < 0 { Ok(None) } else { T::read(reader).map(Some) }
    }

    fn write_nullable(value: Option<&Self>, writer: &mut Writer<'_>) {
        value.map_or(-1_i8, |_| 1).write(writer);
        if let Some(value) = value {
            value.write(writer);
        }
    }
}

impl<T: Nullable> Field for Option<T> {
    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        T::read_nullable(reader)
    }

    fn write(&self, writer: &mut Writer<'_>) {
        T::write_nullable(self.as_ref(), writer);
    }
}
