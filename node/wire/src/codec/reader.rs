//! Reads the protocol's primitives from bytes that nobody vouches for.

use bytes::Bytes;

use super::{Field, Nullable};
use crate::ApiKey;

const VARINT_BITS_MAX: u32 = 32;

/// A frame does not hold the message that it should.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the frame ends inside a field")]
    Truncated,
    #[error("a variable-length integer has more than 32 bits")]
    Varint,
    #[error("a string is not UTF-8")]
    Utf8,
    #[error("a string is longer than 32767 bytes")]
    StringTooLong,
    #[error("a required field is null")]
    Null,
    #[error("the message has more array elements than allowed")]
    TooManyElements,
    #[error("API key {0} is unknown")]
    UnknownApi(i16),
    #[error("version {version} of {api} is not supported")]
    UnsupportedVersion { api: ApiKey, version: i16 },
}

type ReadTagged<'f> = dyn FnMut(u32, &mut Reader<'_>) -> Result<(), DecodeError> + 'f;

/// A position in a frame.
#[derive(Clone)]
pub struct Reader<'a> {
    frame: &'a Bytes,
    rest: &'a [u8],
    elements_left: usize,
    pub(crate) version: i16,
    pub(crate) flexible: bool,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(frame: &'a Bytes, version: i16, flexible: bool, elements: usize) -> Self {
        Self { frame, rest: frame, elements_left: elements, version, flexible }
    }

    pub(crate) fn remaining(&self) -> usize {
        self.rest.len()
    }

    #[inline]
    pub(super) fn fixed<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        let (bytes, rest) = self.rest.split_first_chunk().ok_or(DecodeError::Truncated)?;
        self.rest = rest;
        Ok(*bytes)
    }

    fn take(&mut self, len: usize) -> Result<&'a [u8], DecodeError> {
        self.rest.split_off(..len).ok_or(DecodeError::Truncated)
    }

    pub(super) fn shared(&mut self, len: usize) -> Result<Bytes, DecodeError> {
        Ok(self.frame.slice_ref(self.take(len)?))
    }

    fn varint(&mut self) -> Result<u32, DecodeError> {
        let mut value = 0;
        for shift in (0..VARINT_BITS_MAX).step_by(7) {
            let [byte] = self.fixed()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return value.try_into().map_err(|_| DecodeError::Varint);
            }
        }
        Err(DecodeError::Varint)
    }

    /// The length of a string, or `None` for null.
    pub(super) fn text_length(&mut self) -> Result<Option<usize>, DecodeError> {
        if !self.flexible {
            return Ok(i16::read(self)?.try_into().ok());
        }
        match self.length()? {
            Some(len) if len > i16::MAX as usize => Err(DecodeError::StringTooLong),
            len => Ok(len),
        }
    }

    /// The length of an array or of bytes, or `None` for null.
    pub(super) fn length(&mut self) -> Result<Option<usize>, DecodeError> {
        if self.flexible {
            Ok((self.varint()? as usize).checked_sub(1))
        } else {
            Ok(i32::read(self)?.try_into().ok())
        }
    }

    /// The length of an array, charged to the message's budget.
    pub(super) fn count(&mut self) -> Result<Option<usize>, DecodeError> {
        let Some(count) = self.length()? else { return Ok(None) };
        // Every element takes at least a byte.
        if count > self.rest.len() {
            return Err(DecodeError::Truncated);
        }
        self.elements_left =
            self.elements_left.checked_sub(count).ok_or(DecodeError::TooManyElements)?;
        Ok(Some(count))
    }

    pub(crate) fn optional<T: Nullable>(
        &mut self,
        nullable: bool,
    ) -> Result<Option<T>, DecodeError> {
        if nullable { T::read_nullable(self) } else { T::read(self).map(Some) }
    }

    /// Offers each tagged field to `read`, and skips whatever that leaves.
    pub(crate) fn tagged(&mut self, read: &mut ReadTagged<'_>) -> Result<(), DecodeError> {
        if self.flexible {
            for _ in 0..self.varint()? {
                let tag = self.varint()?;
                let len = self.varint()? as usize;
                let value = self.take(len)?;
                let rest = std::mem::replace(&mut self.rest, value);
                read(tag, self)?;
                self.rest = rest;
            }
        }
        Ok(())
    }

    pub(crate) fn skip_tagged(&mut self) -> Result<(), DecodeError> {
        self.tagged(&mut |_, _| Ok(()))
    }
}
