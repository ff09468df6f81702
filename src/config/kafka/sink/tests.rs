use super::*;
use crate::config::{FeedConfig, Sasl, SinkUri, kind::Kind};

fn load(uri: &str, toml: &str) -> Result<FeedConfig> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, toml).unwrap();
    FeedConfig::load(uri, Some(file.path()), None)
}

fn sink(uri: &str, toml: &str) -> KafkaSink {
    let config = load(uri, toml).unwrap();
    assert_eq!(config.warnings, [""; 0], "{toml}");
    let SinkUri::Kafka(sink) = config.sink else { panic!("{uri} is not taken for Kafka") };
    *sink
}

#[test]
fn each_key_has_its_documented_default_and_a_switch_or_a_number_has_an_effect() {
    for key in keys::all().filter(|key| is_for_kafka(&key.path())) {
        let Role::Honoured { default, .. } = key.role else { continue };
        let uri = match key.path() {
            path if path.contains("dispatchers") || path.contains("registry") => continue,
            path if path.contains("debezium") => "kafka://k/t?protocol=debezium",
            path if path.contains("avro") => {
                "kafka://k/t?protocol=avro&enable-tidb-extension=true&schema-registry=http://r"
            }
            _ if key.name == "insecure-skip-verify" => "kafka+ssl://k/t?protocol=canal-json",
            _ if key.name == "claim-check-raw-value" => {
                "kafka://k/t?protocol=canal-json&enable-tidb-extension=true&\
                 large-message-handle-option=claim-check&claim-check-storage-uri=/large"
            }
            _ => "kafka://k/t?protocol=canal-json",
        };
        let with = |value: &str| format!("{:?}", sink(uri, &format!("{} = {value}", key.path())));
        if key.name != "sasl-mechanism" {
            assert_eq!(with(default), format!("{:?}", sink(uri, "")), "{}", key.name);
        }
        let other = match key.kind {
            Kind::Bool => (default == "false").to_string(),
            Kind::Count(..) | Kind::Bytes(..) => "7777".to_owned(),
            Kind::Millis(..) => "'7s'".to_owned(),
            _ => continue,
        };
        assert_ne!(with(&other), with(default), "{}", key.name);
    }
}

#[test]
fn the_uri_beats_the_file_and_no_secret_is_shown() {
    let toml = "[sink]\nprotocol = 'debezium'\n[sink.kafka-config]\ncompression = 'gzip'\n\
        partition-num = 2\nrequired-acks = -1\nsasl-mechanism = 'OAUTHBEARER'\n\
        sasl-oauth-client-id = 'me'\nsasl-oauth-client-secret = 'aHVudGVy'\n\
        sasl-oauth-token-url = 'https://login/token'\nsasl-oauth-scopes = ['a', 'b']";
    let found = sink("KAFKA://one, [::1]:9/t/?compression=LZ4&protocol=canal-json", toml);
    assert_eq!(found.to_string(), "kafka://one:9092,[::1]:9/t");
    assert_eq!((found.compression.as_str(), found.partitions), ("lz4", Some(2)));
    assert!(matches!(found.protocol, Protocol::CanalJson(_)));
    assert!(!format!("{found:?}").contains("hunter"));
    let Some(Sasl::Oauth(client)) = found.cluster.sasl else { panic!("no OAuth") };
    assert_eq!((client.secret.expose(), &*client.form[1].1), ("hunter", "a b"));
}

#[test]
fn a_mistake_is_explained_without_repeating_a_secret() {
    let dispatcher = |rest| format!("[[sink.dispatchers]]\nmatcher = ['*.*']\n{rest}");
    let canal = "kafka://k/t?protocol=canal-json";
    for (uri, toml, words) in [
        ("kafka://k/t", "", "needs a `protocol`"),
        ("kafka://k?protocol=avro", "", "not the name of a topic"),
        ("kafka://me:hunter@k/t", "", "sasl-user"),
        ("lake?protocol=avro", "", "for the Kafka sink"),
        ("kafka://k/t?protocol=avro", "", "needs a schema registry"),
        ("kafka://k/t?protocol=avro&schema-registry=me:hunter", "", "wrong form"),
        (&format!("{canal}&enable-tsl=true"), "", "did you mean `enable-tls`"),
        (&format!("{canal}&sasl-password=hunter"), "", "without `sasl-mechanism`"),
        (&format!("{canal}&sasl-mechanism=gssapi"), "", "Kerberos"),
        (&format!("{canal}&required-acks=1"), "", "set it to -1"),
        (&format!("{canal}&large-message-handle-option=handle-key-only"), "", "would lose"),
        (canal, &dispatcher("topic = '{table}_{schema}'"), "{schema} comes before"),
        (canal, &dispatcher("topic = 'a b'"), "`sink.dispatchers.topic`"),
        (canal, &dispatcher("partition = 'columns'"), "`columns`"),
        (canal, &dispatcher("partition = 'hash'"), "`index-value`"),
        (
            "kafka://k/t?protocol=avro&schema-registry=http://r",
            &dispatcher("topic = '{schema}'"),
            "both {schema} and {table}",
        ),
    ] {
        let message = load(uri, toml).unwrap_err().to_string();
        assert!(message.contains(words) && !message.contains("hunter"), "{uri}: {message}");
    }
}
