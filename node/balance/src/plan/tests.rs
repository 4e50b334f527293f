use expect_test::expect;

use super::*;

const MIB: u64 = 1 << 20;

#[derive(Clone, Default)]
struct Cluster {
    layout: Layout,
    sizes: Sizes,
}

fn ids(digits: &str) -> Vec<BrokerId> {
    digits.bytes().map(|digit| BrokerId((digit - b'0').into())).collect()
}

fn spell(ids: &[BrokerId]) -> String {
    ids.iter().map(ToString::to_string).collect()
}

fn goal(brokers: &str, balance: bool) -> Goal {
    Goal { brokers: ids(brokers).into_iter().collect(), balance, ..Goal::default() }
}

impl Cluster {
    /// A letter for the rack of each broker.
    fn new(racks: &str) -> Self {
        let brokers = (0..).map(BrokerId).zip(racks.chars().map(|it| Some(it.into()))).collect();
        Self { layout: Layout { brokers, ..Layout::default() }, ..Self::default() }
    }

    /// Partitions such as `012`, `012>013` for one that is moving, and `01:50` for 50 MiB.
    fn topic(mut self, name: &str, partitions: &str) -> Self {
        for (index, text) in (0..).zip(partitions.split(' ')) {
            let (text, size) = text.split_once(':').unwrap_or((text, "0"));
            let (from, to) =
                text.split_once('>').map_or((text, None), |(from, to)| (from, Some(ids(to))));
            let name = TopicPartition::new(name, index);
            for &broker in self.layout.brokers.keys() {
                self.sizes
                    .0
                    .entry(broker)
                    .or_default()
                    .insert(name.clone(), size.parse::<u64>().unwrap() * MIB);
            }
            self.layout.partitions.push(Partition {
                name,
                is_internal: false,
                replicas: ids(from),
                isr: ids(from),
                target: to,
            });
        }
        self
    }

    fn moves(&self, goal: &Goal) -> String {
        let moves = plan(&self.layout, &self.sizes, goal).into_iter();
        Vec::from_iter(
            moves.map(|it| format!("{} {}>{}", it.partition, spell(&it.from), spell(&it.to))),
        )
        .join(", ")
    }

    /// Returns the number of replicas that were copied.
    fn carry_out(&mut self, goal: &Goal) -> usize {
        let mut copies = 0;
        for Move { partition, from, to, .. } in plan(&self.layout, &self.sizes, goal) {
            copies += to.iter().filter(|id| !from.contains(id)).count();
            let it = self.layout.partitions.iter_mut().find(|it| it.name == partition).unwrap();
            (it.isr, it.replicas, it.target) = (to.clone(), to, None);
        }
        copies
    }

    fn sums(&self, goal: &Goal, weight: impl Fn(&Partition, BrokerId) -> u64) -> Vec<u64> {
        let sum = |&id| {
            self.layout
                .partitions
                .iter()
                .filter(|it| it.involves(id))
                .map(|it| weight(it, id))
                .sum()
        };
        goal.brokers.iter().map(sum).collect()
    }
}

fn spread(sums: &[u64]) -> u64 {
    sums.iter().max().unwrap() - sums.iter().min().unwrap()
}

#[test]
fn each_topics_leaders_are_evened_out_though_the_whole_is_even_already() {
    let mut cluster = Cluster::new("aa").topic("idle", "01 01").topic("orders", "10 10");
    let goal = goal("01", true);
    cluster.carry_out(&goal);
    for topic in ["idle", "orders"] {
        let leads = |it: &Partition, id| (&*it.name.topic == topic && it.replicas[0] == id).into();
        assert_eq!(cluster.sums(&goal, leads), [1, 1]);
    }
}

#[test]
fn a_new_broker_gets_its_share_of_each_topic_and_of_the_leaders() {
    let rounds = |count| vec!["01 10"; count].join(" ");
    let mut cluster = Cluster::new("aaa").topic("idle", &rounds(12)).topic("orders", &rounds(3));
    let goal = goal("012", true);
    assert_eq!(cluster.carry_out(&goal), 20);
    let of_orders = |it: &Partition| &*it.name.topic == "orders";
    assert_eq!(cluster.sums(&goal, |it, _| of_orders(it).into()), [4, 4, 4]);
    assert_eq!(
        cluster.sums(&goal, |it, id| (of_orders(it) && it.replicas[0] == id).into()),
        [2, 2, 2]
    );
    assert_eq!(cluster.sums(&goal, |it, id| (it.replicas[0] == id).into()), [10, 10, 10]);
}

#[test]
fn only_the_replicas_of_a_broker_that_leaves_move_and_they_keep_to_their_rack() {
    let cluster = Cluster::new("abcab").topic("t", "012 342 042");
    expect!["t-1 342>420"].assert_eq(&cluster.moves(&goal("0124", false)));
}

