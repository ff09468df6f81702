//! Tests that drive the built binary as a user would. They share one executable, to link once.

pub mod support;

mod archive;
mod check;
mod cli;
mod compaction;
mod completions;
mod connection;
mod crashes;
mod ddl;
mod duckdb;
mod expiry;
mod failover;
mod files;
mod filters;
mod flink;
mod formats;
mod glue;
mod hive;
mod kafka_sink;
#[cfg(feature = "kafka")]
mod kafka_source;
mod lake_source;
mod layering;
mod localstack;
mod logging;
mod manual;
mod masking;
mod merging;
#[cfg(feature = "server")]
mod monitoring;
mod mysql_sink;
mod operations;
mod parquet;
mod positions;
mod reader;
mod recovery;
mod redo;
mod restore;
mod routing;
#[cfg(feature = "server")]
mod service;
mod snapshots;
mod stores;
mod transactions;
mod unlogged;
mod values;
mod verify;
mod years;
