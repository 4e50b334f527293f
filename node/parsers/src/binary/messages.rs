//! Requests and responses: whatever is read can be written, and then reads the same.

use bytes::Bytes;
use millrace_wire::{
    ApiKey, Chunk, EncodeError, Output, Request, RequestHeader, Visitor, decode_request,
    decode_response, encode_request, encode_response,
};

use crate::{Parser, choose, chosen};

const ELEMENTS_MAX: usize = 25_000;

pub(super) const REQUESTS: Parser = Parser {
    name: "requests",
    samples: || blanks().map(|(.., [request, _])| request.into()).collect(),
    check: |input| {
        let Some(once) = rewrite_request(Bytes::copy_from_slice(input)) else { return false };
        assert_eq!(rewrite_request(once.clone()), Some(once));
        true
    },
};

/// The API, the version, and the frame.
pub(super) const RESPONSES: Parser = Parser {
    name: "responses",
    samples: || {
        let sample = |(api, version, [_, frame]): (_, i16, [Bytes; 2])| {
            chosen(api, chosen(version as usize, frame))
        };
        blanks().map(sample).collect()
    },
    check: |input| {
        let Some((api, [version, frame @ ..])) = choose(ApiKey::ALL, input) else { return false };
        let rewrite = |frame| api.visit(Answer(frame, (*version).into()));
        let Some(once) = rewrite(Bytes::copy_from_slice(frame)) else { return false };
        // A refusal of ApiVersions is read as version 0, whatever it is written in.
        if *api != ApiKey::ApiVersions {
            assert_eq!(rewrite(once.clone()), Some(once));
        }
        true
    },
};

/// Without its length.
fn frame(write: impl FnOnce(&mut Output) -> Result<(), EncodeError>) -> Bytes {
    let mut output = Output::new();
    write(&mut output).unwrap();
    let bytes = output.drain().flat_map(|chunk| match chunk {
        Chunk::Bytes(bytes) => bytes,
        Chunk::File(_) => unreachable!("what was decoded is in memory"),
    });
    bytes.skip(size_of::<u32>()).collect()
}

/// For each API, by its place in the table, and each version: a request and a response.
fn blanks() -> impl Iterator<Item = (usize, i16, [Bytes; 2])> {
    ApiKey::ALL.iter().enumerate().flat_map(|(index, api)| {
        api.versions().map(move |version| (index, version, api.visit(Blank(version))))
    })
}

fn rewrite_request(mut frame: Bytes) -> Option<Bytes> {
    let header = RequestHeader::decode(&mut frame).ok()?;
    header.api_key.visit(Question(header, frame))
}

struct Blank(i16);

impl Visitor for Blank {
    type Output = [Bytes; 2];

    fn visit<R: Request>(self) -> [Bytes; 2] {
        [
            frame(|output| encode_request(output, 1, self.0, Some("client"), &R::default())),
            frame(|output| encode_response::<R>(output, 1, self.0, &Default::default())),
        ]
    }
}

struct Question(RequestHeader, Bytes);

impl Visitor for Question {
    type Output = Option<Bytes>;

    fn visit<R: Request>(self) -> Option<Bytes> {
        let RequestHeader { api_version, correlation_id, client_id, .. } = self.0;
        let request = decode_request::<R>(self.1, api_version, ELEMENTS_MAX).ok()?;
        let client_id = client_id.as_deref();
        Some(frame(|it| encode_request(it, correlation_id, api_version, client_id, &request)))
    }
}

struct Answer(Bytes, i16);

impl Visitor for Answer {
    type Output = Option<Bytes>;

    fn visit<R: Request>(self) -> Option<Bytes> {
        let (id, response) = decode_response::<R>(self.0, self.1).ok()?;
        Some(frame(|output| encode_response::<R>(output, id, self.1, &response)))
    }
}
