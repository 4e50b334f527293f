//! What holds for any members and any subscriptions.

use std::collections::BTreeSet;

use millrace_metadata::PartitionId;

use crate::stage::{Consumer, Stage};

const TOPICS: [&str; 4] = ["a", "b", "c", "d"];

fn stage(rng: &mut fastrand::Rng) -> Stage {
    let mut stage = Stage::new();
    TOPICS.iter().for_each(|name| stage.topic(name, rng.i32(1..12)));
    stage
}

fn reads(stage: &Stage, consumer: &Consumer, id: PartitionId) -> bool {
    let mut names = consumer.request.subscribed_topic_names.iter().flatten();
    names.any(|name| stage.image.topic_id(name) == Some(id.topic))
}

#[test]
fn every_subscribed_partition_has_one_reader_and_uniform_leaves_no_better_move() {
    for (seed, assignor) in (0..150).zip(["uniform", "range", "lag"].into_iter().cycle()) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut stage, mut consumers) = (stage(&mut rng), Vec::<Consumer>::new());
        for step in 0..8 {
            if consumers.len() > 1 && rng.u8(..3) == 0 {
                let mut leaver = consumers.swap_remove(rng.usize(..consumers.len()));
                leaver.request.member_epoch = -1;
                stage.heartbeat(&mut leaver);
            } else {
                let topics: Vec<_> = TOPICS.into_iter().filter(|_| rng.u8(..3) > 0).collect();
                consumers.push(Consumer::new(&format!("m{step}"), &topics, Some(assignor)));
            }
            if rng.bool() {
                stage.fail_over(true);
            }
            stage.settle(&mut consumers);
            let wanted = stage
                .image
                .partitions()
                .map(|(id, _)| id)
                .filter(|&id| consumers.iter().any(|it| reads(&stage, it, id)));
            let owned: BTreeSet<_> = consumers.iter().flat_map(|it| it.owned.clone()).collect();
            assert_eq!(owned, wanted.collect(), "seed {seed}");
            for (owner, &id) in
                consumers.iter().flat_map(|it| it.owned.iter().map(move |id| (it, id)))
            {
                let would_help = |other: &Consumer| {
                    reads(&stage, other, id) && other.owned.len() + 1 < owner.owned.len()
                };
                assert!(reads(&stage, owner, id), "seed {seed}");
                assert!(assignor == "range" || !consumers.iter().any(would_help), "seed {seed}");
            }
        }
    }
}

#[test]
fn uniform_moves_only_the_share_of_a_newcomer() {
    for seed in 0..30 {
        let (mut stage, mut consumers) =
            (stage(&mut fastrand::Rng::with_seed(seed)), Vec::<Consumer>::new());
        for nth in 0..7 {
            let before: Vec<_> = consumers.iter().map(|consumer| consumer.owned.clone()).collect();
            consumers.push(Consumer::new(&format!("m{nth}"), &TOPICS, None));
            stage.settle(&mut consumers);
            let kept = |(after, before): (&Consumer, &Vec<_>)| {
                after.owned.iter().all(|id| before.contains(id))
            };
            assert!(consumers.iter().zip(&before).all(kept), "seed {seed}");
            assert_eq!(
                consumers[nth].owned.len(),
                stage.image.partition_count() / consumers.len(),
                "seed {seed}"
            );
        }
    }
}
