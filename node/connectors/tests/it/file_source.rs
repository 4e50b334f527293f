//! FileStreamSource. The clock is simulated, so a poll that finds nothing times out at once.

use std::fs;
use std::os::unix::fs::symlink;
use std::time::Duration;

use millrace_connect::connector::SourceOffset;
use serde_json::{Value as Json, json};
use tokio::time::timeout;

use crate::rig::{Rig, Source, offset};

async fn source() -> Rig {
    Rig::new("FileStreamSource", &[("file", "@/app.log"), ("topic", "t")]).await
}

fn at(rig: &Rig, place: Json) -> [SourceOffset; 1] {
    [offset(json!({"filename": rig.path("app.log")}), place)]
}

/// Enough for a fingerprint, and as long whatever the letter.
fn page(letter: char) -> String {
    (0..200).map(|number| format!("{letter}{number:08}\n")).collect()
}

/// All the lines that it gives before it waits.
async fn drain(source: &mut Source) -> Vec<String> {
    let mut lines = Vec::new();
    while let Ok(batch) = timeout(Duration::from_secs(2), source.poll()).await {
        lines.extend(batch.unwrap().records.iter().map(|it| it.value.value.to_string()));
    }
    lines
}

fn lines(text: &str) -> Vec<&str> {
    text.lines().collect()
}

#[tokio::test(start_paused = true)]
async fn it_waits_for_the_file_and_for_the_end_of_each_line() {
    let rig = source().await;
    let mut source = rig.source(0, &[]).await;
    assert!(drain(&mut source).await.is_empty());
    rig.append("app.log", b"\xef\xbb\xbfone\r\n\ntwo\rbad\xff\nthree\r");
    assert_eq!(drain(&mut source).await, ["one", "", "two", "bad\u{fffd}"]);
    assert_eq!(source.offsets, at(&rig, json!({"position": 18})));
    rig.append("app.log", "\nfour");
    assert_eq!(drain(&mut source).await, ["three"]);
    let mut restarted = rig.source(0, &source.offsets).await;
    rig.append("app.log", "\n");
    assert_eq!(drain(&mut restarted).await, ["four"]);
}

#[tokio::test(start_paused = true)]
async fn every_batch_ends_with_an_offset_from_which_the_rest_follows() {
    let mut rig = source().await;
    rig.settings.insert("batch.size".into(), "700".into());
    let text: String = (0..3000).map(|it| format!("{it} {}\n", "é".repeat(it % 500))).collect();
    rig.append("app.log", &text);
    let (mut offsets, mut read) = (Vec::new(), Vec::new());
    while read.len() < 3000 {
        let mut source = rig.source(0, &offsets).await;
        let values = source.values(1).await;
        assert!(values.len() <= 700);
        read.extend(values);
        offsets = source.offsets;
    }
    assert_eq!(read, lines(&text));
}

#[tokio::test(start_paused = true)]
async fn kafkas_position_in_characters_is_understood() {
    let rig = source().await;
    rig.append("app.log", "héllo 🌍\nnext\n");
    let mut source = rig.source(0, &at(&rig, json!({"position": 9}))).await;
    assert_eq!(drain(&mut source).await, ["next"]);
    assert_eq!(source.offset(), json!({"position": 17}));
}

#[tokio::test(start_paused = true)]
async fn a_renamed_file_is_read_to_its_end_before_the_new_one() {
    let rig = source().await;
    rig.append("app.log", "one\n");
    let mut source = rig.source(0, &[]).await;
    assert_eq!(drain(&mut source).await, ["one"]);
    fs::rename(rig.path("app.log"), rig.path("old")).unwrap();
    assert!(drain(&mut source).await.is_empty());
    rig.append("app.log", "");
    assert!(drain(&mut source).await.is_empty());
    rig.append("old", "two\nunfinished");
    rig.append("app.log", "three\n");
    assert_eq!(drain(&mut source).await, ["two", "unfinished", "three"]);
    assert_eq!(source.offset(), json!({"position": 6}));
}

