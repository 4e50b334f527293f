//! How the leader of a classic group shares out partitions, as other clients do under these names.

use std::collections::BTreeMap;

use millrace_wire::Str;

use crate::TopicPartition;

pub(super) const NAMES: [&str; 2] = ["range", "roundrobin"];

/// Each member is given by the topics that it wants. The result keeps their order.
pub(super) fn assign(
    name: &str,
    members: &[Vec<Str>],
    partitions: &BTreeMap<Str, usize>,
) -> Vec<Vec<TopicPartition>> {
    let (mut shares, mut next) = (vec![Vec::new(); members.len()], 0);
    for (topic, &count) in partitions {
        let takers: Vec<_> =
            (0..members.len()).filter(|&nth| members[nth].contains(topic)).collect();
        for index in (0..count).filter(|_| !takers.is_empty()) {
            let taker = if name == "range" {
                // The first takers get one more each.
                let (each, larger) = (count / takers.len(), count % takers.len());
                let beyond = index.checked_sub(larger * (each + 1));
                takers[beyond.map_or(index / (each + 1), |beyond| larger + beyond / each)]
            } else {
                *takers.iter().find(|&&taker| taker >= next).unwrap_or(&takers[0])
            };
            next = taker + 1;
            shares[taker].push(TopicPartition::new(topic.clone(), index as i32));
        }
    }
    shares
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_partition_goes_to_one_member_that_wants_it() {
        let members =
            [vec!["a".into(), "b".into()], vec!["a".into()], vec!["a".into(), "b".into()]];
        let partitions = [("a".into(), 4), ("b".into(), 1), ("c".into(), 2)].into();
        let shown = |name| {
            let share = |share: Vec<TopicPartition>| {
                share.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
            };
            assign(name, &members, &partitions).into_iter().map(share).collect::<Vec<_>>()
        };
        assert_eq!(shown("range"), ["a-0 a-1 b-0", "a-2", "a-3"]);
        assert_eq!(shown("roundrobin"), ["a-0 a-3", "a-1", "a-2 b-0"]);
    }
}
