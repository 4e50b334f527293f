//! Cuts each topic into consecutive ranges, so that topics of one size are split alike.

use millrace_metadata::PartitionId;

use super::{Candidate, Partitions, subscribers};

pub(super) fn assign(candidates: &[Candidate<'_>]) -> Vec<Partitions> {
    let mut targets = vec![Partitions::new(); candidates.len()];
    for ((topic, count), mut places) in subscribers(candidates) {
        // A static member keeps its range when it comes back under another member id.
        places.sort_by_key(|&place| {
            (candidates[place].instance.is_none(), candidates[place].instance)
        });
        let (share, extra) = (count as usize / places.len(), count as usize % places.len());
        let mut rest = (0..count).map(|index| PartitionId { topic, index });
        for (nth, place) in places.into_iter().enumerate() {
            targets[place].extend(rest.by_ref().take(share + usize::from(nth < extra)));
        }
    }
    targets
}
