//! The config file and the URIs, read raw and then validated once into what the program uses.
//!
//! `keys` lists every key and what becomes of it. `settings` checks a file and a sink URI against
//! that list, and `load` turns the result into a [`FeedConfig`]. For the service, `replica` spells
//! the file as JSON, `secrets` keeps secrets out of both, and `access` confines what they name.

#[allow(dead_code, unused_imports)]
mod access;
mod document;
mod feed;
mod filter;
mod foreign;
mod glue;
mod image_rule;
#[cfg_attr(not(feature = "kafka"), allow(dead_code, unused_imports))]
mod kafka;
mod keys;
mod kind;
mod load;
mod mask_keys;
mod masks;
mod output;
mod pattern;
mod redo;
#[cfg(test)]
mod reference;
#[allow(dead_code, unused_imports)]
mod replica;
mod routes;
mod schedule;
mod secret;
#[allow(dead_code, unused_imports)]
mod secrets;
mod selection;
mod settings;
mod sink_uri;
mod source_path;
mod source_uri;
mod store_uri;
mod suggest;
#[cfg(test)]
mod tests;
mod text_file;
mod upkeep;
mod uri;

pub(crate) use feed::{FeedConfig, Flush, Skips, SnapshotConfig, SpoolConfig, SyncedStatus};
pub(crate) use filter::{ColumnFilter, TableFilter};
pub(crate) use foreign::Foreign;
pub(crate) use glue::GlueConfig;
pub(crate) use image_rule::ImageRule;
#[cfg(all(feature = "kafka", feature = "glue"))]
pub(crate) use kafka::GlueRegistry;
#[cfg_attr(not(feature = "kafka"), allow(unused_imports))]
pub(crate) use kafka::{
    AvroOptions, DebeziumOptions, Dispatcher, KafkaCluster, KafkaSink, OauthClient, Partitioning,
    Protocol, Sasl, SchemaRegistry, is_topic_name,
};
#[cfg(feature = "kafka")]
pub(crate) use kafka::{KafkaSourceUri, MessageProtocol, TopicChoice};
pub(crate) use mask_keys::{MaskKey, MaskKeys};
pub(crate) use masks::{Mask, MaskMethod, MaskRule, Masks};
pub(crate) use output::{
    BinaryEncoding, CanalOptions, ColumnSelector, Compression, CsvOptions, DateSeparator, Format,
    LayoutStyle, Output, ParquetOptions,
};
pub(crate) use redo::RedoConfig;
pub(crate) use routes::{Route, Router};
pub(crate) use schedule::Schedule;
pub(crate) use secret::Secret;
pub(crate) use selection::{EventFilter, Selection};
pub(crate) use sink_uri::{ExistingTables, MAX_LOADERS, MysqlSink, SinkUri};
pub(crate) use source_uri::{BinlogUri, ServerUri, SourceUri, SslMode, Tls};
pub(crate) use store_uri::{ArchiveChoice, AzureUri, GcsUri, S3Uri, StoreUri, plain_address};
pub(crate) use suggest::nearest;
pub(crate) use text_file::read_text_file;
pub(crate) use upkeep::Upkeep;
#[allow(unused_imports)]
pub(crate) use {
    access::{Allowed, allowed_path},
    replica::ReplicaConfig,
    secrets::{StoredUri, masked_uri},
};
