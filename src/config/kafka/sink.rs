//! Kafka as a sink: the URI, `[sink.kafka-config]` and the dispatchers.

use std::{fmt, time::Duration};

use super::{
    Dispatcher, KafkaCluster, SchemaRegistry,
    cluster::{self, KafkaUri},
    is_topic_name,
};
use crate::{
    config::{
        CanalOptions, StoreUri,
        keys::{self, Key, Role},
        load::canal_options,
        settings::{Ignored, Settings},
        sink_uri::SINK_URI,
        store_uri::SinkParameter,
    },
    model::{Error, Result},
};

const TABLE: &str = "sink.kafka-config";
const CODEC: &str = "sink.kafka-config.codec-config";
const LARGE: &str = "sink.kafka-config.large-message-handle";
/// The keys outside [`TABLE`] that only this sink has a use for.
const OWN_KEYS: [&str; 3] =
    ["sink.schema-registry", "sink.debezium-disable-schema", "sink.debezium.output-old-value"];
/// Those under `[sink]` that other sinks read too.
const SHARED_KEYS: [&str; 8] = [
    "protocol",
    "content-compatible",
    "only-output-updated-columns",
    "delete-only-output-handle-key-columns",
    "enable-tidb-extension",
    "encoder-concurrency",
    "spool-base-dir",
    "spool-disk-quota",
];

#[derive(Clone, Debug)]
pub(crate) struct KafkaSink {
    pub(crate) cluster: KafkaCluster,
    pub(crate) default_topic: String,
    checkpoint_topic: Option<String>,
    pub(crate) protocol: Protocol,
    pub(crate) dispatchers: Vec<Dispatcher>,
    pub(crate) case_sensitive: bool,
    /// Whether an update that changes a key stays one message.
    pub(crate) raw_change_event: bool,
    pub(crate) creates_topics: bool,
    pub(crate) partitions: Option<u32>,
    /// Without one, the brokers choose.
    pub(crate) replicas: Option<u16>,
    /// Without one, the topic's own limit holds.
    pub(crate) max_message_bytes: Option<u64>,
    pub(crate) compression: String,
    pub(crate) flush_interval: Duration,
    pub(crate) transaction_timeout: Duration,
    /// Whether a table's snapshot waits on disk, to be sent in one Kafka transaction.
    pub(crate) atomic_snapshots: bool,
    pub(crate) claim_check: Option<ClaimCheck>,
}

