//! Says what to do about an error.

use anyhow::{Error, anyhow};
use millrace_client::ErrorCode;
use millrace_client::consumer::ConsumeError;
use millrace_client::producer::SendError;

fn code_in(error: &Error) -> Option<ErrorCode> {
    error.chain().find_map(|cause| {
        let consumer = cause.downcast_ref().and_then(|it| match it {
            ConsumeError::Refused(_, it) => it.code(),
            ConsumeError::Group(it) | ConsumeError::Commit(it) => it.code(),
            _ => None,
        });
        let producer = cause.downcast_ref().and_then(SendError::code);
        cause.downcast_ref().and_then(millrace_client::Error::code).or(producer).or(consumer)
    })
}

pub(super) fn add(error: Error) -> Error {
    if error.is::<std::io::Error>() && error.chain().count() == 1 {
        return error;
    }
    let advice = match code_in(&error).unwrap_or_default() {
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => {
            "`millrace topic list` shows the topics, and `millrace topic create` makes one."
        }
        ErrorCode::TOPIC_ALREADY_EXISTS => {
            "Change it with `millrace topic alter`, or pass --if-not-exists."
        }
        ErrorCode::INVALID_TOPIC_EXCEPTION => {
            "A topic's name has 1 to 249 letters, digits, dots, dashes and underscores."
        }
        ErrorCode::INVALID_REPLICATION_FACTOR | ErrorCode::INVALID_REPLICA_ASSIGNMENT => {
            "`millrace cluster status` shows the brokers."
        }
        ErrorCode::INVALID_CONFIG => {
            "`millrace topic describe TOPIC --all` shows every key with its value."
        }
        ErrorCode::GROUP_ID_NOT_FOUND => "`millrace group list` shows the groups.",
        ErrorCode::NON_EMPTY_GROUP | ErrorCode::UNKNOWN_MEMBER_ID => {
            "Stop the group's consumers first. `millrace group describe` shows them."
        }
        ErrorCode::MESSAGE_TOO_LARGE | ErrorCode::RECORD_LIST_TOO_LARGE => {
            "Raise the limit with `millrace topic alter TOPIC --set max.message.bytes=N`."
        }
        ErrorCode::INVALID_RECORD => "A compacted topic needs keys: pass --key or --key-separator.",
        ErrorCode::NOT_ENOUGH_REPLICAS | ErrorCode::LEADER_NOT_AVAILABLE => {
            "`millrace cluster status` shows what is down."
        }
        ErrorCode::TOPIC_AUTHORIZATION_FAILED
        | ErrorCode::GROUP_AUTHORIZATION_FAILED
        | ErrorCode::CLUSTER_AUTHORIZATION_FAILED
        | ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED => {
            "The broker's log names the user and the right that it lacks. `millrace acl allow` grants it."
        }
        _ => return anyhow!("{error:#}"),
    };
    anyhow!("{error:#}\n{advice}")
}
