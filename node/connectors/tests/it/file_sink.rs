//! FileStreamSink.

use std::os::unix::fs::symlink;

use millrace_connect::connector::{Positions, TopicPartition};
use millrace_data::{Data, Value};

use crate::rig::{Rig, delivered};

async fn sink() -> Rig {
    Rig::new("FileStreamSink", &[("file", "@/out")]).await
}

#[tokio::test]
async fn values_are_appended_as_java_shows_them_without_waiting_for_a_flush() {
    let rig = sink().await;
    rig.append("out", "old\n");
    let map = vec![(Value::String("a".into()), Value::Array(vec![Value::Float64(1e10)]))];
    let values = [Value::String("é".into()), Value::Null, Value::Map(map.into())];
    let mut task = rig.sink().await;
    assert_eq!(task.put(&delivered(values.map(Data::schemaless))).await, Ok(Vec::new()));
    assert_eq!(rig.read("out"), "old\né\nnull\n{a=[1.0E10]}\n");
    let given = Positions::from([(TopicPartition::new("t", 0), 3)]);
    assert_eq!(task.flush(&given).await, Ok(given));
}

#[tokio::test]
async fn a_torn_line_does_not_swallow_the_next_record() {
    let rig = sink().await;
    rig.append("out", "who");
    rig.sink().await.put(&delivered([Data::string("whole".into())])).await.unwrap();
    assert_eq!(rig.read("out"), "who\nwhole\n");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn tasks_that_share_a_file_keep_their_lines_whole() {
    let rig = sink().await;
    let mut writers = Vec::new();
    for letter in ["a", "b"] {
        let (mut task, line) = (rig.sink().await, Data::string(letter.repeat(999).into()));
        writers.push(tokio::spawn(async move {
            for _ in 0..100 {
                task.put(&delivered(vec![line.clone(); 50])).await.unwrap();
            }
        }));
    }
    for writer in writers {
        writer.await.unwrap();
    }
    let text = rig.read("out");
    assert_eq!(text.lines().count(), 10_000);
    assert!(text.lines().all(|line| line == line[..1].repeat(999)));
}

#[tokio::test(start_paused = true)]
async fn a_strangers_lock_does_not_stop_the_sink() {
    let rig = sink().await;
    let mut task = rig.sink().await;
    let held = std::fs::File::open(rig.path("out")).unwrap();
    held.lock().unwrap();
    task.put(&delivered([Data::string("through".into())])).await.unwrap();
    assert_eq!(rig.read("out"), "through\n");
}

#[tokio::test]
async fn a_link_out_of_the_roots_is_refused() {
    let rig = sink().await;
    assert_eq!(rig.problems().await, "");
    rig.append("../theirs", "");
    symlink("../theirs", rig.path("out")).unwrap();
    let outside = format!("{} is outside the worker's file.roots", rig.path("out").display());
    assert_eq!(rig.problems().await, format!("file: {outside}"));
    assert_eq!(rig.start(0, &[]).await.err().unwrap().message, outside);
}
