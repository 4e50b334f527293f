//! Bad input costs its request or its connection, while a good client goes on.

use millrace_wire::ApiKey;
use millrace_wire::batch::{BatchBuilder, Compression};
use millrace_wire::messages::metadata::MetadataRequest;

use crate::fixture::*;

/// Runs `abuse`, then checks that an older connection, a new one and the controller all work, and
/// that no task has died unseen.
fn survives(overrides: &[&str], abuse: impl FnOnce(&Broker, &Partition)) {
    let (mut broker, client) = start(overrides);
    let good = client.create("good", 1, &[]);
    good.write(&["before"]);
    abuse(&broker, &client.create("t", 1, &[]));
    good.write(&["after"]);
    assert_eq!(good.via(&broker).read_all(), ["before", "after"]);
    client.create("later", 1, &[]);
    broker.stop();
    assert!(!broker.log().contains("panicked"));
}

#[track_caller]
fn assert_hangs_up(broker: &Broker, bytes: &[u8]) {
    assert_eq!(Socket::to(broker.host().kafka()).send(bytes).receive(), None, "{bytes:02x?}");
}

#[test]
fn a_frame_of_an_impossible_size_closes_its_connection() {
    survives(&["socket.request.max.bytes=10000"], |broker, _| {
        for size in [10_001, i32::MAX, -1, i32::MIN, 0] {
            assert_hangs_up(broker, &size.to_be_bytes());
        }
    });
}