#[tokio::test(start_paused = true)]
async fn a_truncated_file_is_read_anew_even_if_it_has_regrown() {
    let rig = source().await;
    let mut source = rig.source(0, &[]).await;
    for text in ["one\ntwo\n", "1\n", "2\n3\n", &page('a'), &page('b')] {
        fs::write(rig.path("app.log"), text).unwrap();
        assert_eq!(drain(&mut source).await, lines(text));
    }
    fs::write(rig.path("app.log"), "").unwrap();
    assert!(drain(&mut source).await.is_empty());
    assert_eq!(source.offset(), json!({"position": 0}));
}

#[tokio::test(start_paused = true)]
async fn the_rest_of_a_copied_and_truncated_file_is_found_with_or_without_a_restart() {
    for restarts in [false, true] {
        let rig = source().await;
        rig.append("app.log", page('a'));
        let mut source = rig.source(0, &[]).await;
        assert_eq!(drain(&mut source).await.len(), 200);
        rig.append("app.log", "late\n");
        rig.append("app.log.2", page('z') + "older\n");
        fs::copy(rig.path("app.log"), rig.path("app.log.1")).unwrap();
        fs::write(rig.path("app.log"), page('b')).unwrap();
        if restarts {
            source = rig.source(0, &source.offsets).await;
        }
        assert_eq!(drain(&mut source).await, lines(&format!("late\n{}", page('b'))));
    }
}

#[tokio::test(start_paused = true)]
async fn without_a_fingerprint_a_position_that_ends_no_line_means_another_file() {
    let rig = source().await;
    rig.append("app.log", "one\ntwo\n");
    for position in [2, 9, i64::MAX] {
        let mut source = rig.source(0, &at(&rig, json!({"position": position}))).await;
        assert_eq!(drain(&mut source).await, ["one", "two"], "from {position}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_line_over_the_limit_fails_the_task_after_the_lines_before_it() {
    let rig = source().await;
    let longest = "x".repeat(8 << 20);
    rig.append("app.log", format!("{longest}\r\n{longest}x\n"));
    let mut source = rig.source(0, &[]).await;
    assert!(source.values(1).await == [longest]);
    let message = source.poll().await.unwrap_err().message;
    assert!(message.ends_with("the line at position 8388610 is longer than 8388608 bytes"));
}

#[tokio::test(start_paused = true)]
async fn a_file_that_becomes_a_link_out_of_the_roots_is_not_followed() {
    let rig = source().await;
    rig.append("app.log", "ours\n");
    rig.append("../theirs", "theirs\n");
    let mut source = rig.source(0, &[]).await;
    assert_eq!(source.values(1).await, ["ours"]);
    fs::remove_file(rig.path("app.log")).unwrap();
    symlink("../theirs", rig.path("app.log")).unwrap();
    let outside = format!("{} is outside the worker's file.roots", rig.path("app.log").display());
    assert_eq!(source.poll().await.unwrap_err().message, outside);
    assert_eq!(rig.problems().await, format!("file: {outside}"));
}

#[tokio::test]
async fn offsets_are_checked_as_in_kafka() {
    let mut rig = source().await;
    let named = || json!({"filename": "any"});
    rig.check(offset(named(), json!({"position": 0}))).await.unwrap();
    rig.check(offset(json!({"junk": 1}), json!(null))).await.unwrap();
    for wrong in [json!({}), json!({"position": -1}), json!({"position": "1"})] {
        assert!(rig.check(offset(named(), wrong)).await.unwrap_err().contains("'position'"));
    }
    let unnamed = offset(json!({}), json!({"position": 0}));
    assert!(rig.check(unnamed).await.unwrap_err().contains("'filename'"));
    assert!(rig.connector.is_exactly_once(&rig.settings));
    rig.settings.insert("file".into(), String::new());
    assert!(!rig.connector.is_exactly_once(&rig.settings));
    rig.check(offset(named(), json!(null))).await.unwrap_err();
}
