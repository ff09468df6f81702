//! Makes librdkafka's clients, and turns their failures into errors with a remedy.

use std::{
    error::Error as StdError,
    sync::Mutex,
    time::{Duration, Instant},
};

use rdkafka::{
    ClientConfig, ClientContext,
    client::{Client, OAuthToken},
    config::{FromClientConfigAndContext, RDKafkaLogLevel},
    consumer::ConsumerContext,
    error::{KafkaError, RDKafkaErrorCode as Code},
    metadata::Metadata,
    producer::{DeliveryResult, ProducerContext},
};

use super::oauth;
use crate::{
    config::{KafkaCluster, OauthClient, Sasl},
    model::{Error, Result, lock},
};

/// What every client of the cluster starts from.
pub(crate) fn client_config(cluster: &KafkaCluster) -> ClientConfig {
    let millis = |duration: Duration| duration.as_millis().to_string();
    let mut config = ClientConfig::new();
    config
        .set_log_level(RDKafkaLogLevel::Warning)
        .set("bootstrap.servers", cluster.brokers.join(","))
        .set("client.id", &cluster.client_id)
        .set("socket.connection.setup.timeout.ms", millis(cluster.dial_timeout))
        .set("socket.timeout.ms", millis(cluster.read_timeout))
        .set("socket.keepalive.enable", "true")
        .set("reconnect.backoff.max.ms", "2000")
        .set("allow.auto.create.topics", "false")
        .set("enable.metrics.push", "false");
    let protocol = match (&cluster.sasl, &cluster.tls) {
        (None, None) => "plaintext",
        (None, Some(_)) => "ssl",
        (Some(_), None) => "sasl_plaintext",
        (Some(_), Some(_)) => "sasl_ssl",
    };
    config.set("security.protocol", protocol);
    if let Some(tls) = &cluster.tls {
        if let Some(ca) = &tls.ca {
            config.set("ssl.ca.location", ca.to_string_lossy());
        }
        if let Some((certificate, key)) = &tls.identity {
            config.set("ssl.certificate.location", certificate.to_string_lossy());
            config.set("ssl.key.location", key.to_string_lossy());
        }
        if !tls.verifies {
            config.set("enable.ssl.certificate.verification", "false");
            config.set("ssl.endpoint.identification.algorithm", "none");
        }
    }
    match &cluster.sasl {
        Some(Sasl::Password { mechanism, user, password }) => config
            .set("sasl.mechanism", mechanism)
            .set("sasl.username", user)
            .set("sasl.password", password.expose()),
        Some(Sasl::Oauth(_)) => config.set("sasl.mechanism", "OAUTHBEARER"),
        None => &mut config,
    };
    config
}

/// It does not connect yet.
pub(crate) fn create<C: ClientContext, T: FromClientConfigAndContext<C>>(
    config: &ClientConfig,
    context: C,
) -> Result<T> {
    config.create_with_context(context).map_err(|error| {
        let reason = match error {
            // Its own text would repeat the value, which may be a secret.
            KafkaError::ClientConfig(_, _, key, _) => format!("{key} cannot take its value"),
            error => error.to_string(),
        };
        Error::usage(
            format!("cannot set up a Kafka client: {reason}"),
            "check the URI's parameters; `ca`, `cert` and `key` are PEM files with no passphrase",
        )
    })
}

/// Waits for a broker's answer about `topic`, or about all topics, and fails at once if the
/// broker refuses the client. `poll` serves the client's events, such as its need of a token.
pub(crate) fn reach<C: ClientContext>(
    client: &Client<C>,
    context: &Context,
    topic: Option<&str>,
    mut poll: impl FnMut(),
) -> Result<Metadata> {
    const EVENTS_AT_ONCE: usize = 32;
    let (began, mut patience) = (Instant::now(), Duration::from_millis(250));
    loop {
        (0..EVENTS_AT_ONCE).for_each(|_| poll());
        let error = match client.fetch_metadata(topic, patience) {
            Ok(metadata) => {
                *lock(&context.trouble) = None;
                return Ok(metadata);
            }
            Err(error) => error,
        };
        (0..EVENTS_AT_ONCE).for_each(|_| poll());
        let error = context.failure("reach Kafka", &error);
        if !error.is_transient() || began.elapsed() >= context.dial_timeout {
            return Err(error);
        }
        patience = (patience * 2).min(context.dial_timeout / 2);
    }
}

/// Hears what a client has to say, whenever that is polled. It suits any kind of client.
pub(crate) struct Context {
    oauth: Option<OauthClient>,
    dial_timeout: Duration,
    /// Why a connection last failed. A request that suffers from it only times out.
    trouble: Mutex<Option<Error>>,
    /// The first message that could not be delivered, by its topic.
    undelivered: Mutex<Option<(String, KafkaError)>>,
}

