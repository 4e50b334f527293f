//! DeleteTopics.

use millrace_metadata::controller::{DeleteTopics, TopicRef};
use millrace_wire::Uuid;
use millrace_wire::messages::delete_topics::{
    DeleteTopicsRequest, DeleteTopicsResponse, RequestTopic, ResponseTopic,
};

use super::controller::{each, once_each};
use crate::codes::Failure;
use crate::server::Context;

pub(super) async fn answer(
    context: &Context,
    _: i16,
    request: DeleteTopicsRequest,
) -> DeleteTopicsResponse {
    let mut topics = request.topics;
    topics.extend(
        request
            .topic_names
            .into_iter()
            .map(|name| RequestTopic { name: Some(name), topic_id: Uuid::ZERO }),
    );
    let topics = once_each(topics, |topic| (topic.name.clone(), topic.topic_id));
    let reference = |topic: &RequestTopic| match (&topic.name, topic.topic_id) {
        (Some(name), Uuid::ZERO) => Ok(TopicRef::Name(name.to_string())),
        (None, id) if id != Uuid::ZERO => Ok(TopicRef::Id(id)),
        _ => Err(Failure::invalid("give either a topic's name or its id")),
    };
    let items = topics
        .iter()
        .map(|(topic, single)| single.clone().and_then(|()| reference(topic)))
        .collect();
    let results = each(context, items, request.timeout_ms, DeleteTopics).await;
    let responses = topics.into_iter().zip(results).map(|((asked, _), result)| match result {
        Ok((topic_id, name)) => {
            ResponseTopic { name: Some(name.into()), topic_id, ..Default::default() }
        }
        Err(Failure { code, message }) => ResponseTopic {
            name: asked.name,
            topic_id: asked.topic_id,
            error_code: code,
            error_message: message,
        },
    });
    DeleteTopicsResponse { responses: responses.collect(), ..Default::default() }
}
