//! What a sink asks of `rdkafka`'s admin client, for a cluster at which that cannot log in.

use std::time::{Duration, Instant};

use kafka_protocol::messages::{
    CreateTopicsRequest,
    create_topics_request::{CreatableTopic, CreatableTopicConfig},
};
use rdkafka::{error::RDKafkaErrorCode as Code, types::RDKafkaRespErr};
use tokio::sync::Mutex;

use super::{
    describe,
    session::{Session, topic_name},
};
use crate::{
    config::KafkaCluster,
    model::{Flag, Result},
};

/// Thousands of topics are looked up on one token, and yet no token or connection grows old.
const SESSION_TIME: Duration = Duration::from_secs(30);

pub(crate) struct OauthAdmin {
    cluster: KafkaCluster,
    last: Mutex<Option<(Instant, Session)>>,
    has_got_in: Flag,
    is_shut_out: Flag,
}

impl OauthAdmin {
    pub(crate) fn new(cluster: KafkaCluster) -> Self {
        let (last, has_got_in, is_shut_out) = Default::default();
        Self { cluster, last, has_got_in, is_shut_out }
    }

    /// Returns the cluster's refusal, if any. -1 replicas leaves their number to it.
    pub(crate) async fn create(
        &self,
        name: &str,
        (partitions, replicas): (i32, i16),
        settings: &[(&str, &str)],
        validate_only: bool,
    ) -> Result<Option<Code>> {
        let configs = settings.iter().map(|&(key, value)| {
            let config = CreatableTopicConfig::default().with_name(key.to_owned().into());
            config.with_value(Some(value.to_owned().into()))
        });
        let topic = CreatableTopic::default()
            .with_name(topic_name(name))
            .with_num_partitions(partitions)
            .with_replication_factor(replicas)
            .with_configs(configs.collect());
        let reply = self.in_session(async |session| {
            let request = CreateTopicsRequest::default()
                .with_timeout_ms(session.broker_timeout_ms())
                .with_validate_only(validate_only)
                .with_topics(vec![topic]);
            session.controller().await.ask(&request).await
        });
        let mut codes = reply.await?.topics.into_iter().map(|result| i32::from(result.error_code));
        let refusal = codes.find(|code| *code != 0);
        Ok(refusal.map(|code| RDKafkaRespErr::try_from(code).map_or(Code::Unknown, Code::from)))
    }

    /// Nothing if the account may not see it, or if this client has never got in: the sink's
    /// others accept certificates that it does not.
    pub(crate) async fn setting(&self, topic: &str, name: &str) -> Result<Option<String>> {
        if self.is_shut_out.is_raised() {
            return Ok(None);
        }
        let configs = self
            .in_session(async |session| describe::configs(&mut session.connection, &[topic]).await);
        match configs.await {
            Ok(mut configs) => Ok(configs.remove(topic).and_then(|mut own| own.remove(name))),
            Err(error) if self.has_got_in.is_raised() => Err(error),
            Err(error) => {
                tracing::warn!("cannot read the settings of {topic}: {error}");
                if !error.is_transient() {
                    self.is_shut_out.raise();
                }
                Ok(None)
            }
        }
    }

    async fn in_session<T>(&self, ask: impl AsyncFnOnce(&mut Session) -> Result<T>) -> Result<T> {
        let mut last = self.last.lock().await;
        let (opened, mut session) = match last.take() {
            Some(recent) if recent.0.elapsed() < SESSION_TIME => recent,
            _ => (Instant::now(), Session::open(&self.cluster).await?),
        };
        self.has_got_in.raise();
        let answer = ask(&mut session).await?;
        *last = Some((opened, session));
        Ok(answer)
    }
}