#[derive(Clone, Debug)]
pub(crate) enum Protocol {
    CanalJson(CanalOptions),
    Debezium(DebeziumOptions),
    Avro(AvroOptions, Box<SchemaRegistry>),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct DebeziumOptions {
    pub(crate) tidb_extension: bool,
    pub(crate) with_schema: bool,
    pub(crate) with_old_value: bool,
    pub(crate) decimals_as_text: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct AvroOptions {
    pub(crate) tidb_extension: bool,
    /// And statements.
    pub(crate) with_watermarks: bool,
    pub(crate) decimals_as_text: bool,
    pub(crate) unsigned_bigints_as_text: bool,
}

/// Where messages go that are too large for their topic.
#[derive(Clone, Debug)]
pub(crate) struct ClaimCheck {
    pub(crate) store: StoreUri,
    /// Whether a file holds the message's value alone.
    pub(crate) is_raw: bool,
}

/// Whether no other kind of sink has a use for the key.
pub(in crate::config) fn is_for_kafka(path: &str) -> bool {
    // TiCDC reads that one for storage too.
    path.starts_with(TABLE) && !path.ends_with("codec-config.enable-tidb-extension")
        || path.starts_with("sink.dispatchers.")
        || OWN_KEYS.contains(&path)
}

fn applies(path: &str) -> bool {
    is_for_kafka(path) || path.rsplit('.').next().is_some_and(|name| SHARED_KEYS.contains(&name))
}

/// The keys that the URI can set, but for those about the connection. Of two with one name, the
/// first counts.
pub(super) fn uri_keys() -> Vec<Key> {
    let is_own = |key: &Key| [CODEC, TABLE, LARGE].contains(&key.table);
    let is_general = |key: &Key| (key.table == "sink" || key.in_uri) && applies(&key.path());
    let mut all = Vec::from_iter(keys::all().filter(|key| is_own(key) || is_general(key)));
    all.retain(|key| !cluster::PARAMETERS.contains(&key.name));
    all.sort_by_key(|key| key.table != CODEC);
    all
}

/// Takes the parameters that set config keys, and warns about those with no effect.
pub(in crate::config) fn split_sink_uri(
    uri: &mut KafkaUri,
) -> Result<(Vec<SinkParameter>, Vec<String>)> {
    let (mut parameters, mut warnings) = (Vec::new(), Vec::new());
    for key in uri_keys() {
        match (uri.query.take(key.name)?, key.role) {
            (None, _) => {}
            (Some(_), Role::Ignored { why }) => {
                warnings.push(format!("`{}` has no effect: {why}", key.name));
            }
            (Some(value), _) => parameters.push((key, value)),
        }
    }
    Ok((parameters, warnings))
}

impl KafkaSink {
    pub(in crate::config) fn load(
        mut uri: KafkaUri,
        given: &mut Settings,
        ignored: &mut Ignored,
        password_variable: &str,
    ) -> Result<Self> {
        let is_for_others = |path: &str| {
            path.starts_with("catalog.") || path.starts_with("sink.") && !applies(path)
        };
        given.discard(is_for_others, ignored, "it applies to another kind of sink");
        let path = |name| keys::join(TABLE, name);
        for name in cluster::PARAMETERS {
            uri.query.add_default(name, given.take_as_text(&path(name)));
        }
        let default_topic = uri.path.clone();
        let known = Vec::from_iter(uri_keys().into_iter().map(|key| key.name));
        let cluster = uri.finish(&known, password_variable);
        let cluster = cluster.map_err(|error| error.at(SINK_URI))?;

        let checkpoint_topic = given.take_text(&path("checkpoint-topic"));
        for (what, topic) in [
            ("the sink URI's path", Some(&default_topic)),
            ("`checkpoint-topic`", checkpoint_topic.as_ref()),
        ] {
            if topic.is_some_and(|topic| !is_topic_name(topic)) {
                return Err(Error::usage(
                    format!("{what} is not the name of a topic"),
                    "give up to 249 of A-Z a-z 0-9 . _ -, as in kafka://host:9092/changes",
                ));
            }
        }
        let protocol = protocol(given)?;
        let is_avro = matches!(protocol, Protocol::Avro(..));
        let dispatchers = given.take_entries("sink.dispatchers").into_iter();
        let mut count = |name| given.take::<u64>(&path(name)).filter(|count| *count > 0);
        Ok(Self {
            cluster,
            default_topic,
            checkpoint_topic,
            partitions: count("partition-num").map(|count| count as u32),
            replicas: count("replication-factor").map(|count| count as u16),
            max_message_bytes: count("max-message-bytes"),
            dispatchers: dispatchers
                .map(|entry| Dispatcher::load(entry, is_avro))
                .collect::<Result<_>>()?,
            case_sensitive: given.peek("case-sensitive").unwrap_or(false),
            // Avro has no old row, so only a delete can say that a key is gone.
            raw_change_event: !is_avro
                && given.take(&path("output-raw-change-event")).unwrap_or(false),
            creates_topics: given.take(&path("auto-create-topic")).unwrap_or(true),
            compression: given.take(&path("compression")).unwrap_or_else(|| "none".to_owned()),
            flush_interval: given
                .take(&path("flush-interval"))
                .unwrap_or(Duration::from_millis(200)),
            transaction_timeout: given
                .take(&path("transaction-timeout"))
                .unwrap_or(Duration::from_mins(15)),
            atomic_snapshots: given.take(&path("atomic-snapshots")).unwrap_or(true),
            claim_check: claim_check(given, &protocol)?,
            protocol,
        })
    }

    pub(crate) fn checkpoint_topic_of(&self, changefeed_id: &str) -> String {
        let by_default = || format!("_lakefeed.{}.{changefeed_id}", self.default_topic);
        self.checkpoint_topic.clone().unwrap_or_else(by_default)
    }

    /// Whether the feed writes to it, or would for a table of some name.
    #[cfg(feature = "server")]
    pub(crate) fn may_write(&self, topic: &str, changefeed_id: &str) -> bool {
        topic == self.default_topic
            || topic == self.checkpoint_topic_of(changefeed_id)
            || self.dispatchers.iter().any(|dispatcher| dispatcher.may_give(topic))
    }
}

fn protocol(given: &mut Settings) -> Result<Protocol> {
    let codec = |name| keys::join(CODEC, name);
    let is_text =
        |given: &mut Settings, name| given.take_text(&codec(name)).map(|mode| mode == "string");
    let extension =
        |given: &mut Settings| given.take(&codec("enable-tidb-extension")) == Some(true);
    Ok(match given.take::<String>("sink.protocol").as_deref() {
        Some("canal-json") => Protocol::CanalJson(canal_options(given)),
        Some("debezium") => Protocol::Debezium(DebeziumOptions {
            tidb_extension: extension(given),
            with_schema: given.take("sink.debezium-disable-schema") != Some(true),
            with_old_value: given.take("sink.debezium.output-old-value").unwrap_or(true),
            decimals_as_text: is_text(given, "debezium-decimal-handling-mode").unwrap_or(false),
        }),
        Some("avro") => {
            let options = AvroOptions {
                tidb_extension: extension(given),
                with_watermarks: given.take(&codec("avro-enable-watermark")).unwrap_or(false),
                decimals_as_text: is_text(given, "avro-decimal-handling-mode").unwrap_or(false),
                unsigned_bigints_as_text: is_text(given, "avro-bigint-unsigned-handling-mode")
                    .unwrap_or(true),
            };
            if options.with_watermarks && !options.tidb_extension {
                return Err(Error::usage(
                    "`avro-enable-watermark` needs `enable-tidb-extension`",
                    "set both, or neither",
                ));
            }
            Protocol::Avro(options, SchemaRegistry::load(given)?.into())
        }
        _ => {
            return Err(Error::usage(
                "the Kafka sink needs a `protocol` of canal-json, debezium or avro",
                "add one to the sink URI, as in kafka://host:9092/changes?protocol=canal-json",
            ));
        }
    })
}

fn claim_check(given: &mut Settings, protocol: &Protocol) -> Result<Option<ClaimCheck>> {
    let path = |name| keys::join(LARGE, name);
    let uri = given.take_text(&path("claim-check-storage-uri"));
    let is_raw = given.take(&path("claim-check-raw-value")).unwrap_or(false);
    let (cause, remedy) = match (
        given.take_text(&path("large-message-handle-option")).as_deref(),
        uri,
    ) {
        (None | Some("none"), None) => return Ok(None),
        (None | Some("none"), Some(_)) => (
            "`claim-check-storage-uri` is set, but `large-message-handle-option` is not",
            "set that to \"claim-check\"",
        ),
        (Some("handle-key-only"), _) => (
            "`handle-key-only` would lose a large row's values, which only TiDB can read again",
            "set `large-message-handle-option` to \"claim-check\"",
        ),
        (_, None) => (
            "`claim-check` needs `claim-check-storage-uri`",
            "give it a directory or a store's URI",
        ),
        (_, Some(uri)) if matches!(protocol, Protocol::CanalJson(canal) if canal.tidb_extension) => {
            let store =
                StoreUri::parse(&uri).map_err(|error| error.at("`claim-check-storage-uri`"));
            return Ok(Some(ClaimCheck { store: store?, is_raw }));
        }
        _ => (
            "`claim-check` needs a message with room for a file's address",
            "use protocol=canal-json&enable-tidb-extension=true",
        ),
    };
    Err(Error::usage(cause, remedy))
}

impl fmt::Display for KafkaSink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.cluster, self.default_topic)
    }
}

#[cfg(all(test, feature = "kafka"))]
mod tests;
