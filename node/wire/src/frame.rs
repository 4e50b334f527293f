//! Request and response headers, and whole messages to and from frames.

use bytes::{Buf, Bytes};

use crate::codec::{Field, Reader, Writer};
use crate::{ApiKey, DecodeError, EncodeError, ErrorCode, Output, Request, Str};

/// Enough for the metadata of a million partitions with three replicas each.
const RESPONSE_ELEMENTS_MAX: usize = 16 << 20;

/// What precedes the body of every request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RequestHeader {
    pub api_key: ApiKey,
    /// Not checked, so that a broker can answer an ApiVersions request newer than itself.
    pub api_version: i16,
    pub correlation_id: i32,
    pub client_id: Option<Str>,
}

impl RequestHeader {
    /// Takes the header off a frame that has lost its length prefix, and leaves the body.
    pub fn decode(frame: &mut Bytes) -> Result<Self, DecodeError> {
        // The client id has a plain length even in flexible versions.
        let mut reader = Reader::new(frame, 0, false, 0);
        let code = i16::read(&mut reader)?;
        let api_key = ApiKey::from_code(code).ok_or(DecodeError::UnknownApi(code))?;
        let header = Self {
            api_key,
            api_version: Field::read(&mut reader)?,
            correlation_id: Field::read(&mut reader)?,
            client_id: Field::read(&mut reader)?,
        };
        reader.flexible = header.api_version >= api_key.flexible_from();
        reader.skip_tagged()?;
        frame.advance(frame.len() - reader.remaining());
        Ok(header)
    }
}

/// Decodes what follows the header. All arrays together may hold `element_limit` elements.
///
/// Bytes after the last field are ignored, as in Kafka, because some clients send them.
pub fn decode_request<R: Request>(
    body: Bytes,
    version: i16,
    element_limit: usize,
) -> Result<R, DecodeError> {
    if !R::VERSIONS.contains(&version) {
        return Err(DecodeError::UnsupportedVersion { api: R::KEY, version });
    }
    R::read(&mut Reader::new(&body, version, version >= R::FLEXIBLE_FROM, element_limit))
}

/// Decodes a frame that has lost its length prefix into its correlation id and its response.
pub fn decode_response<R: Request>(
    frame: Bytes,
    version: i16,
) -> Result<(i32, R::Response), DecodeError> {
    if !R::VERSIONS.contains(&version) {
        return Err(DecodeError::UnsupportedVersion { api: R::KEY, version });
    }
    let flexible = version >= R::FLEXIBLE_FROM;
    let mut reader = Reader::new(&frame, version, flexible, RESPONSE_ELEMENTS_MAX);
    let correlation_id = i32::read(&mut reader)?;
    if R::KEY != ApiKey::ApiVersions {
        reader.skip_tagged()?;
    } else if ErrorCode::read(&mut reader.clone())? == ErrorCode::UNSUPPORTED_VERSION {
        // A broker older than the request refuses it in the one version that everybody knows.
        (reader.version, reader.flexible) = (0, false);
    }
    Ok((correlation_id, Field::read(&mut reader)?))
}

/// Adds a request to `output` as one frame, or nothing on failure.
pub fn encode_request<R: Request>(
    output: &mut Output,
    correlation_id: i32,
    version: i16,
    client_id: Option<&str>,
    request: &R,
) -> Result<(), EncodeError> {
    encode::<R>(output, version, |writer| {
        R::KEY.code().write(writer);
        version.write(writer);
        correlation_id.write(writer);
        writer.flexible = false;
        writer.text(client_id);
        writer.flexible = version >= R::FLEXIBLE_FROM;
        writer.tagged_count(0);
        request.write(writer);
    })
}

/// Adds a response to `output` as one frame, or nothing on failure.
pub fn encode_response<R: Request>(
    output: &mut Output,
    correlation_id: i32,
    version: i16,
    response: &R::Response,
) -> Result<(), EncodeError> {
    encode::<R>(output, version, |writer| {
        correlation_id.write(writer);
        // A client reads this header before it knows which versions the broker speaks.
        if R::KEY != ApiKey::ApiVersions {
            writer.tagged_count(0);
        }
        response.write(writer);
    })
}

fn encode<R: Request>(
    output: &mut Output,
    version: i16,
    write: impl FnOnce(&mut Writer<'_>),
) -> Result<(), EncodeError> {
    if !R::VERSIONS.contains(&version) {
        return Err(EncodeError::UnsupportedVersion { api: R::KEY, version });
    }
    output.frame(|output| {
        let mut writer = Writer::new(output, version, version >= R::FLEXIBLE_FROM);
        write(&mut writer);
        writer.finish()
    })
}
