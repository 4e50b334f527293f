//! Plays a script against one group, and writes down what its clients are told.
//!
//! | command | does |
//! | --- | --- |
//! | `topic t 2`, `drop t` | creates, grows or deletes a topic |
//! | `wait 4s`, `expire`, `failover` | lets time pass, runs expiry, loads the compacted log anew |
//! | `join a [OPTION]...`, `sync a`, `beat a`, `leave a` | the classic protocol; a leader deals out topic `t` |
//! | `enter a [OPTION]...`, `hb a`, `lose a`, `exit a`, `away a` | the consumer protocol; `lose` drops the answer |
//! | `commit a t-0 5`, `fetch`, `delete t-0`, `delete` | offsets; the writer `-` is no member |
//! | `pend 7 t-0 5`, `end 7 commit` | offsets in the transaction of producer 7 |
//! | `connection 1`, `as a b`, `show` | picks the connection, copies a client, describes the group |
//!
//! Options are `static=ID`, `topics=a,b`, `regex=R`, `assignor=NAME`, `protocols=a,b` and `type=NAME`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use expect_test::Expect;
use millrace_coordinator::groups::{Commit, Deferred, Groups, Ticket};
use millrace_metadata::Record;
use millrace_wire::messages::heartbeat::HeartbeatRequest;
use millrace_wire::messages::join_group::{JoinGroupRequest, RequestProtocol};
use millrace_wire::messages::leave_group::{LeaveGroupRequest, MemberIdentity};
use millrace_wire::messages::offset_delete::{self, OffsetDeleteRequest};
use millrace_wire::messages::offset_fetch::RequestGroup;
use millrace_wire::messages::sync_group::{RequestAssignment, SyncGroupRequest};
use millrace_wire::stored::{ConsumerAssignment, ConsumerSubscription, PartitionsByName, Stored};
use millrace_wire::{ErrorCode, Str};

use crate::stage::{Consumer, GROUP, Logged, Stage};

#[derive(Clone, Default)]
struct Classic {
    id: Str,
    instance: Option<Str>,
    generation: i32,
    /// As leader, whom it assigns to.
    members: Vec<Str>,
}

struct Script {
    stage: Stage,
    classic: BTreeMap<String, Classic>,
    consumers: BTreeMap<String, Consumer>,
    tickets: Vec<String>,
    output: String,
}

#[track_caller]
pub(crate) fn check(text: &str, expected: Expect) {
    let (classic, consumers, tickets, output) = Default::default();
    let mut script = Script { stage: Stage::new(), classic, consumers, tickets, output };
    for command in text.split(';') {
        if let Some(said) = script.run(&command.split_whitespace().collect::<Vec<_>>()) {
            writeln!(script.output, "{}: {said}", command.trim()).unwrap();
        }
        script.take_replies();
    }
    expected.assert_eq(&script.output);
}

fn place(text: &str) -> (&str, i32) {
    text.rsplit_once('-').map(|(topic, index)| (topic, index.parse().unwrap())).unwrap()
}

fn option<'a>(options: &[&'a str], name: &str) -> Option<&'a str> {
    options.iter().find_map(|option| option.strip_prefix(name)?.strip_prefix('='))
}

fn outcome(code: Option<ErrorCode>) -> String {
    code.map_or("closed".into(), |code| if code.is_ok() { "ok".into() } else { code.to_string() })
}

impl Script {
    fn run(&mut self, words: &[&str]) -> Option<String> {
        let stage = &mut self.stage;
        match *words {
            ["topic", name, partitions] => stage.topic(name, partitions.parse().unwrap()),
            ["drop", name] => {
                stage.image.replay(&Record::TopicRemoved(stage.image.topic_id(name).unwrap()));
                stage.turn(None, Groups::forget_deleted_topics);
            }
            ["wait", span] => {
                let (number, unit) = span.split_at(span.len() - 1);
                stage.wait(Duration::from_secs(
                    number.parse::<u64>().unwrap() * if unit == "d" { 86_400 } else { 1 },
                ));
            }
            ["expire"] => stage.turn(None, Groups::expire),
            ["failover"] => stage
                .fail_over(!stage.log.iter().any(|it| matches!(it, Logged::Entry(_, Some(_), _)))),
            ["connection", number] => stage.connection = number.parse().unwrap(),
            ["as", from, to] => {
                self.classic.extend(self.classic.get(from).cloned().map(|it| (to.into(), it)));
                self.consumers.extend(self.consumers.get(from).cloned().map(|it| (to.into(), it)));
            }
            ["end", producer, how] => {
                stage.groups.end_transaction(producer.parse().unwrap(), how == "commit");
                stage.log.push(Logged::Marker(producer.parse().unwrap(), how == "commit"));
            }
            ["join", name, ref options @ ..] => self.join(name, options),
            ["sync", name] => self.sync(name),
            ["enter" | "hb" | "lose" | "exit" | "away", name, ref options @ ..] => {
                return Some(self.consume(words[0], name, options));
            }
            _ => return Some(self.ask(words)),
        }
        None
    }

