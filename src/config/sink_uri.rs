//! Where changes go: a lake in a store, another server, or Kafka.

use std::fmt;

use super::{
    KafkaSink, ServerUri, StoreUri, access,
    kafka::{self, KafkaUri, is_for_kafka},
    keys,
    settings::{Ignored, Settings},
    source_uri::Address,
    store_uri::SinkParameter,
    uri::{self, Query},
};
use crate::model::{Error, Result};

/// The most connections that load snapshots.
pub(crate) const MAX_LOADERS: usize = 16;

const PASSWORD_VARIABLE: &str = "LAKEFEED_SINK_PASSWORD";
const TABLE: &str = "sink.mysql-config";
/// The parameters that say how to connect, and that the config file can give too.
const CONNECTION_KEYS: [&str; 4] = ["ssl-ca", "ssl-cert", "ssl-key", "read-timeout"];
/// Each parameter of a server's URI that sets a key, with the key's path.
const KEY_PARAMETERS: [(&str, &str); 7] = [
    ("safe-mode", "sink.safe-mode"),
    ("existing-tables", "sink.mysql-config.existing-tables"),
    ("worker-count", "sink.mysql-config.worker-count"),
    ("max-txn-row", "sink.mysql-config.max-txn-row"),
    ("batch-dml-enable", "sink.mysql-config.enable-batch-dml"),
    ("spool-base-dir", "sink.cloud-storage-config.spool-base-dir"),
    ("spool-disk-quota", "sink.cloud-storage-config.spool-disk-quota"),
];
/// TiCDC's other parameters, by why they have no effect.
const IGNORED_PARAMETERS: [(&str, &str); 5] = [
    ("time-zone", keys::ALWAYS_UTC),
    ("timeout write-timeout", keys::ONE_TIMEOUT),
    (
        "max-multi-update-row max-multi-update-row-size multi-stmt-enable cache-prep-stmts",
        keys::SIZES_STATEMENTS,
    ),
    ("tidb-txn-mode has-vector-type", keys::TIDB_ONLY),
    ("transaction-atomicity", "every transaction is atomic"),
];

/// Errors about the URI begin with this.
pub(crate) const SINK_URI: &str = "the sink URI";

/// Those that a server's URI has only as a sink.
pub(super) fn parameters() -> impl Iterator<Item = &'static str> {
    let ignored = IGNORED_PARAMETERS.into_iter().flat_map(|(names, _)| names.split(' '));
    KEY_PARAMETERS.into_iter().map(|(name, _)| name).chain(ignored)
}

#[derive(Clone, Debug)]
pub(crate) enum SinkUri {
    Store(StoreUri),
    Mysql(Box<MysqlSink>),
    Kafka(Box<KafkaSink>),
}

#[derive(Clone, Debug)]
pub(crate) struct MysqlSink {
    pub(crate) server: ServerUri,
    /// Overwrites a row that should not be there, and does without one that should.
    pub(crate) safe_mode: bool,
    pub(crate) existing_tables: ExistingTables,
    /// From 1 to [`MAX_LOADERS`].
    pub(crate) loaders: usize,
    /// A group of transactions is committed at its first chance after so many rows.
    pub(crate) max_transaction_rows: u64,
    pub(crate) batches_statements: bool,
}

/// What to do about a table in the target that the feed did not create.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ExistingTables {
    Refuse,
    /// Changes go into it as it is. A snapshot needs it empty.
    Keep,
    /// As `Keep`, but a snapshot or a CREATE TABLE drops it.
    Replace,
}

/// A sink URI that awaits the config file's settings.
pub(super) enum SinkDraft {
    Store(StoreUri),
    Mysql(Address, Query),
    Kafka(KafkaUri),
}

impl SinkDraft {
    /// Also the parameters that set config keys, and warnings about those with no effect.
    pub(super) fn split(uri: &str) -> Result<(Self, Vec<SinkParameter>, Vec<String>)> {
        if let Some(mut uri) = KafkaUri::parse(uri)? {
            let (parameters, warnings) = kafka::split_sink_uri(&mut uri)?;
            return Ok((Self::Kafka(uri), parameters, warnings));
        }
        let scheme =
            uri::split_scheme(uri).filter(|(scheme, _)| scheme == "mysql" || scheme == "mariadb");
        let Some((_, rest)) = scheme else {
            let (store, parameters, warnings) = StoreUri::split(uri)?;
            return Ok((Self::Store(store), parameters, warnings));
        };
        let (address, mut query) = Address::parse(rest.trim_end(), PASSWORD_VARIABLE)?;
        let (mut parameters, mut warnings) = (Vec::new(), Vec::new());
        for (name, path) in KEY_PARAMETERS {
            parameters.extend(keys::all().find(|key| key.path() == path).zip(query.take(name)?));
        }
        for (names, why) in IGNORED_PARAMETERS {
            for name in names.split(' ') {
                warnings
                    .extend(query.take(name)?.map(|_| format!("`{name}` has no effect: {why}")));
            }
        }
        Ok((Self::Mysql(address, query), parameters, warnings))
    }