#[test]
fn another_protocol_or_an_unknown_api_or_version_closes_its_connection() {
    survives(&[], |broker, _| {
        assert_hangs_up(broker, b"GET / HTTP/1.1\r\n\r\n");
        assert_hangs_up(broker, b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03");
        for (api, version) in [(999, 0), (-1, 0), (3, 99), (3, -1), (1, 3)] {
            assert_hangs_up(broker, &framed(api, version, &[0; 64]));
        }
    });
}

#[test]
fn a_huge_array_count_closes_its_connection() {
    survives(&[], |broker, _| {
        assert_hangs_up(broker, &framed(3, 1, &i32::MAX.to_be_bytes()));
        assert_hangs_up(broker, &framed(3, 12, b"\0\xff\xff\xff\xff\x07"));
        // These elements are all there, at two bytes each, and would cost far more once decoded.
        let empty_names = [&1_000_000_i32.to_be_bytes()[..], &[0; 2_000_000]].concat();
        assert_eq!(
            Socket::to(broker.host().kafka()).send(&framed(3, 1, &empty_names)).receive(),
            None
        );
    });
}

#[test]
fn a_request_that_is_cut_anywhere_writes_nothing() {
    survives(&[], |broker, t| {
        let whole = encoded(1, 9, &t.produce_request(batch(&["a"])));
        for end in 4..whole.len() {
            Socket::to(broker.host().kafka()).send(&whole[..end]).finish();
            assert_hangs_up(broker, &[&(end as u32 - 4).to_be_bytes(), &whole[4..end]].concat());
        }
        assert_eq!(t.offset(LATEST), 0);
    });
}

#[test]
fn requests_before_a_bad_one_are_still_answered() {
    survives(&[], |broker, t| {
        let requests = [encoded(1, 9, &t.produce_request(batch(&["a"]))), framed(999, 0, &[])];
        let mut socket = Socket::to(broker.host().kafka()).send(&requests.concat());
        assert_eq!([socket.receive().is_some(), socket.receive().is_some()], [true, false]);
    });
}

#[test]
fn clients_that_claim_huge_frames_and_stall_hold_no_ordinary_write_up() {
    survives(&["queued.max.request.bytes=33554432"], |broker, t| {
        let claim = |_| Socket::to(broker.host().kafka()).send(&(16_i32 << 20).to_be_bytes());
        let _stalled: Vec<_> = (0..20).map(claim).collect();
        assert_eq!(t.via(broker).produce(sized(1_000_000)), Ok(0));
    });
}

#[test]
fn an_idle_connection_is_closed() {
    let mut broker = Broker::standalone(binary());
    broker.set("connections.max.idle.ms", 100).start();
    assert_hangs_up(&broker, &[0, 0]);
}

#[test]
fn a_bomb_or_garbage_in_any_codec_costs_only_its_request() {
    survives(&["log.message.decompressed.max.bytes=500000"], |_, t| {
        let zeros = "\0".repeat(2_000_000);
        for &codec in &Compression::ALL[1..] {
            let bomb = fill(BatchBuilder::new(codec), &[&zeros]);
            assert_eq!(t.produce(bomb), Err(ErrorCode::MESSAGE_TOO_LARGE), "{codec}");
            let garbage =
                tampered(&batch(&["plain"]), |header, _| header.attributes = codec as i16);
            assert_eq!(t.produce(garbage), Err(ErrorCode::INVALID_RECORD), "{codec}");
        }
        assert_eq!(t.write(&["a"]), 0);
    });
}

/// Mostly small numbers and extremes, since even noise fails at the first length.
fn noise(rng: &mut fastrand::Rng) -> Vec<u8> {
    let len = rng.usize(..100);
    let byte = |_| match rng.u8(..8) {
        0 => rng.u8(..),
        1 => 0xff,
        2..5 => 0,
        _ => rng.u8(..4),
    };
    (0..len).map(byte).collect()
}

#[test]
fn seeded_noise_behind_every_header_harms_nobody() {
    survives(&["auto.create.topics.enable=false"], |broker, _| {
        let mut rng = fastrand::Rng::with_seed(1);
        for key in ApiKey::ALL {
            for version in key.versions().flat_map(|version| [version; 6]) {
                let request = framed(key.code(), version, &noise(&mut rng));
                Socket::to(broker.host().kafka()).send(&request).finish();
            }
        }
    });
}

#[test]
fn seeded_damage_to_real_requests_harms_nobody() {
    survives(&["auto.create.topics.enable=false"], |broker, t| {
        let mut rng = fastrand::Rng::with_seed(2);
        let requests = [
            encoded(1, 9, &t.produce_request(batch(&["a", "b"]))),
            encoded(1, 12, &t.fetch_request(0)),
            encoded(1, 7, &t.list_offsets_request(1)),
            encoded(1, 12, &MetadataRequest::default()),
        ];
        for mut request in requests.into_iter().cycle().take(800) {
            let at = rng.usize(8..request.len());
            request[at] = [0x7f, 0x80, 0xff, rng.u8(..)][rng.usize(..4)];
            Socket::to(broker.host().kafka()).send(&request).finish();
        }
        for codec in Compression::ALL.into_iter().cycle().take(300) {
            let damaged = tampered(&timed(codec, &[now_ms(); 3]), |_, body| {
                let at = rng.usize(..body.len());
                body[at] = rng.u8(..);
            });
            assert_ne!(t.produce(damaged), Err(ErrorCode::UNKNOWN_SERVER_ERROR));
        }
        // Whatever was accepted can be read.
        assert_eq!(t.fetch(0).headers().last().unwrap().next_offset().0, t.offset(LATEST));
    });
}

#[test]
fn noise_on_the_controller_and_http_ports_harms_nobody() {
    survives(&[], |broker, _| {
        let mut rng = fastrand::Rng::with_seed(3);
        for address in [broker.host().controller(), broker.host().http()] {
            Socket::to(address).send(&i32::MAX.to_be_bytes()).finish();
            Socket::to(address).send(&encoded(1, 12, &MetadataRequest::default())).finish();
            for _ in 0..100 {
                Socket::to(address).send(&noise(&mut rng)).finish();
                Socket::to(address).send(&framed(0, 0, &noise(&mut rng))).finish();
            }
        }
        assert_eq!(broker.get("/readyz").status, 200);
    });
}

#[test]
fn noise_after_a_proper_greeting_on_the_controller_port_harms_nobody() {
    survives(&[], |broker, _| {
        let mut rng = fastrand::Rng::with_seed(4);
        let with_length = |frame: &[u8]| [&(frame.len() as u32).to_be_bytes(), frame].concat();
        for purpose in [0, 1].repeat(150) {
            // The broker's own greeting, sent back. Its last byte chooses calls or replication.
            let mut socket = Socket::to(broker.host().controller());
            let (magic, mut greeting) = (socket.receive_bytes(4), socket.receive().unwrap());
            *greeting.last_mut().unwrap() = purpose;
            let bytes = [magic, with_length(&greeting), with_length(&noise(&mut rng))];
            socket.send(&bytes.concat()).finish();
        }
    });
}