#[test]
fn a_replication_factor_changes_by_the_replicas_that_matter_least() {
    let mut cluster = Cluster::new("aabb").topic("down", "012 012").topic("up", "0 3");
    cluster.layout.partitions[1].isr = ids("01");
    let factors = [("down".into(), 2), ("up".into(), 2)].into();
    expect!["down-0 012>02, down-1 012>01, up-0 0>02, up-1 3>31"]
        .assert_eq(&cluster.moves(&Goal { factors, ..goal("0123", false) }));
}

#[test]
fn a_change_of_mind_cancels_moves_and_leaves_sound_ones_alone() {
    let cluster = Cluster::new("aaaa").topic("t", "01>03 12>10 20");
    expect!["t-0 01>01"].assert_eq(&cluster.moves(&goal("012", false)));
    let cluster = Cluster::new("aaaa").topic("t", "01 23>20 30>10 12");
    expect!["t-1 23>23, t-2 30>30"].assert_eq(&cluster.moves(&goal("0123", true)));
}

#[test]
fn replicas_that_share_a_rack_are_spread_even_if_that_leaves_counts_uneven() {
    let mut cluster = Cluster::new("aaab").topic("t", "01 12 20 01 12 20");
    cluster.carry_out(&goal("0123", true));
    assert_eq!(cluster.sums(&goal("0123", true), |_, _| 1), [2, 2, 2, 6]);
}

#[test]
fn bytes_are_evened_by_swaps_but_not_for_a_trifle() {
    let cluster = Cluster::new("aa").topic("t", "0:500 0:400 1:10 1:20");
    expect!["t-1 0>1, t-2 1>0"].assert_eq(&cluster.moves(&goal("01", true)));
    assert_eq!(
        Cluster::new("aa").topic("t", "0:500 0:400 1:450 1:350").moves(&goal("01", true)),
        ""
    );
    assert_eq!(Cluster::new("aa").topic("t", "0:5 0:4 1:0 1:0").moves(&goal("01", true)), "");
}

#[test]
fn any_cluster_ends_even_and_settled_and_scales_by_the_fewest_copies() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (racks, has_bytes) =
            (random.choice(["aaaaaaaaa", "abcabcabc"]).unwrap(), random.bool());
        let (before, after) =
            (&"012345678"[..random.usize(3..=9)], &"012345678"[..random.usize(3..=9)]);
        let mut cluster = Cluster::new(racks);
        for topic in 0..random.u8(1..6) {
            let (factor, count) = (random.usize(1..=3), random.usize(1..30));
            let partition = |_| {
                let mut replicas = ids(before);
                random.shuffle(&mut replicas);
                format!(
                    "{}:{}",
                    spell(&replicas[..factor]),
                    if has_bytes { random.u64(..1000) } else { 0 }
                )
            };
            cluster = cluster
                .topic(&format!("t{topic}"), &Vec::from_iter((0..count).map(partition)).join(" "));
        }
        cluster.carry_out(&goal(before, true));
        let (factors, goal) = (
            Vec::from_iter(cluster.layout.partitions.iter().map(|it| it.replicas.len())),
            goal(after, true),
        );
        let held = cluster.sums(&goal, |_, _| 1);
        let copies = cluster.carry_out(&goal) as u64;

        for (it, factor) in cluster.layout.partitions.iter().zip(factors) {
            let distinct =
                BTreeSet::from_iter(it.replicas.iter().map(|id| &cluster.layout.brokers[id]));
            assert!(
                goal.admits(it) && BTreeSet::from_iter(&it.replicas).len() == factor,
                "seed {seed}"
            );
            assert!(!racks.contains('b') || distinct.len() == factor, "seed {seed}: {it:?}");
        }
        let counts = cluster.sums(&goal, |_, _| 1);
        if !racks.contains('b') {
            assert!(spread(&counts) <= 1, "seed {seed}: {counts:?}");
            let gained: u64 =
                counts.iter().zip(held).map(|(now, then)| now.saturating_sub(then)).sum();
            assert!(
                has_bytes || after.len() < before.len() || copies == gained,
                "seed {seed}: {copies} for {gained}"
            );
        }
        if cluster.layout.partitions.len() > 50 && !racks.contains('b') {
            let bytes = cluster.sums(&goal, |it, _| cluster.sizes.of(it));
            assert!(
                spread(&bytes) <= bytes.iter().sum::<u64>() / bytes.len() as u64 / 4,
                "seed {seed}: {bytes:?}"
            );
        }
        if has_bytes {
            // A swap may open the way to one more move.
            cluster.carry_out(&goal);
        }
        assert_eq!(cluster.moves(&goal), "", "seed {seed}");
    }
}