impl Context {
    pub(crate) fn new(cluster: &KafkaCluster) -> Self {
        let oauth = match &cluster.sasl {
            Some(Sasl::Oauth(client)) => Some(client.clone()),
            _ => None,
        };
        let (trouble, undelivered) = Default::default();
        Self { oauth, dial_timeout: cluster.dial_timeout, trouble, undelivered }
    }

    /// `doing` completes "cannot ...".
    pub(crate) fn failure(&self, doing: &str, error: &KafkaError) -> Error {
        let cause = format!("cannot {doing}: {error}");
        let code = match error {
            KafkaError::AdminOp(code) => Some(*code),
            other => other.rdkafka_error_code(),
        };
        if let Some(remedy) = code.and_then(lasting_remedy) {
            return Error::needs_person(cause, remedy);
        }
        if let Some(Code::Fenced | Code::ProducerFenced | Code::InvalidProducerEpoch) = code {
            return Error::transient(
                cause,
                "run only one feed with this topic and --changefeed-id",
            );
        }
        match lock(&self.trouble).take() {
            Some(trouble) => trouble.at(format_args!("cannot {doing}")),
            None => Error::transient(cause, UNREACHABLE),
        }
    }

    /// Fails if a producer has given up on a message.
    pub(crate) fn check_deliveries(&self) -> Result<()> {
        let Some((topic, error)) = lock(&self.undelivered).clone() else { return Ok(()) };
        Err(self.failure(&format!("write to the topic {topic}"), &error))
    }

    fn note(&self, error: Error) {
        let mut trouble = lock(&self.trouble);
        if trouble.as_ref().is_none_or(Error::is_transient) {
            *trouble = Some(error);
        }
    }
}

pub(super) const UNREACHABLE: &str = "check that the brokers are up, that the addresses which they advertise \
    can be reached from here, and that the URI asks for TLS and SASL just if their port does";
pub(super) const BAD_ACCOUNT: &str = "check `sasl-mechanism` and the account";

/// For the errors that waiting does not cure.
fn lasting_remedy(code: Code) -> Option<&'static str> {
    Some(match code {
        Code::Authentication
        | Code::SaslAuthenticationFailed
        | Code::UnsupportedSASLMechanism
        | Code::IllegalSASLState => BAD_ACCOUNT,
        Code::TopicAuthorizationFailed
        | Code::GroupAuthorizationFailed
        | Code::ClusterAuthorizationFailed
        | Code::TransactionalIdAuthorizationFailed => {
            "give the account the rights that docs/kafka-sink.md lists"
        }
        Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => {
            "raise the topic's max.message.bytes, or lower `max-message-bytes` to it"
        }
        Code::InvalidReplicationFactor | Code::InvalidPartitions | Code::PolicyViolation => {
            "set `replication-factor` and `partition-num` to what the cluster allows"
        }
        Code::InvalidTopic | Code::InvalidRecord => {
            "check the topic's name and settings; a compacted topic takes no message without a key"
        }
        Code::InvalidTransactionTimeout => {
            "lower `transaction-timeout` to the brokers' transaction.max.timeout.ms"
        }
        Code::UnsupportedVersion | Code::UnsupportedFeature => "use Kafka 2.5 or later",
        _ => return None,
    })
}

impl ClientContext for Context {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    /// Whatever matters also comes as an error.
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("librdkafka: {facility} {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        tracing::debug!("librdkafka: {error}: {reason}");
        if error.rdkafka_error_code() == Some(Code::PartitionEOF) {
            return;
        }
        // A broker that goes down in the middle of a handshake gives the same codes.
        let says = |words: &[&str]| words.iter().any(|word| reason.contains(word));
        match error.rdkafka_error_code() {
            Some(Code::AllBrokersDown) => {}
            // `generate_oauth_token` has said why.
            _ if says(&["Failed to acquire SASL OAUTHBEARER token"]) => {}
            Some(Code::Authentication) if !says(&["transport failure", "Timed out"]) => {
                self.note(Error::needs_person(reason, BAD_ACCOUNT));
            }
            _ if says(&[
                "certificate verify failed",
                "alert bad certificate",
                "alert certificate",
            ]) =>
            {
                let remedy = "give the brokers' authority in `ca`, and a client certificate that \
                    they trust in `cert` and `key` if they ask for one";
                self.note(Error::needs_person(reason, remedy));
            }
            _ => self.note(Error::transient(reason, UNREACHABLE)),
        }
    }

    fn generate_oauth_token(&self, _: Option<&str>) -> Result<OAuthToken, Box<dyn StdError>> {
        let client = self.oauth.as_ref().ok_or("no OAuth client is set")?;
        Ok(oauth::fetch_token(client).inspect_err(|error| self.note(error.clone()))?)
    }
}

impl ConsumerContext for Context {}

impl ProducerContext for Context {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, message)) = result {
            let topic = rdkafka::Message::topic(message);
            lock(&self.undelivered).get_or_insert_with(|| (topic.to_owned(), error.clone()));
        }
    }
}
