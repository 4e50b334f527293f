//! Storing an image, and telling what changed between two.

use expect_test::{Expect, expect};
use millrace_metadata::{Delta, Image};

use crate::script::Cluster;

const BUSY: &str = "up 1,2,3,4 in a; create a.b 1,2/2,3 min.insync.replicas=2; create c 3; \
    create gone 1x1; delete gone; set cluster log.roll.ms=1; set 2 log.roll.ms=2; unregister 4; \
    move c 2; kill 1";

fn stored_and_read(image: &Image) -> Image {
    postcard::from_bytes(&postcard::to_stdvec(image).unwrap()).unwrap()
}

/// Looks across a snapshot too, which shares no memory with the image before it.
fn check_delta(script: &str, expected: Expect) {
    let mut cluster = Cluster::after(BUSY);
    let before = cluster.image.clone();
    cluster.run(script);
    for after in [&cluster.image, &stored_and_read(&cluster.image)] {
        let delta = Delta::between(&before, after);
        let mut words: Vec<_> =
            delta.removed_topics.iter().map(|it| format!("-{}", it.name)).collect();
        for change in &delta.changed_topics {
            let name = &change.after.name;
            words.extend(change.configs_changed().then(|| format!("{name}:configs")));
            words.extend(change.partitions().map(|(id, _)| format!("{name}:{}", id.index)));
        }
        words.extend(delta.brokers_changed.then(|| "brokers".into()));
        words.extend(delta.broker_configs_changed.then(|| "broker-configs".into()));
        expected.assert_eq(&words.join(" "));
    }
}

#[test]
fn an_image_reads_back_as_it_was_stored() {
    let image = Cluster::after(BUSY).image;
    assert_eq!((image.topic_count(), image.partition_count()), (2, 3));
    assert_eq!(stored_and_read(&image), image);
}

#[test]
fn a_delta_names_only_what_changed() {
    check_delta("wait 1; set a.b min.insync.replicas=2", expect![""]);
    check_delta("grow a.b 3", expect!["a.b:2"]);
    check_delta("set c segment.ms=1", expect!["c:configs"]);
    check_delta("kill 3", expect!["a.b:1 c:0 brokers"]);
    check_delta("set 2 log.roll.ms", expect!["broker-configs"]);
}

#[test]
fn a_topic_made_anew_is_removed_and_added() {
    check_delta("delete c; create c 1x1", expect!["-c c:configs c:0"]);
}
