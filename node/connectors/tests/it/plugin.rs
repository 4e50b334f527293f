//! Plugins, good and bad, as shell scripts.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use millrace_connect::connector::{Positions, Rejection, TopicPartition};
use millrace_data::config::Settings;
use millrace_data::{Data, Header, Logical, Schema, Value};
use serde_json::{Value as Json, json};
use tempfile::TempDir;

use crate::rig::{Rig, delivered, offset};

struct Script(TempDir);

impl Script {
    /// It is a link: a file that was just written cannot be run while another thread forks.
    fn new(functions: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let shell = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/scripted.sh");
        symlink(shell, folder.path().join("plugin")).unwrap();
        fs::write(folder.path().join(".script"), functions).unwrap();
        Self(folder)
    }

    fn folder(&self) -> PathBuf {
        self.0.path().into()
    }

    async fn rig(&self, settings: &[(&str, &str)]) -> Rig {
        Rig::among(millrace_connectors::all(&[self.folder()]).await, "Scripted", settings)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder().join(name)).unwrap_or_default()
    }

    fn last_request(&self) -> Json {
        serde_json::from_str(self.read(".requests").lines().last().unwrap()).unwrap()
    }

    fn short(&self, message: &str) -> String {
        message.replace(&format!("the plugin {}/plugin ", self.folder().display()), "")
    }
}

