//! Headers, framing, and the limits on what a frame may claim.

use std::io::Write;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use kafka_protocol::protocol::Decodable;
use millrace_wire::messages::api_versions::{ApiVersionsRequest, ApiVersionsResponse};
use millrace_wire::messages::fetch::{
    FetchRequest, FetchResponse, ResponsePartition, ResponseTopic,
};
use millrace_wire::messages::metadata::{MetadataRequest, RequestTopic};
use millrace_wire::messages::unregister_broker::{
    UnregisterBrokerRequest, UnregisterBrokerResponse,
};
use millrace_wire::*;

/// Drains the output and splits it at the length prefixes.
fn frames(chunks: impl Iterator<Item = Chunk>) -> Vec<Bytes> {
    let bytes = chunks.flat_map(|chunk| match chunk {
        Chunk::Bytes(bytes) => bytes,
        Chunk::File(range) => range.read().unwrap(),
    });
    let (mut stream, mut frames) = (bytes.collect::<Bytes>(), Vec::new());
    while !stream.is_empty() {
        let len = stream.get_i32();
        frames.push(stream.split_to(len as usize));
    }
    frames
}

fn fetched(records: Records) -> FetchResponse {
    let partitions = vec![ResponsePartition { records: Some(records), ..Default::default() }];
    let responses = vec![ResponseTopic { partitions, ..Default::default() }];
    FetchResponse { responses, ..Default::default() }
}

#[test]
fn request_headers_agree_with_another_implementation() {
    for (version, header_version) in [(8, 1), (9, 2)] {
        let (mut output, request) = (Output::new(), MetadataRequest::default());
        encode_request(&mut output, 7, version, Some("me"), &request).unwrap();
        let mut frame = frames(output.drain()).remove(0);
        let mut other = frame.clone();
        let theirs = kafka_protocol::messages::RequestHeader::decode(&mut other, header_version);
        assert_eq!(theirs.unwrap().client_id.as_deref(), Some("me"));
        let ours = RequestHeader::decode(&mut frame).unwrap();
        assert_eq!((ours.api_key, ours.correlation_id, &frame), (ApiKey::Metadata, 7, &other));
        assert_eq!(decode_request(frame, ours.api_version, 0), Ok(request));
    }
}

#[test]
fn pipelined_responses_keep_their_order_and_leave_large_records_in_place() {
    let large = Bytes::from(vec![b'm'; 100_000]);
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(b"..on disk..").unwrap();
    let range = FileRange { file: Arc::new(file), position: 2, len: 7 };
    let sets = [Records::Bytes(large.clone()), Records::File(range.clone()), Records::EMPTY];
    let (mut output, mut chunks) = (Output::new(), Vec::new());
    for (id, records) in (0..).zip(&sets) {
        encode_response::<FetchRequest>(&mut output, id, 13, &fetched(records.clone())).unwrap();
        chunks.extend(output.pop());
    }
    chunks.extend(output.drain());
    assert!(output.is_empty() && chunks.contains(&Chunk::File(range)));
    assert!(matches!(&chunks[1], Chunk::Bytes(bytes) if bytes.as_ptr() == large.as_ptr()));
    let decoded = frames(chunks.into_iter())
        .into_iter()
        .map(|frame| decode_response::<FetchRequest>(frame, 13));
    let expected = sets.map(|records| fetched(Records::Bytes(records.into_bytes().unwrap())));
    assert_eq!(Vec::from_iter(decoded), Vec::from_iter((0..).zip(expected).map(Ok)));
}

#[test]
fn response_that_is_too_long_leaves_no_trace() {
    let mut output = Output::new();
    let file = Arc::new(tempfile::tempfile().unwrap());
    for len in [i32::MAX as usize, 1 << 32] {
        let response = fetched(Records::File(FileRange { file: file.clone(), position: 0, len }));
        assert!(encode_response::<FetchRequest>(&mut output, 0, 12, &response).is_err());
        assert_eq!((output.len(), output.pop()), (0, None));
    }
}

#[test]
fn overlong_text_is_cut_between_characters() {
    let mut output = Output::new();
    let error_message = Some("é".repeat(20_000).into());
    let response = UnregisterBrokerResponse { error_message, ..Default::default() };
    encode_response::<UnregisterBrokerRequest>(&mut output, 0, 0, &response).unwrap();
    let frame = frames(output.drain()).remove(0);
    let (_, response) = decode_response::<UnregisterBrokerRequest>(frame, 0).unwrap();
    assert_eq!(response.error_message.unwrap().len(), 32_766);
}

#[test]
fn newer_client_can_be_refused_in_version_0() {
    let mut frame = Bytes::from_static(b"\0\x12\0\x63\0\0\0\x05\xff\xff\0unknown body");
    assert_eq!(RequestHeader::decode(&mut frame).unwrap().api_version, 99);
    let mut output = Output::new();
    let error_code = ErrorCode::UNSUPPORTED_VERSION;
    let refusal = ApiVersionsResponse { error_code, ..Default::default() };
    encode_response::<ApiVersionsRequest>(&mut output, 5, 0, &refusal).unwrap();
    encode_response::<ApiVersionsRequest>(&mut output, 5, 4, &Default::default()).unwrap();
    let frames = frames(output.drain());
    assert_eq!(decode_response::<ApiVersionsRequest>(frames[0].clone(), 4), Ok((5, refusal)));
    assert_eq!(frames[1], b"\0\0\0\x05\0\0\x01\0\0\0\0\0"[..]);
}

#[test]
fn array_counts_are_held_to_the_frame_and_the_budget() {
    let decode = |body: Vec<u8>, limit| decode_request::<MetadataRequest>(body.into(), 1, limit);
    assert_eq!(decode(i32::MAX.to_be_bytes().into(), usize::MAX), Err(DecodeError::Truncated));
    let body = [&1000_i32.to_be_bytes()[..], &[0; 2000]].concat();
    assert_eq!(decode(body.clone(), 999), Err(DecodeError::TooManyElements));
    assert_eq!(decode(body, 1000).unwrap().topics, Some(vec![RequestTopic::default(); 1000]));
}

#[test]
fn unknown_tagged_fields_are_skipped() {
    let body = Bytes::from_static(b"\0\0\0\x09\x02\x05\x03abc\x80\x01\0");
    assert_eq!(decode_request(body, 0, 0), Ok(UnregisterBrokerRequest { broker_id: 9 }));
}

#[test]
fn error_codes_agree_with_another_implementation() {
    for code in (-1..=133).filter(|code| *code != 0).map(ErrorCode) {
        let theirs = kafka_protocol::ResponseError::try_from_code(code.0).unwrap();
        assert_eq!(format!("{theirs:?}").to_uppercase(), code.name().replace('_', ""));
        // Producers do retry this one, which the other crate does not record.
        let retriable = theirs.is_retriable() || code == ErrorCode::CONCURRENT_TRANSACTIONS;
        assert_eq!(retriable, code.is_retriable(), "{code}");
    }
}