    /// Takes the sink's settings out of `given`, and those that are for another kind of sink.
    pub(super) fn finish(
        self,
        uri_name: &str,
        given: &mut Settings,
        ignored: &mut Ignored,
    ) -> Result<SinkUri> {
        let is_for_servers = |path: &str| path == "sink.safe-mode" || path.starts_with(TABLE);
        if !matches!(self, Self::Kafka(_)) {
            let why = "it applies to the Kafka sink";
            given.discard(is_for_kafka, ignored, why);
            for mut entry in given.take_entries("sink.dispatchers") {
                entry.discard(is_for_kafka, ignored, why);
            }
        }
        let (address, mut query) = match self {
            Self::Kafka(uri) => {
                let sink = KafkaSink::load(uri, given, ignored, PASSWORD_VARIABLE)?;
                return Ok(SinkUri::Kafka(sink.into()));
            }
            Self::Mysql(address, query) => (address, query),
            Self::Store(store) => {
                given.discard(is_for_servers, ignored, "it applies to the MySQL sink");
                return Ok(SinkUri::Store(store));
            }
        };
        let is_for_lakes = |path: &str| {
            let is_shared = path.contains(".spool-") || path.ends_with(".encoder-concurrency");
            path.starts_with("catalog.")
                || path.starts_with("sink.") && !is_shared && !is_for_servers(path)
        };
        given.discard(is_for_lakes, ignored, "it applies to lakes");

        let path = |name| keys::join(TABLE, name);
        for name in CONNECTION_KEYS {
            query.add_default(name, given.take(&path(name)));
        }
        let known = KEY_PARAMETERS.map(|(name, _)| name);
        let password = || access::default_variable(PASSWORD_VARIABLE);
        let server =
            address.finish(query, &known, None, password).map_err(|error| error.at(uri_name))?;
        let mut count = |name| given.take::<u64>(&path(name)).filter(|count| *count > 0);
        Ok(SinkUri::Mysql(Box::new(MysqlSink {
            server,
            loaders: count("worker-count")
                .map_or(4, |count| count.min(MAX_LOADERS as u64) as usize),
            max_transaction_rows: count("max-txn-row").unwrap_or(32_768),
            safe_mode: given.take("sink.safe-mode").unwrap_or(false),
            batches_statements: given.take(&path("enable-batch-dml")).unwrap_or(true),
            existing_tables: match given.take::<String>(&path("existing-tables")).as_deref() {
                Some("keep") => ExistingTables::Keep,
                Some("replace") => ExistingTables::Replace,
                _ => ExistingTables::Refuse,
            },
        })))
    }
}

impl SinkUri {
    /// For what works on a lake alone.
    pub(crate) fn store(&self) -> Result<&StoreUri> {
        match self {
            Self::Store(store) => Ok(store),
            Self::Mysql(_) | Self::Kafka(_) => Err(Error::usage(
                format!("{self} is a server, not a lake"),
                "give the directory or the bucket's prefix that holds the lake",
            )),
        }
    }
}

impl fmt::Display for SinkUri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Store(store) => store.fmt(f),
            Self::Mysql(sink) => sink.server.fmt(f),
            Self::Kafka(sink) => sink.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{FeedConfig, SslMode};

    fn load(uri: &str, toml: &str) -> Result<FeedConfig> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, toml).unwrap();
        FeedConfig::load(uri, Some(file.path()), None)
    }

    fn sink(uri: &str, toml: &str) -> MysqlSink {
        let config = load(uri, toml).unwrap();
        assert_eq!(config.warnings, [""; 0]);
        let SinkUri::Mysql(sink) = config.sink else { panic!("{uri} is taken for a store") };
        *sink
    }

    #[test]
    fn each_key_for_servers_has_its_documented_default() {
        for key in keys::all().filter(|key| key.table == TABLE || key.name == "safe-mode") {
            if let keys::Role::Honoured { default, .. } = key.role {
                let given = sink("mysql://db", &format!("{} = {default}", key.path()));
                assert_eq!(format!("{given:?}"), format!("{:?}", sink("mysql://db", "")));
            }
        }
    }

    #[test]
    fn the_uri_beats_the_file() {
        let toml = "sink.safe-mode = true\n[sink.mysql-config]\nexisting-tables = 'keep'\n\
            worker-count = 99\nmax-txn-row = 7\nenable-batch-dml = false\nread-timeout = '5s'\n\
            ssl-ca = '/ca'\nssl-cert = '/cert'\nssl-key = '/key'";
        let facts = |sink: MysqlSink| {
            let MysqlSink { server, safe_mode, batches_statements, .. } = sink;
            assert_eq!((server.tls.mode, server.tls.key), (SslMode::VerifyCa, Some("/key".into())));
            let numbers = (sink.loaders, sink.max_transaction_rows, server.read_timeout.as_secs());
            (safe_mode, batches_statements, sink.existing_tables, numbers)
        };
        assert_eq!(
            facts(sink("MariaDB://db", toml)),
            (true, false, ExistingTables::Keep, (16, 7, 5))
        );
        let uri = "mysql://db?safe-mode=false&batch-dml-enable=true&existing-tables=replace&\
            worker-count=2&max-txn-row=9&read-timeout=1m";
        assert_eq!(facts(sink(uri, toml)), (false, true, ExistingTables::Replace, (2, 9, 60)));
    }

    #[test]
    fn settings_for_another_kind_of_sink_get_a_warning() {
        let toml = "[sink]\nprotocol = 'parquet'\nsafe-mode = true\n[catalog.glue]\nregion = 'r'";
        let config = load("mysql://db?tidb-txn-mode=optimistic", toml).unwrap();
        assert!(config.glue.is_none());
        let warnings = config.warnings.join("\n");
        assert!(warnings.contains("`tidb-txn-mode` has no effect"), "{warnings}");
        assert!(warnings.contains("`sink.protocol`: it applies to lakes"), "{warnings}");
        let warnings = load("lake", "sink.safe-mode = true").unwrap().warnings;
        assert_eq!(warnings, ["ignoring `sink.safe-mode`: it applies to the MySQL sink"]);
    }
}