async fn until(what: &str, holds: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

#[tokio::test]
async fn a_source_gets_its_settings_and_offsets_and_gives_records() {
    let script = Script::new(
        r#"on_describe() { describe source ',"calls":["committed","stop"],"exactly_once":true,
             "keys":[{"name":"on","type":"boolean"},{"name":"size","default":"3"}]' | tr -d '\n'; echo; }
           on_poll() { result '{"records":[{"topic":"t","partition":1,"timestamp":2,"key":"k","value":{"b":[1.5],"a":null},"headers":[["h",7]]}],"offsets":[{"partition":{"p":1},"offset":{"o":2}}]}'; }
           on_committed() { result null; }
           on_stop() { result null; }"#,
    );
    let rig = script.rig(&[("on", "TRUE"), ("other", "kept")]).await;
    assert!(rig.connector.is_exactly_once(&rig.settings));
    let mut source = rig.source(4, &[offset(json!({"p": 1}), json!({"o": 1}))]).await;
    let config = json!({"on": "true", "other": "kept", "size": "3", "plugin.timeout.ms": "60000"});
    let stored = |at| json!([{"partition": {"p": 1}, "offset": {"o": at}}]);
    assert_eq!(
        script.last_request(),
        json!({"id": 1, "call": "start", "name": "tested", "task": 4, "config": config, "offsets": stored(1)})
    );
    let record = source.records(1).await.remove(0);
    assert_eq!((&*record.topic, record.partition, record.timestamp), ("t", Some(1), Some(2)));
    assert_eq!(format!("{} {}", record.key.value, record.value.value), "k {b=[1.5], a=null}");
    assert_eq!(
        record.headers,
        [Header { key: "h".into(), data: Data::schemaless(Value::Int64(7)) }]
    );
    source.task.committed(&source.offsets).await.unwrap();
    assert_eq!(script.last_request(), json!({"id": 3, "call": "committed", "offsets": stored(2)}));
    source.task.stop().await;
    assert_eq!(script.last_request(), json!({"id": 4, "call": "stop"}));
}

#[tokio::test]
async fn a_sink_rejects_single_records_and_holds_positions_back() {
    let script = Script::new(
        r#"on_describe() { describe sink ',"schemas":true,"calls":["release"]'; }
           on_put() { result '[{"index":0,"error":"no"}]'; }
           on_flush() { result '[{"topic":"t","partition":0,"offset":2}]'; }
           on_release() { result null; }"#,
    );
    let mut sink = script.rig(&[]).await.sink().await;
    let date = |value| Data { schema: Some(Schema::from(Logical::Date).into()), value };
    let rejections = sink.put(&delivered([date(Value::Null), date(Value::Date(5))])).await.unwrap();
    let expected = [(0, "a required int32 is null or missing"), (1, "no")];
    assert_eq!(rejections, expected.map(|(index, it)| Rejection { index, message: it.into() }));
    let name = "org.apache.kafka.connect.data.Date";
    let schema = json!({"type": "int32", "optional": false, "name": name, "version": 1});
    assert_eq!(
        script.last_request()["records"],
        json!([{
            "topic": "t", "partition": 0, "timestamp": null, "key": null, "headers": [],
            "value": {"schema": schema, "payload": 5},
            "origin": {"topic": "t", "partition": 0, "offset": 1},
        }])
    );
    let at = |offset| Positions::from([(TopicPartition::new("t", 0), offset)]);
    assert_eq!(sink.flush(&at(9)).await, Ok(at(2)));
    let beyond = sink.flush(&at(1)).await.unwrap_err().message;
    assert_eq!(script.short(&beyond), "flushed t-0 up to 2, which it was not given");
    let none = sink.put(&[]).await.unwrap_err().message;
    assert_eq!(script.short(&none), "rejected the index 0 among 0 records");
    sink.release(&[TopicPartition::new("t", 0)]).await.unwrap();
    assert_eq!(script.last_request()["partitions"], json!([{"topic": "t", "partition": 0}]));
}

#[tokio::test]
async fn a_plugin_validates_divides_and_checks_offsets_if_it_says_so() {
    let script = Script::new(
        r#"on_describe() { describe source ',"calls":["validate","divide","check_offsets"],"keys":[{"name":"at","type":"path"}]'; }
           on_validate() { result '{"a":"wrong","b":"worse"}'; }
           on_divide() { result '[{"part":"1"},{"part":"2"}]'; }
           on_check_offsets() { answer '"error":"not there"'; }"#,
    );
    let rig = script.rig(&[("at", "@/file")]).await;
    assert_eq!(rig.problems().await, "a: wrong; b: worse");
    let parts = ["1", "2"].map(|it| Settings::from([("part".into(), it.into())]));
    assert_eq!(rig.connector.divide(&rig.context, &rig.settings, 2).await.unwrap(), parts);
    let excess = rig.connector.divide(&rig.context, &rig.settings, 1).await.unwrap_err().message;
    assert_eq!(script.short(&excess), "asked for 2 tasks, and tasks.max is 1");
    assert_eq!(rig.check(offset(json!({}), json!({}))).await.unwrap_err(), "not there");

    assert_eq!(script.rig(&[("plugin.timeout.ms", "soon")]).await.problems().await, "");
    let outside = script.rig(&[("at", "@/../file")]).await;
    assert!(outside.problems().await.starts_with("at: "));
    assert!(outside.start(0, &[]).await.err().unwrap().message.contains("file.roots"));

    let plain = Script::new("");
    let rig = plain.rig(&[]).await;
    assert_eq!(rig.problems().await, "");
    assert_eq!(rig.connector.divide(&rig.context, &rig.settings, 5).await.unwrap().len(), 1);
    assert_eq!(plain.last_request()["call"], "describe");
}

#[tokio::test]
async fn each_misbehaviour_fails_the_task_with_its_cause() {
    for (poll, expected) in [
        ("echo why >&2; exit 3", "ended before it answered 'poll' (exit status: 3)\nwhy"),
        ("hang & kill -9 $$", "ended before it answered 'poll' (signal: 9 (SIGKILL))"),
        ("exec >&-; hang", "closed its output before it answered 'poll'"),
        ("cat /dev/zero", "answered 'poll' with more than 16777216 bytes"),
        ("yes", "wrote what is no answer to 'poll' (expected value at line 1 column 1): y"),
        (r#"echo '{"id":1}'"#, "answered with id 1, where 2 was due"),
        (r#"answer '"eror":"x"'"#, "wrote what is no answer to 'poll' (unknown field `eror`"),
        (r#"result '{"records":[{}]}'"#, "gave a wrong result for 'poll': missing field `topic`"),
        (
            r#"result '{"records":[{"topic":"t","partition":-1}]}'"#,
            "gave a wrong record: its partition or timestamp is negative",
        ),
        (
            r#"result '{"offsets":[{"partition":{},"offset":{"a":[]}}]}'"#,
            "gave a partition or an offset that is not flat",
        ),
        (
            "head -c 99999 /dev/zero >&2; printf '\\nlast' >&2; exit",
            "ended before it answered 'poll' (exit status: 0)\n(a line of more than 16384 bytes)\nlast",
        ),
    ] {
        let script = Script::new(&format!("on_poll() {{ {poll}; }}"));
        let failure = script.rig(&[]).await.source(0, &[]).await.poll().await.unwrap_err();
        let message = script.short(&failure.message);
        assert!(message.starts_with(expected) && !failure.is_retriable, "{poll}: {message}");
    }
}

#[tokio::test]
async fn a_plugin_that_hangs_or_only_floods_its_log_runs_out_of_time() {
    for start in ["hang", "yes >&2"] {
        let script = Script::new(&format!("on_start() {{ {start}; }}"));
        let rig = script.rig(&[("plugin.timeout.ms", "300")]).await;
        let message = script.short(&rig.start(0, &[]).await.err().unwrap().message);
        assert!(message.starts_with("did not answer 'start' within 300 ms"), "{message}");
        assert!(message.lines().count() <= 11);
    }
}

#[tokio::test]
async fn an_error_may_be_retriable_and_a_cancelled_poll_does_not_shift_the_answers() {
    let script = Script::new(
        r#"on_describe() { describe source ',"calls":["committed"]'; }
           on_poll() { read -r _; answer '"error":"late"'; id=3; answer '"error":"busy","retriable":true'; }
           on_committed() { result null; }"#,
    );
    let mut source = script.rig(&[]).await.source(0, &[]).await;
    tokio::select! {
        _ = source.task.poll() => panic!("it waits for the next request"),
        () = until("it is polled", || script.read(".requests").contains("poll")) => {}
    }
    let failure = source.task.committed(&[]).await.unwrap_err();
    assert_eq!((&*failure.message, failure.is_retriable), ("busy", true));
    source.task.committed(&[]).await.unwrap();
}

#[tokio::test]
async fn the_time_for_which_the_worker_leaves_a_call_aside_is_not_the_plugins() {
    let script =
        Script::new(r#"on_poll() { head -c 1000000 /dev/zero | tr '\0' ' '; result null; }"#);
    let mut source = script.rig(&[]).await.source(0, &[]).await;
    let mut poll = source.task.poll();
    tokio::select! {
        biased;
        _ = &mut poll => panic!("the answer is larger than a pipe"),
        () = std::future::ready(()) => {}
    }
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(3600)).await;
    tokio::time::resume();
    poll.await.unwrap();
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_process_and_its_children_die_with_a_task_whose_runtime_is_gone() {
    let script =
        Script::new(r#"on_start() { hang & echo $$ $! >"$home/.ids"; result null; hang; }"#);
    let rig = script.rig(&[]).await;
    let stats = std::thread::scope(|scope| {
        let in_its_own_runtime = || {
            let runtime =
                tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            let _source = runtime.block_on(rig.source(0, &[]));
            let ids = script.read(".ids");
            let stats: Vec<_> =
                ids.split_whitespace().map(|id| format!("/proc/{id}/stat")).collect();
            assert!(stats.iter().all(|it| Path::new(it).exists()));
            drop(runtime);
            stats
        };
        scope.spawn(in_its_own_runtime).join().unwrap()
    });
    until("the plugin is reaped", || !Path::new(&stats[0]).exists()).await;
    let is_dead = || fs::read_to_string(&stats[1]).map_or(true, |it| it.contains(") Z"));
    until("its child is dead", is_dead).await;
}

#[tokio::test]
async fn plugins_that_cannot_describe_themselves_are_left_out() {
    let renamed = |class: &str| format!("describe source '' | sed s/Scripted/{class}/");
    let scripts = [
        "exit 1",
        "echo nonsense",
        "describe other ''",
        "describe source '' | sed 's/\"protocol\":1/\"protocol\":2/'",
        r#"describe source ',"keys":[{"name":"n","type":"int","default":"x"}]'"#,
        &renamed("a..b"),
        &renamed("org.apache.kafka.connect.file.FileStreamSinkConnector"),
        &renamed("Good"),
    ];
    let scripts = scripts.map(|it| Script::new(&format!("on_describe() {{ {it}; }}")));
    let mut path = Vec::from(scripts.each_ref().map(Script::folder));
    fs::write(path[0].join("connector.jar"), "").unwrap();
    symlink("nowhere", path[0].join("dangling")).unwrap();
    path.push(path[0].join("absent"));
    let built_in = millrace_connectors::all(&[]).await.len();
    let all = millrace_connectors::all(&path).await;
    let classes: Vec<_> = all[built_in..].iter().map(|it| &it.description().class).collect();
    assert_eq!(classes, ["Good"]);
}

#[tokio::test(start_paused = true)]
async fn a_plugin_that_hangs_does_not_hold_up_the_start_for_good() {
    let script = Script::new("on_describe() { hang; }");
    let built_in = millrace_connectors::all(&[]).await.len();
    assert_eq!(millrace_connectors::all(&[script.folder()]).await.len(), built_in);
}
