//! Every key of the config file, and what becomes of it.
//!
//! This list drives the checks, the tables in `docs/configuration.md` and
//! `schemas/config.schema.json`. To add a key, add its row here, say in `changes` what comes of
//! changing it, read it in `load`, and run
//! `UPDATE_GENERATED=1 cargo test --lib config`.

use serde_json::Value;

use super::kafka::{MECHANISM, TIMEOUT};
use super::kind::{
    Kind::{self, Any, Bool, Bytes, Choice, Count, Millis, Numbers, Text, Texts},
    UNBOUNDED,
};

#[derive(Clone, Copy, Debug)]
pub(super) struct Key {
    /// The dotted path of the TOML table. Empty at the top level.
    pub(super) table: &'static str,
    pub(super) name: &'static str,
    pub(super) kind: Kind,
    pub(super) role: Role,
    /// Whether the sink URI can set it too, under the same name.
    pub(super) in_uri: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Role {
    /// `default` is TOML, or empty if there is none.
    Honoured { default: &'static str, meaning: &'static str },
    /// Has no meaning here, and gets a warning.
    Ignored { why: &'static str },
    /// An error unless it has one of the values `off`, which are TOML.
    NotBuilt { off: &'static [&'static str], feature: &'static str },
}

/// The tables that may be given many times, as `[[table]]`.
pub(super) const REPEATED: [&str; 5] =
    ["filter.event-filters", "routes", "masks", "sink.column-selectors", "sink.dispatchers"];

/// The tables that switch something on by being there.
pub(super) const SWITCHES: [&str; 2] =
    ["catalog.glue", "sink.kafka-config.glue-schema-registry-config"];

pub(super) const TIDB_ONLY: &str = "only a TiDB cluster has a use for it";
const ONE_PROCESS: &str = "a feed is one process, with no cluster to schedule or tune";
const PULSAR_ONLY: &str = "there is no Pulsar sink";
const OTHER_PROTOCOLS: &str = "the protocols `simple` and `open-protocol` are not supported";
pub(super) const ALWAYS_UTC: &str =
    "TIMESTAMP values are written in UTC, whatever zone a server has";
pub(super) const ONE_TIMEOUT: &str = "`read-timeout` bounds connecting and writing too";
pub(super) const SIZES_STATEMENTS: &str = "statements are plain text, as long as the server takes";
const PARTITIONING: Kind = Choice(&["default", "table", "index-value", "rowid", "columns", "ts"]);
const SECONDS: Kind = Count(0, A_CENTURY / 1000);
const A_CENTURY: u64 = 876_000 * 3_600_000;

#[rustfmt::skip]
const TABLES: &[(&str, &[Key])] = &[
    ("", &[
        key("memory-quota", Bytes(0, UNBOUNDED), "1073741824", "Memory for changes on their way to the store. At least 1MiB; 0 means the default."),
        key("case-sensitive", Bool, "false", "Whether letter case counts in table rules and matchers."),
        key("ignore-ineligible-table", Bool, "false", "Leaves out tables with no primary key and no NOT NULL unique key."),
        key("force-replicate", Bool, "false", "Exports such tables even under `ignore-ineligible-table`."),
        key("sql-mode", Text, "''", "The mode under which filter expressions are read. DDL is read under the mode that it was logged with."),
        key("changefeed-error-stuck-duration", Millis(1, A_CENTURY), "'30m'", "How long a failing source or store is retried."),
        ignored("check-gc-safe-point enable-table-monitor enable-sync-point sync-point-interval sync-point-retention bdr-mode active-active-progress-interval active-active-sync-stats-interval", TIDB_ONLY),
        ignored("performance-mode event-collector-batch-count event-collector-batch-bytes", ONE_PROCESS),
        ignored("enable-redo-io-check", "the redo log's storage is always checked"),
        ignored("enable-old-value", "a binlog always has the old row; `sink.csv.output-old-value` writes it to CSV"),
        not_built("enable-active-active", &["false"], "active-active replication"),
    ]),
    ("filter", &[
        key("rules", Texts, "['*.*']", "The tables to export."),
        key("ignore-txn-start-ts", Numbers, "[]", "Transactions to [skip](operations.md#a-transaction-stops-the-feed). A binlog has no start ts, so give their commit ts."),
        key("ignore-txn-gtids", Texts, "[]", "The same by GTID, one transaction to an item."),
    ]),
    ("filter.event-filters", &[
        key("matcher", Texts, "", "The tables that this filter applies to."),
        key("ignore-event", Texts, "[]", "Kinds of row change and DDL to leave out."),
        key("ignore-sql", Texts, "[]", "Regular expressions for DDL statements to leave out."),
        key("ignore-insert-value-expr", Text, "''", "Leaves out inserts whose row meets this condition."),
        key("ignore-delete-value-expr", Text, "''", "Leaves out deletes whose row meets this condition."),
        key("ignore-update-old-value-expr", Text, "''", "Leaves out updates whose old row meets this condition."),
        key("ignore-update-new-value-expr", Text, "''", "Leaves out updates whose new row meets this condition."),
        not_built("ignore-update-only-columns", &["[]"], "leaving out updates by the columns that they change"),
    ]),
    ("routes", &[
        key("matcher", Texts, "", "The tables that this [route](routing.md) applies to."),
        key("target-schema", Text, "'{schema}'", "Their database at the sink. `{schema}` and `{table}` stand for the source's names."),
        key("target-table", Text, "'{table}'", "Their name at the sink, with the same placeholders."),
        key("schema-column", Text, "''", "Adds a key column of this name, which holds the shard's database."),
        key("table-column", Text, "''", "Adds a key column of this name, which holds the shard's name."),
    ]),
    ("masks", &[
        key("matcher", Texts, "", "The tables that this [mask](masking.md) applies to, by their names at the source."),
        key("columns", Texts, "", "The columns to mask."),
        key("method", Choice(&["redact", "hash", "encrypt"]), "'redact'", "What stands for a value: NULL, a keyed hash, or a ciphertext that the key turns back."),
        key("optional", Bool, "false", "Allows a pattern in `columns` that matches no column."),
    ]),
    ("masking", &[
        key("key-env", Text, "'LAKEFEED_MASK_KEY'", "The environment variable that holds the key of masks."),
        key("key-file", Text, "''", "A file that holds the key instead."),
        key("previous-key-env", Text, "'LAKEFEED_PREVIOUS_MASK_KEY'", "The environment variable that holds the key in use before."),
        key("previous-key-files", Texts, "[]", "Files that each hold a key in use before."),
    ]),
    ("snapshot", &[
        key("threads", Count(1, 256), "4", "Tables read at once."),
        key("max-rows-per-second", Count(0, UNBOUNDED), "0", "For all tables together; 0 means no limit."),
        key("lock-timeout", Millis(1, 3_600_000), "'2s'", "How long one attempt to lock a table may wait."),
    ]),
    ("mounter", &[
        key("worker-num", Count(0, UNBOUNDED), "0", "Caps the threads that decode and encode, which are never more than the cores. With this and `encoder-concurrency` at 0, the cap is 16."),
    ]),
    ("sink", &[
        key("protocol", Choice(&["csv", "canal-json", "parquet", "debezium", "avro"]), "'csv'", "The format of data files. [Kafka](kafka-sink.md) needs `canal-json`, or one of the last two, which are for it alone.").in_uri(),
        key("compression", Choice(&["auto", "none", "gzip", "zstd", "snappy"]), "'auto'", "Of Parquet's pages, or of whole CSV and canal-json files. `auto` is `zstd` for Parquet and otherwise `none`. `snappy` is for Parquet only.").in_uri(),
        key("layout", Choice(&["ticdc", "hive"]), "'ticdc'", "How files are arranged in [the lake](lake.md).").in_uri(),
        key("transaction-atomicity", Choice(&["none", "table"]), "'none'", "With `table`, a transaction's rows of one table are not cut across files.").in_uri(),
        key("encoder-concurrency", Count(0, UNBOUNDED), "0", "Caps the same threads as `mounter.worker-num`; the lower cap holds."),
        key("terminator", Text, r#""\r\n""#, "Ends each record. Empty means the default."),
        key("date-separator", Choice(&["none", "year", "month", "day"]), "'day'", "The date level of paths, by commit time in `--tz`."),
        key("enable-partition-separator", Bool, "true", "Gives each partition a directory."),
        key("file-index-digit", Count(6, 20), "20", "The width of the number in a data file's name."),
        key("content-compatible", Bool, "false", "canal-json: full type names, and only changed columns in `old`.").in_uri(),
        key("only-output-updated-columns", Bool, "false", "canal-json: only changed columns in `old`.").in_uri(),
        key("delete-only-output-handle-key-columns", Bool, "false", "canal-json: only the key of a deleted row.").in_uri(),
        key("schema-registry", Text, "''", "The address of a Confluent-style registry for Avro, with any user and password."),
        key("debezium-disable-schema", Bool, "false", "Leaves the schema out of Debezium messages."),
        ignored("enable-kafka-sink-v2", "there is one Kafka client"),
        ignored("send-bootstrap-interval-in-sec send-bootstrap-in-msg-count send-bootstrap-to-all-partition send-all-bootstrap-at-start", OTHER_PROTOCOLS),
        key("safe-mode", Bool, "false", "The [MySQL sink](mysql-sink.md) overwrites a row that should not be there, and does without one that should."),
        ignored("advance-timeout-in-sec", "`changefeed-error-stuck-duration` bounds a stuck store"),
    ]),
    ("sink.column-selectors", &[
        key("matcher", Texts, "", "The tables that this selector applies to."),
        key("columns", Texts, "", "The columns to export."),
    ]),
    ("sink.csv", &[
        key("delimiter", Text, "','", "One to three bytes, with no line break and no quote."),
        key("quote", Text, r#"'"'"#, "One ASCII character. Empty means that special characters are escaped instead."),
        key("null", Text, r"'\N'", "Stands for NULL."),
        key("binary-encoding-method", Choice(&["base64", "hex"]), "'base64'", "The spelling of binary values."),
        key("include-commit-ts", Bool, "false", "Adds the commit ts to each row."),
        key("output-old-value", Bool, "false", "Writes an update as its old and its new row, and adds the is-update field."),
        key("output-field-header", Bool, "false", "Starts each file with the names of its fields."),
        key("output-handle-key", Bool, "false", "Adds the row's key as one field."),
    ]),
    ("sink.parquet", &[
        key("row-group-size", Count(1, 1 << 30), "131072", "The most rows in a row group.").in_uri(),
        key("output-old-value", Bool, "false", "Writes an update as its old and its new row."),
    ]),
    ("sink.cloud-storage-config", &[
        key("flush-interval", Millis(100, 600_000), "'5s'", "The age at which a table's rows become a file.").in_uri(),
        key("file-size", Bytes(1 << 10, 512 << 20), "67108864", "The size at which a table's rows become a file.").in_uri(),
        key("worker-count", Count(1, 512), "16", "Uploads at once.").in_uri(),
        key("output-raw-change-event", Bool, "false", "Keeps an update that changes a key as one event.").in_uri(),
        key("output-column-id", Bool, "false", "Numbers the columns in schema files."),
        key("spool-base-dir", Text, "''", "Where changes wait that do not fit in memory. Empty means the system's temporary directory.").in_uri(),
        key("spool-disk-quota", Bytes(1, UNBOUNDED), "10737418240", "The most that may wait there.").in_uri(),
        key("flush-concurrency", Count(0, 512), "1", "Above 1, a large file goes up in parts, this many at once.").in_uri(),
        key("file-expiration-days", Count(0, 36_500), "0", "The days for which data files are [kept](expiry.md); 0 means for ever."),
        key("file-cleanup-cron-spec", Text, "'0 0 2 * * *'", "When expiry, archival and merging run, in `--tz`. Seconds come first."),
        key("archive-uri", Text, "''", "A store to which expired days are [moved](archive.md), merged and compressed."),
        key("archive-expiration-days", Count(0, 36_500), "0", "The age at which days leave the [archive](archive.md); 0 means never."),
        key("archive-base-images", Texts, "['daily:31', 'monthly']", "The periods whose first base image the archive keeps, each with the days for which it does."),
        key("merge-closed-days", Bool, "false", "Whether a clean [merges](merging.md) each closed day's files into a few large ones."),
        key("reader-grace-period", Millis(0, A_CENTURY), "'1h'", "For how long at least the files of a day that has moved are left to their readers."),
        key("compaction-cron-spec", Text, "''", "When tables are folded into [base images](compaction.md). Empty means never."),
        not_built("use-table-id-as-path", &["false"], "table ids in paths").in_uri(),
    ]),
    ("sink.kafka-config", &[
        key("auto-create-topic", Bool, "true", "Whether the [Kafka sink](kafka-sink.md) creates a topic that is missing. Its URI takes this table's keys too."),
        key("partition-num", Count(0, 100_000), "0", "The partitions that get rows. 0 means those that the topic had at first, and 3 for a new one."),
        key("replication-factor", Count(0, 32_767), "0", "Of a new topic. 0 means the brokers' default."),
        key("max-message-bytes", Bytes(0, UNBOUNDED), "0", "The largest message, if less than the topic's own limit. 0 means that limit."),
        key("compression", Choice(&["none", "gzip", "snappy", "lz4", "zstd"]), "'none'", "Of batches of messages."),
        key("output-raw-change-event", Bool, "false", "Keeps an update that changes a key as one message. Not for Avro."),
        key("flush-interval", Millis(1, 60_000), "'200ms'", "How long changes wait for more to share their Kafka transaction."),
        key("transaction-timeout", Millis(5_000, 86_400_000), "'15m'", "How long a Kafka transaction may be open. At most the brokers' `transaction.max.timeout.ms`."),
        key("atomic-snapshots", Bool, "true", "Whether a table's snapshot waits on disk, to be sent in one Kafka transaction."),
        key("checkpoint-topic", Text, "''", "The feed's own topic, and its transactional id. Empty means `_lakefeed.TOPIC.CHANGEFEED-ID`."),
        key("kafka-client-id", Text, "'lakefeed'", "The name under which brokers log and meter the feed."),
        key("dial-timeout", TIMEOUT, "'10s'", "How long connecting may take."),
        key("read-timeout", TIMEOUT, "'30s'", "How long a broker may take over a request."),
        key("enable-tls", Bool, "false", "`kafka+ssl://`, `ca` and `cert` each switch it on too."),
        key("ca", Text, "''", "A PEM file of the authorities to trust. Empty means the system's."),
        key("cert", Text, "''", "A PEM file with the client's certificate."),
        key("key", Text, "''", "A PEM file with that certificate's key."),
        key("insecure-skip-verify", Bool, "false", "Accepts any certificate from a broker."),
        key("sasl-mechanism", MECHANISM, "''", "How to log in. `gssapi` is refused."),
        key("sasl-user", Text, "''", "For PLAIN and SCRAM."),
        key("sasl-password", Text, "''", "For PLAIN and SCRAM. Empty means `LAKEFEED_SINK_PASSWORD`."),
        key("sasl-oauth-token-url", Text, "''", "Where OAUTHBEARER gets its tokens."),
        key("sasl-oauth-client-id", Text, "''", "The client that asks for them."),
        key("sasl-oauth-client-secret", Text, "''", "Its secret, in base64. Empty means `LAKEFEED_SINK_PASSWORD`, which is not in base64."),
        key("sasl-oauth-grant-type", Text, "'client_credentials'", "Part of the request for a token."),
        key("sasl-oauth-scopes", Texts, "[]", "Part of the request for a token."),
        key("sasl-oauth-audience", Text, "''", "Part of the request for a token."),
        not_built("required-acks", &["-1"], "writes that not every replica confirms"),
        ignored("kafka-version", "brokers are asked for their versions"),
        ignored("max-batch-size max-retry", "batches and retries are bounded by size and time"),
        ignored("write-timeout", "`read-timeout` bounds writing too"),
        ignored("sasl-gssapi-auth-type sasl-gssapi-keytab-path sasl-gssapi-kerberos-config-path sasl-gssapi-service-name sasl-gssapi-user sasl-gssapi-password sasl-gssapi-realm sasl-gssapi-disable-pafxfast", "Kerberos is not supported"),
        ignored("enable-tidb-extension avro-enable-watermark avro-decimal-handling-mode avro-bigint-unsigned-handling-mode", "it belongs in `[sink.kafka-config.codec-config]`"),
    ]),
    ("sink.kafka-config.codec-config", &[
        key("enable-tidb-extension", Bool, "false", "canal-json: adds the commit ts to each row. TiCDC reads it from this table for storage too. On Kafka, [it adds more](kafka-sink.md#protocols).").in_uri(),
        key("avro-enable-watermark", Bool, "false", "Avro: sends statements and watermarks, which are not Avro."),
        key("avro-decimal-handling-mode", Choice(&["precise", "string"]), "'precise'", "Avro: the type of DECIMAL."),
        key("avro-bigint-unsigned-handling-mode", Choice(&["string", "long"]), "'string'", "Avro: the type of BIGINT UNSIGNED. Under `long`, a value from 2^63 stops the feed."),
        key("debezium-decimal-handling-mode", Choice(&["precise", "string"]), "'precise'", "Debezium: the type of DECIMAL and BIGINT UNSIGNED."),
        ignored("max-batch-size encoding-format", OTHER_PROTOCOLS),
        ignored("output-row-key", TIDB_ONLY),
        not_built("avro-include-before-value", &["false"], "the old row in Avro"),
    ]),
    ("sink.kafka-config.large-message-handle", &[
        key("large-message-handle-option", Choice(&["none", "claim-check", "handle-key-only"]), "'none'", "What becomes of a [row too large](kafka-sink.md#large-rows) for its topic. `handle-key-only` is refused."),
        key("claim-check-storage-uri", Text, "''", "The store that such rows go to."),
        key("claim-check-raw-value", Bool, "false", "Whether a file there holds the message's value alone."),
        not_built("large-message-handle-compression", &["'none'", "''"], "compression of single messages"),
    ]),
    ("sink.kafka-config.glue-schema-registry-config", &[
        key("registry-name", Text, "''", "The AWS Glue Schema Registry for Avro, which must exist."),
        key("region", Text, "''", "Its region."),
        key("endpoint", Text, "''", "The address of another Glue service."),
        key("access-key", Text, "''", "Empty means the usual AWS credentials."),
        key("secret-access-key", Text, "''", "Goes with `access-key`."),
        key("token", Text, "''", "The session token of temporary keys."),
    ]),
    ("sink.dispatchers", &[
        key("matcher", Texts, "", "The tables that this [dispatcher](kafka-sink.md#topics-and-partitions) applies to. The first that matches decides."),
        key("topic", Text, "''", "Their topic, with `{schema}` and `{table}` for their names. Empty means the URI's."),
        key("partition dispatcher", PARTITIONING, "'default'", "What chooses a row's partition. `dispatcher` is the older name."),
        key("index index-name", Text, "''", "The unique index of `index-value`. Empty means the handle key."),
        key("columns", Texts, "[]", "The columns of `columns`."),
        not_built("target-schema target-table", &["''"], "routing by a dispatcher, in place of `[[routes]]`"),
    ]),
    ("sink.debezium", &[
        key("output-old-value", Bool, "true", "Whether an update has `before`."),
        ignored("include-start-ts", TIDB_ONLY),
    ]),
    ("sink.open", &[ignored("output-old-value", OTHER_PROTOCOLS)]),
    ("sink.pulsar-config", &[
        ignored("authentication-token token-from-file basic-user-name basic-password auth-tls-certificate-path auth-tls-private-key-path tls-trust-certs-file-path tls-key-file-path tls-certificate-file", PULSAR_ONLY),
        ignored("pulsar-version pulsar-producer-cache-size compression-type connection-timeout operation-timeout batching-max-messages batching-max-publish-delay send-timeout output-raw-change-event", PULSAR_ONLY),
    ]),
    ("sink.pulsar-config.oauth2", &[ignored("oauth2-issuer-url oauth2-audience oauth2-private-key oauth2-client-id oauth2-scope", PULSAR_ONLY)]),
    ("sink.mysql-config", &[
        key("existing-tables", Choice(&["refuse", "keep", "replace"]), "'refuse'", "What the [MySQL sink](mysql-sink.md) does about a table that it did not create."),
        key("worker-count", Count(0, UNBOUNDED), "4", "Connections that load snapshots, up to 16."),
        key("max-txn-row", Count(0, UNBOUNDED), "32768", "The rows after which a group of transactions is committed."),
        key("enable-batch-dml", Bool, "true", "Whether a statement may write many rows."),
        key("ssl-ca", Text, "''", "As in the URI."),
        key("ssl-cert", Text, "''", "As in the URI."),
        key("ssl-key", Text, "''", "As in the URI."),
        key("read-timeout", Text, "'30s'", "As in the URI."),
        ignored("time-zone", ALWAYS_UTC),
        ignored("timeout write-timeout", ONE_TIMEOUT),
        ignored("max-multi-update-row max-multi-update-row-size enable-multi-statement enable-cache-prepared-statement", SIZES_STATEMENTS),
        ignored("tidb-txn-mode async-ddl-timeout", TIDB_ONLY),
    ]),
    ("catalog", &[]),
    ("catalog.glue", &[
        key("region", Text, "''", "The region of the [Glue Data Catalog](glue.md), which this table switches on. Empty means that of the AWS configuration."),
        key("endpoint", Text, "''", "The address of another Glue service."),
        key("database-prefix", Text, "''", "Goes before the name of each database."),
    ]),
    ("consistent", &[
        key("level", Choice(&["none", "eventual"]), "'none'", "`eventual` switches the [redo log](redo.md) on."),
        key("storage", Text, "''", "Where the log is kept: a store's URI, with a prefix of its own."),
        key("max-log-size", Count(0, 1024), "64", "The size in MiB at which a log file is closed. Here and below, 0 means the default."),
        key("flush-interval", Count(0, 3_600_000), "2000", "The milliseconds within which a transaction is written to the log. At least 50."),
        key("meta-flush-interval", Count(0, 3_600_000), "200", "The milliseconds between meta records, while anything changes. At least 50."),
        key("encoding-worker-num", Count(0, UNBOUNDED), "16", "Caps the threads that decode and encode for the log, which are never more than the cores."),
        key("flush-worker-num", Count(0, 512), "8", "Uploads of log files at once."),
        key("flush-concurrency", Count(0, 512), "1", "Above 1, a large log file goes up in parts, this many at once."),
        key("use-file-backend", Bool, "false", "Fills log files in `spool-base-dir`, and has the sink read them back, to use less memory."),
        key("compression", Choice(&["none", "lz4"]), "'none'", "Of the rows in log files."),
        key("retention", Millis(0, A_CENTURY), "'0s'", "How long log files are kept after the sink has passed them, for older copies of the sink."),
        ignored("event-collector-batch-count", ONE_PROCESS),
    ]),
    ("consistent.memory-usage", &[
        key("memory-quota-percentage", Count(0, 90), "50", "The log's share of `memory-quota`. The sink has the rest."),
        ignored("event-cache-percentage", "`memory-quota-percentage` covers all of the log's memory"),
    ]),
    ("scheduler", &[ignored("enable-table-across-nodes region-threshold write-key-threshold region-count-per-span region-count-refresh-interval scheduling-task-count-per-node enable-splittable-check force-split balance-score-threshold min-traffic-percentage max-traffic-percentage", ONE_PROCESS)]),
    ("integrity", &[ignored("integrity-check-level corruption-handle-level", "it checks TiDB's row checksums; binlog checksums are always verified")]),
    ("synced-status", &[
        key("synced-check-interval", SECONDS, "300", "The seconds for which a feed must have written nothing before the service's `synced` route calls it synced. Here and below, 0 means the default."),
        key("checkpoint-interval", SECONDS, "15", "The seconds by which its checkpoint may then be behind the present."),
    ]),
];

/// Each key singly, in the order of the list.
pub(super) fn all() -> impl Iterator<Item = Key> {
    TABLES.iter().flat_map(|&(table, rows)| {
        rows.iter()
            .flat_map(move |row| row.name.split(' ').map(move |name| Key { table, name, ..*row }))
    })
}

pub(super) fn find(table: &str, name: &str) -> Option<Key> {
    all().find(|key| key.table == table && key.name == name)
}

/// The inverse of [`join`].
pub(super) fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('.').unwrap_or(("", path))
}

/// The dotted path of `name` in `table`.
pub(super) fn join(table: &str, name: &str) -> String {
    if table.is_empty() { name.to_owned() } else { format!("{table}.{name}") }
}

pub(super) fn tables() -> impl Iterator<Item = &'static str> {
    TABLES.iter().map(|(table, _)| *table).filter(|table| !table.is_empty())
}

impl Key {
    pub(super) fn path(&self) -> String {
        join(self.table, self.name)
    }

    pub(super) fn default(&self) -> Option<Value> {
        let Role::Honoured { default, .. } = self.role else { return None };
        serde_json::to_value(default.parse::<toml::Value>().ok()?).ok()
    }

    pub(super) fn description(&self) -> String {
        match self.role {
            Role::Honoured { meaning, .. } => meaning.to_owned(),
            Role::NotBuilt { feature, .. } => format!("Not supported yet: {feature}."),
            Role::Ignored { why } => format!("Ignored: {why}."),
        }
    }

    const fn in_uri(self) -> Self {
        Self { in_uri: true, ..self }
    }
}

/// `names` are separated by spaces.
const fn row(names: &'static str, kind: Kind, role: Role) -> Key {
    Key { table: "", name: names, kind, role, in_uri: false }
}

const fn key(name: &'static str, kind: Kind, default: &'static str, meaning: &'static str) -> Key {
    row(name, kind, Role::Honoured { default, meaning })
}

const fn ignored(names: &'static str, why: &'static str) -> Key {
    row(names, Any, Role::Ignored { why })
}

const fn not_built(
    names: &'static str,
    off: &'static [&'static str],
    feature: &'static str,
) -> Key {
    row(names, Any, Role::NotBuilt { off, feature })
}
