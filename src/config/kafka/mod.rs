//! Kafka's settings. A build without the feature knows them too, to say what it lacks.

mod cluster;
mod dispatchers;
mod schema_registry;
mod sink;
#[cfg(feature = "kafka")]
mod source;

#[cfg(feature = "kafka")]
pub(crate) use cluster::KafkaTls;
pub(crate) use cluster::{KafkaCluster, OauthClient, Sasl};
pub(super) use cluster::{KafkaUri, MECHANISM, TIMEOUT};
pub(crate) use dispatchers::{Dispatcher, Partitioning, is_topic_name};
#[cfg(all(feature = "kafka", feature = "glue"))]
pub(crate) use schema_registry::GlueRegistry;
pub(crate) use schema_registry::SchemaRegistry;
pub(crate) use sink::{AvroOptions, DebeziumOptions, KafkaSink, Protocol};
pub(super) use sink::{is_for_kafka, split_sink_uri};
#[cfg(feature = "kafka")]
pub(crate) use source::{KafkaSourceUri, MessageProtocol, TopicChoice};

/// Those of a source's URI and of a sink's.
pub(super) fn parameters() -> impl Iterator<Item = &'static str> {
    let names = cluster::PARAMETERS.into_iter().chain(sink::uri_keys().into_iter().map(|k| k.name));
    #[cfg(feature = "kafka")]
    let names = names.chain(source::PARAMETERS);
    names
}