    fn ask(&mut self, words: &[&str]) -> String {
        let stage = &mut self.stage;
        match *words {
            ["beat", name] => {
                let Classic { id, instance, generation, .. } = self.classic[name].clone();
                let request = HeartbeatRequest {
                    group_id: GROUP,
                    generation_id: generation,
                    member_id: id,
                    group_instance_id: instance,
                };
                outcome(
                    stage
                        .turn(None, |groups, turn| groups.heartbeat(turn, &request))
                        .err()
                        .or(Some(ErrorCode::NONE)),
                )
            }
            ["leave", name] => {
                let members = vec![MemberIdentity {
                    member_id: self.classic[name].id.clone(),
                    ..Default::default()
                }];
                let request = LeaveGroupRequest { group_id: GROUP, members, ..Default::default() };
                outcome(Some(
                    stage.turn(None, |groups, turn| groups.leave(turn, &request))[0].error_code,
                ))
            }
            [verb @ ("commit" | "pend"), writer, partition, offset] => {
                let classic = self.classic.get(writer).map(|it| (it.id.clone(), it.generation));
                let consumer = self
                    .consumers
                    .get(writer)
                    .map(|it| (it.request.member_id.clone(), it.request.member_epoch));
                let (member, epoch) = classic.or(consumer).unwrap_or((Str::EMPTY, -1));
                let commit = Commit {
                    member,
                    epoch,
                    producer: (verb == "pend").then(|| writer.parse().unwrap()),
                    ..Commit::default()
                };
                outcome(stage.commit(
                    commit,
                    place(partition).0,
                    place(partition).1,
                    offset.parse().unwrap(),
                ))
            }
            ["fetch"] => {
                let request = RequestGroup { group_id: GROUP, topics: None, ..Default::default() };
                let topics = stage.groups.fetch(&stage.image, &request, true).unwrap();
                let all = topics.iter().flat_map(|topic| {
                    topic.partitions.iter().map(|it| match it.error_code {
                        ErrorCode::NONE => {
                            format!("{}-{}={}", topic.name, it.partition_index, it.committed_offset)
                        }
                        code => format!("{}-{}={code}", topic.name, it.partition_index),
                    })
                });
                format!("[{}]", all.collect::<Vec<_>>().join(" "))
            }
            ["delete"] => outcome(
                stage
                    .turn(None, |groups, turn| groups.delete(turn, &GROUP))
                    .err()
                    .or(Some(ErrorCode::NONE)),
            ),
            ["delete", partition] => {
                let partitions =
                    vec![offset_delete::RequestPartition { partition_index: place(partition).1 }];
                let topics = vec![offset_delete::RequestTopic {
                    name: place(partition).0.into(),
                    partitions,
                }];
                let deleted = stage.turn(None, |groups, turn| {
                    groups.delete_offsets(turn, &OffsetDeleteRequest { group_id: GROUP, topics })
                });
                outcome(Some(
                    deleted.map_or_else(|code| code, |topics| topics[0].partitions[0].error_code),
                ))
            }
            ["show"] => {
                let Some(listed) = stage.groups.list(&Default::default()).pop() else {
                    return "no group".into();
                };
                let classic = stage.groups.describe_classic(&GROUP).map(|it| it.members.len());
                let consumer = || {
                    stage
                        .groups
                        .describe_consumer(&GROUP, &stage.image, &stage.settings)
                        .unwrap()
                        .members
                        .len()
                };
                format!(
                    "{} {}, {} members",
                    listed.group_type,
                    listed.group_state,
                    classic.unwrap_or_else(|_| consumer())
                )
            }
            _ => panic!("there is no command {words:?}"),
        }
    }

    fn consume(&mut self, verb: &str, name: &str, options: &[&str]) -> String {
        if verb == "enter" {
            let topics: Vec<_> =
                option(options, "topics").unwrap_or("t").split_terminator(',').collect();
            let mut consumer = Consumer::new(name, &topics, option(options, "assignor"));
            consumer.request.instance_id = option(options, "static").map(Into::into);
            consumer.request.subscribed_topic_regex = option(options, "regex").map(Into::into);
            self.consumers.insert(name.into(), consumer);
        }
        let mut consumer = self.consumers[name].clone();
        match verb {
            "exit" => consumer.request.member_epoch = -1,
            "away" => consumer.request.member_epoch = -2,
            _ => {}
        }
        let code = self.stage.heartbeat(&mut consumer);
        if code != Some(ErrorCode::NONE) {
            return outcome(code);
        }
        let owned: Vec<_> = consumer.owned.iter().map(|&id| self.stage.name(id)).collect();
        let said = format!("epoch {} [{}]", consumer.request.member_epoch, owned.join(" "));
        if verb != "lose" {
            self.consumers.insert(name.into(), consumer);
        }
        said
    }

