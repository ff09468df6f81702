//! Creates, describes and deletes a cluster's topics.
//!
//! It speaks to the brokers itself, through `wire`. `rdkafka` has no safe call for log directories,
//! largest timestamps, internal topics or groups of the new protocol, drops a broker's reason for
//! refusing a topic, and cannot hand its admin client an OAuth token. It only reads records here.

mod create;
mod describe;
mod groups;
mod latest;
mod oauth_admin;
mod placement;
mod session;
mod survey;
mod topic;
mod wire;

use kafka_protocol::{
    ResponseError,
    messages::{DeleteTopicsRequest, delete_topics_request::DeleteTopicState},
};
use tokio::sync::Semaphore;

pub(crate) use describe::Detail;
pub(crate) use oauth_admin::OauthAdmin;
use session::{Session, topic_name};
pub(crate) use topic::{NewTopics, Topic};

use crate::{
    config::{KafkaCluster, is_topic_name},
    model::Error,
};

/// Each holds a connection to every broker, and their replies. Further ones wait.
const CALLS_AT_ONCE: usize = 4;

#[derive(Debug, thiserror::Error)]
pub(crate) enum AdminError {
    /// The request is wrong, or the cluster will not have it.
    #[error(transparent)]
    Invalid(Error),
    #[error(transparent)]
    NotFound(Error),
    /// A topic of that name exists, and is not as asked.
    #[error(transparent)]
    Exists(Error),
    /// The account lacks a right.
    #[error(transparent)]
    Denied(Error),
    /// The cluster cannot be reached, or is in trouble.
    #[error(transparent)]
    Unavailable(#[from] Error),
}

type Outcome<T> = Result<T, AdminError>;

impl AdminError {
    fn invalid(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::Invalid(Error::usage(cause, remedy))
    }

    fn no_topic(name: &str) -> Self {
        let cause = format!("there is no topic {name:.249}");
        Self::NotFound(Error::usage(cause, "check the name against the list of topics"))
    }

    /// A broker's verdict on a topic. `verb` completes "cannot ... the topic".
    fn check(verb: &str, name: &str, code: i16, reason: Option<&str>) -> Outcome<()> {
        use ResponseError::*;
        let Some(code) = ResponseError::try_from_code(code) else { return Ok(()) };
        let reason = reason.map_or_else(|| code.to_string(), str::to_owned);
        let cause = format!("cannot {verb} the topic {name}: {reason}");
        Err(match code {
            UnknownTopicOrPartition => Self::no_topic(name),
            TopicAlreadyExists => Self::Exists(Error::usage(cause, "choose another name")),
            TopicAuthorizationFailed | ClusterAuthorizationFailed => {
                let remedy = "give the account the rights that docs/topics.md lists";
                Self::Denied(Error::needs_person(cause, remedy))
            }
            TopicDeletionDisabled => Self::invalid(cause, "set the brokers' delete.topic.enable"),
            _ if code.is_retriable() => Error::transient(cause, "try again").into(),
            _ => Self::invalid(cause, "ask for what the cluster allows"),
        })
    }
}

/// It keeps no connection: each call makes its own.
pub(crate) struct Admin {
    cluster: KafkaCluster,
    turns: Semaphore,
}

impl Admin {
    pub(crate) fn new(cluster: KafkaCluster) -> Self {
        Self { cluster, turns: Semaphore::new(CALLS_AT_ONCE) }
    }

    /// Returns them in the order asked, once they are ready for use. Any that exists already must
    /// be as asked.
    pub(crate) async fn create(&self, wanted: &NewTopics) -> Outcome<Vec<Topic>> {
        create::validate(&wanted.topics)?;
        let _turn = self.turns.acquire().await;
        create::create(&mut Session::open(&self.cluster).await?, &wanted.topics).await
    }

    /// Sorted by name.
    pub(crate) async fn list(&self, with_internal: bool, detail: Detail) -> Outcome<Vec<Topic>> {
        let _turn = self.turns.acquire().await;
        let mut session = Session::open(&self.cluster).await?;
        let mut topics = session.topics(None).await?;
        topics.retain(|topic| with_internal || !topic.is_internal);
        Ok(describe::describe(&mut session, topics, detail).await?)
    }

    pub(crate) async fn get(&self, name: &str, detail: Detail) -> Outcome<Topic> {
        let _turn = self.turns.acquire().await;
        let (mut session, topic) = self.find(name).await?;
        let count = topic.partitions.len();
        if let Some(partition) = detail.partition.filter(|id| *id as usize >= count) {
            return Err(AdminError::NotFound(Error::usage(
                format!("the topic {name} has no partition {partition}"),
                format!("give a number below {count}"),
            )));
        }
        let mut described = describe::describe(&mut session, vec![topic], detail).await?;
        described.pop().ok_or_else(|| AdminError::no_topic(name))
    }

    /// Returns once no broker lists it. `permit` is awaited only if the topic can be deleted.
    pub(crate) async fn delete<E: From<AdminError>>(
        &self,
        name: &str,
        permit: impl Future<Output = Result<(), E>>,
    ) -> Result<(), E> {
        let _turn = self.turns.acquire().await;
        let (session, topic) = self.find(name).await?;
        if topic.is_internal {
            return Err(create::kafkas_own(name).into());
        }
        permit.await?;
        Ok(remove(session, name).await?)
    }

    /// Whether the other addresses lead to this cluster. Nothing if that cannot be learnt.
    pub(crate) async fn is_at(&self, other: &KafkaCluster) -> Option<bool> {
        if other.brokers.iter().any(|broker| self.cluster.brokers.contains(broker)) {
            return Some(true);
        }
        let id = async |cluster| Session::open(cluster).await.ok()?.cluster_id;
        let (ours, theirs) = tokio::join!(id(&self.cluster), id(other));
        Some(ours? == theirs?)
    }

    async fn find(&self, name: &str) -> Outcome<(Session, session::Listed)> {
        if !is_topic_name(name) {
            return Err(AdminError::no_topic(name));
        }
        let mut session = Session::open(&self.cluster).await?;
        let topic = session.topics(Some(&[name])).await?.pop();
        Ok((session, topic.ok_or_else(|| AdminError::no_topic(name))?))
    }
}

async fn remove(mut session: Session, name: &str) -> Outcome<()> {
    /// From here on a topic may also be given by its id, in another field.
    const WITH_IDS: i16 = 6;
    let request = DeleteTopicsRequest::default().with_timeout_ms(session.broker_timeout_ms());
    let controller = session.controller().await;
    let request = if controller.version::<DeleteTopicsRequest>()? >= WITH_IDS {
        request.with_topics(vec![DeleteTopicState::default().with_name(Some(topic_name(name)))])
    } else {
        request.with_topic_names(vec![topic_name(name)])
    };
    for result in controller.ask(&request).await?.responses {
        AdminError::check("delete", name, result.error_code, result.error_message.as_deref())?;
    }
    session.until_brokers_list(&[name], 0).await;
    Ok(())
}
