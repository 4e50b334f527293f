//! Offsets of groups without members.

use super::peer::Peer;
use super::requests::*;

pub(super) fn script(peer: &mut Peer) {
    provide(peer, "kept", 1, &[]);
    for version in [1, 2, 7, 9] {
        peer.ask_at(version, "no group", &committed("alone", Some("kept")));
    }
    peer.ask("no group", &forgetting("alone", "kept"));
    peer.ask("no group", &deleting("alone"));
    for version in [2, 8, 9] {
        peer.ask_at(version, "a generation of no group", &commit("alone", "m", 1, "kept", 1));
    }
    peer.ask("no topic", &commit("alone", "", -1, "missing", 1));
    let mut request = commit("alone", "", -1, "kept", 5);
    for (step, metadata) in [
        ("long metadata", Some("x".repeat(4097))),
        ("no metadata", None),
        ("metadata", Some("é".into())),
    ] {
        let partition = &mut request.topics[0].partitions[0];
        (partition.committed_metadata, partition.committed_leader_epoch) =
            (metadata.map(Into::into), 3);
        peer.ask(step, &request);
        peer.ask(step, &committed("alone", None));
    }
    request.topics[0].partitions[0].partition_index = 1;
    peer.ask("no partition", &request);
    for version in [1, 5, 8] {
        peer.ask_at(version, "one", &committed("alone", Some("kept")));
    }
    peer.ask("no topic", &committed("alone", Some("missing")));
    peer.ask("a stranger", &commit("alone", "m", 1, "kept", 1));
    peer.ask("no name", &commit("", "", -1, "kept", 7));
    peer.ask("no name", &committed("", None));
    peer.ask("no name", &forgetting("", "kept"));
    peer.differs(
        &committed(&"x".repeat(1025), None),
        ["INVALID_GROUP_ID", "topics: [], error_code: NONE }]"],
    );
    peer.ask("only offsets", &describing("alone"));
    peer.ask("only offsets", &describing_consumers("alone"));
    list_groups(peer, &[], &[]);
    peer.ask("no topic", &forgetting("alone", "missing"));
    peer.ask("one", &forgetting("alone", "kept"));
    peer.ask("forgotten", &committed("alone", Some("kept")));
    for group in ["alone", "alone", ""] {
        peer.ask(group, &deleting(group));
    }
    for version in [5, 6] {
        peer.ask_at(version, "deleted", &describing("alone"));
    }
}