    fn ticket(&mut self, name: &str) -> Ticket {
        self.tickets.push(name.into());
        Ticket(self.tickets.len() as u64 - 1)
    }

    fn join(&mut self, name: &str, options: &[&str]) {
        let member = self.classic.entry(name.into()).or_default();
        member.instance = member.instance.take().or(option(options, "static").map(Into::into));
        let topics = option(options, "topics").unwrap_or("t").split(',').map(Into::into).collect();
        let metadata = ConsumerSubscription { topics, ..Default::default() }.to_bytes();
        let protocol =
            |name: &str| RequestProtocol { name: name.into(), metadata: metadata.clone().into() };
        let request = JoinGroupRequest {
            group_id: GROUP,
            session_timeout_ms: 10_000,
            rebalance_timeout_ms: 30_000,
            member_id: member.id.clone(),
            group_instance_id: member.instance.clone(),
            protocol_type: option(options, "type").unwrap_or("consumer").into(),
            protocols: option(options, "protocols")
                .unwrap_or("range")
                .split(',')
                .map(protocol)
                .collect(),
            reason: None,
        };
        let (caller, ticket) = (self.stage.caller(name, 9), self.ticket(name));
        self.stage.turn(None, |groups, turn| groups.join(turn, &caller, ticket, &request));
        let is_invitation = |(_, reply): &mut _| matches!(reply, Deferred::Joined(it) if it.error_code == ErrorCode::MEMBER_ID_REQUIRED);
        if let Some((_, Deferred::Joined(invitation))) = self.stage.replies.pop_if(is_invitation) {
            self.classic.get_mut(name).unwrap().id = invitation.member_id;
            self.join(name, options);
        }
    }

    fn sync(&mut self, name: &str) {
        let Classic { id, instance, generation, members } = self.classic[name].clone();
        let count =
            self.stage.image.topic_named("t").map_or(0, |topic| topic.partitions.len() as i32);
        let assignments = members.iter().zip(0..).map(|(member_id, nth)| {
            let partitions = vec![PartitionsByName {
                topic: "t".into(),
                partitions: (nth..count).step_by(members.len()).collect(),
            }];
            RequestAssignment {
                member_id: member_id.clone(),
                assignment: ConsumerAssignment { partitions, user_data: None }.to_bytes().into(),
            }
        });
        let request = SyncGroupRequest {
            group_id: GROUP,
            generation_id: generation,
            member_id: id,
            group_instance_id: instance,
            assignments: assignments.collect(),
            ..Default::default()
        };
        let ticket = self.ticket(name);
        self.stage.turn(None, |groups, turn| groups.sync(turn, ticket, &request));
    }

    fn take_replies(&mut self) {
        for (Ticket(ticket), reply) in std::mem::take(&mut self.stage.replies) {
            let name = &self.tickets[ticket as usize];
            let said = match reply {
                Deferred::Joined(joined) if joined.error_code.is_error() => {
                    joined.error_code.to_string()
                }
                Deferred::Synced(synced) if synced.error_code.is_error() => {
                    synced.error_code.to_string()
                }
                Deferred::Joined(joined) => {
                    let member = self.classic.get_mut(name).unwrap();
                    (member.id, member.generation) = (joined.member_id, joined.generation_id);
                    member.members = joined.members.into_iter().map(|it| it.member_id).collect();
                    let role = match member.members.len() {
                        0 => String::new(),
                        _ if joined.skip_assignment => ", leads without assigning".into(),
                        count => format!(", leads {count}"),
                    };
                    format!(
                        "generation {} with {}{role}",
                        member.generation,
                        joined.protocol_name.unwrap()
                    )
                }
                Deferred::Synced(synced) => {
                    let topics =
                        ConsumerAssignment::from_bytes(&synced.assignment).unwrap().partitions;
                    let all = topics.iter().flat_map(|it| {
                        it.partitions.iter().map(|index| format!("{}-{index}", it.topic))
                    });
                    format!("[{}]", all.collect::<Vec<_>>().join(" "))
                }
            };
            writeln!(self.output, "  {name} <- {said}").unwrap();
        }
    }
}
