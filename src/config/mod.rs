//! The config file and the URIs, read raw and then validated once into what the program uses.
//!
//! `keys` lists every key and what becomes of it. `settings` checks a file and a sink URI against
//! that list, and `load` turns the result into a [`FeedConfig`]. For the service, `replica` spells
//! the file as JSON, `secret_references` keeps secrets out of what is stored, and `access` confines
//! what a feed names.

#[cfg_attr(not(feature = "server"), allow(dead_code, unused_imports))]
mod access;
#[cfg_attr(not(feature = "server"), allow(dead_code, unused_imports))]
mod allowed;
#[cfg(test)]
mod changes;
mod document;
mod feed;
mod foreign;
#[cfg(test)]
mod generated;
mod glue;
#[cfg_attr(not(feature = "kafka"), allow(dead_code, unused_imports))]
mod kafka;
mod keys;
mod kind;
mod load;
mod output;
mod redo;
#[cfg_attr(not(feature = "server"), allow(dead_code, unused_imports))]
mod replica;
mod secret;
#[cfg_attr(not(feature = "server"), allow(dead_code, unused_imports))]
mod secret_references;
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
pub(crate) use foreign::Foreign;
pub(crate) use glue::GlueConfig;
#[cfg(all(feature = "kafka", feature = "glue"))]
pub(crate) use kafka::GlueRegistry;
#[cfg_attr(not(feature = "kafka"), allow(unused_imports))]
pub(crate) use kafka::{
    AvroOptions, DebeziumOptions, Dispatcher, KafkaCluster, KafkaSink, OauthClient, Partitioning,
    Protocol, Sasl, SchemaRegistry, is_topic_name,
};
#[cfg(feature = "kafka")]
pub(crate) use kafka::{KafkaSourceUri, KafkaTls, MessageProtocol, TopicChoice};
pub(crate) use output::{
    BinaryEncoding, CanalOptions, ColumnSelector, Compression, CsvOptions, DateSeparator, Format,
    LayoutStyle, Output, ParquetOptions,
};
pub(crate) use redo::RedoConfig;
pub(crate) use secret::Secret;
#[cfg(test)]
pub(crate) use selection::Mask;
pub(crate) use selection::{
    ColumnFilter, EventFilter, MaskKey, MaskKeys, MaskMethod, MaskRule, Masks, Router, Selection,
    TableFilter,
};
pub(crate) use sink_uri::{ExistingTables, MAX_LOADERS, MysqlSink, SinkUri};
pub(crate) use source_uri::{BinlogUri, ServerUri, SourceUri, SslMode, Tls};
pub(crate) use store_uri::{ArchiveChoice, AzureUri, GcsUri, S3Uri, StoreUri, plain_address};
pub(crate) use suggest::nearest;
pub(crate) use text_file::read_text_file;
pub(crate) use upkeep::{ImageRule, Schedule, Upkeep};
#[cfg_attr(not(feature = "server"), allow(unused_imports))]
pub(crate) use {
    access::allowed_path,
    allowed::Allowed,
    replica::ReplicaConfig,
    secret_references::{StoredUri, masked_uri},
    sink_uri::SINK_URI,
};
