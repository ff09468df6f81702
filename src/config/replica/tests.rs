use std::{fs, time::Duration};

use serde_json::json;

use super::*;
use crate::config::{Format, StoreUri, keys};

fn replica(json: Value) -> ReplicaConfig {
    serde_json::from_value(json).unwrap()
}

/// As the service does it.
fn load(json: Value) -> Result<FeedConfig> {
    FeedConfig::from_replica("lake", &replica(json).without_secrets()?, None)
}

/// All but the warnings.
fn effect(config: FeedConfig) -> String {
    format!("{:?}", FeedConfig { warnings: Vec::new(), ..config })
}

#[test]
fn what_ticdcs_clients_send_for_no_settings_means_the_defaults() {
    let sink = json!({
        "protocol": "", "schema_registry": "", "column_selectors": null, "dispatchers": [],
        "transaction_atomicity": "", "encoder_concurrency": 32, "terminator": "\r\n",
        "date_separator": "day", "enable_partition_separator": true, "file_index_width": 0,
        "enable_kafka_sink_v2": false, "only_output_updated_columns": false,
        "content_compatible": null, "advance_timeout": 150, "send-all-bootstrap-at-start": false,
        "csv": {"delimiter": ",", "quote": "\"", "null": "\\N", "binary_encoding_method": ""},
        "cloud_storage_config": {"worker_count": 0, "flush_interval": "", "file_size": 0},
        "kafka_config": {"large_message_handle": {"large_message_handle_compression": ""}},
        "mysql_config": {"max_multi_update_row_count": 40},
        "pulsar_config": {"tls-certificate-path": "/c", "basic-password": ""},
        "debezium": {"output_old_value": true, "include_start_ts": false},
    });
    let sent = json!({
        "memory_quota": 1u64 << 30, "case_sensitive": false, "check_gc_safe_point": true,
        "sync_point_interval": 600_000_000_000u64, "changefeed_error_stuck_duration": 1.8e12,
        "filter": {"rules": ["*.*"], "event_filters": null}, "mounter": {"worker_num": 16},
        "sink": sink, "scheduler": {"min_traffic_percentage": 0.8}, "of_a_later_version": null,
        "consistent": {"level": "none", "max_log_size": 64, "storage": "", "compression": ""},
        "synced_status": {"synced_check_interval": 0, "checkpoint_interval": 15},
    });
    assert_eq!(effect(load(sent).unwrap()), effect(load(json!({})).unwrap()));
}

#[test]
fn what_is_shown_can_be_sent_back_and_changes_nothing() {
    for given in [
        json!({}),
        json!({"memory-quota": "2MiB", "changefeed_error_stuck_duration": "500ms"}),
        json!({"sink": {"protocol": "parquet", "file_index_digit": 7}, "case_sensitive": false}),
        json!({"sink": {"cloud_storage_config": {"archive_uri": "", "flush_interval": 2e9}}}),
        json!({"routes": [{"matcher": ["a.*"], "target_schema": "b"}]}),
    ] {
        let stored = replica(given.clone()).without_secrets().unwrap();
        assert_eq!(replica(stored.shown()).without_secrets().unwrap(), stored);
        let again = load(stored.shown()).unwrap();
        assert_eq!(again.warnings, [""; 0], "{given}");
        assert_eq!(effect(again), effect(load(given).unwrap()));
    }
    let given = json!({"memory-quota": "2MiB", "catalog": {"glue": {}}});
    let shown = replica(given).without_secrets().unwrap().shown();
    assert_eq!(shown["memory_quota"], 2 << 20);
    assert_eq!(shown["changefeed_error_stuck_duration"], 1_800_000_000_000u64);
    assert_eq!(shown["sink"]["file_index_width"], 20);
    assert_eq!(shown["catalog"], json!({"glue": {}}));
}

#[test]
fn a_file_means_the_same_through_the_api_and_takes_its_rule_files_along() {
    let directory = tempfile::tempdir().unwrap();
    let [rules, file] = ["rules", "feed.toml"].map(|name| directory.path().join(name));
    fs::write(&rules, "shop.*\n").unwrap();
    let text = format!(
        "changefeed-error-stuck-duration = '1h30m'\nfilter.rules = ['@{}']\n\
         synced-status.checkpoint-interval = 7\n[sink]\nfile-index-digit = 6\ncsv.quote = ''\n\
         cloud-storage-config.archive-uri = ''",
        rules.display()
    );
    fs::write(&file, text).unwrap();
    let direct = FeedConfig::load("lake", Some(&file), None).unwrap();
    let sent = serde_json::to_value(ReplicaConfig::from_file(&file).unwrap()).unwrap();
    fs::write(&rules, "# none").unwrap();

    let loaded = load(sent).unwrap();
    assert!(matches!(&loaded.output.format, Format::Csv(csv) if csv.quote.is_none()));
    assert_eq!(loaded.synced.checkpoint_interval, Duration::from_secs(7));
    assert_eq!(effect(loaded), effect(direct));
    assert!(ReplicaConfig::from_file(&file).unwrap_err().cause().contains("there is no rule"));
    fs::write(&file, "\nfilter.ruls = []").unwrap();
    assert!(ReplicaConfig::from_file(&file).unwrap_err().cause().contains("line 2"));
}

#[test]
fn a_secret_is_stored_only_as_a_reference_even_under_a_key_that_is_ignored() {
    let secret_keys = keys::all().filter(|key| secret_references::is_secret(key.name));
    for key in secret_keys {
        for value in [json!("http://u:hunter@h"), json!(["hunter"]), json!(1234)] {
            let nest = |inner, name: &str| json!({name: inner});
            let given = key.path().rsplit('.').fold(value, nest);
            let refusal = replica(given).without_secrets().unwrap_err().to_string();
            assert!(refusal.contains(&key.path()) && !refusal.contains("hunter"), "{refusal}");
        }
    }
    let storage = "s3://b?access-key=me&secret-access-key=${env:CARGO_PKG_NAME}";
    let given = json!({"consistent": {"level": "eventual", "storage": storage}});
    assert_eq!(replica(given.clone()).without_secrets().unwrap(), replica(given.clone()));
    let StoreUri::S3(s3) = load(given).unwrap().redo.unwrap().store else { panic!() };
    assert_eq!(s3.secret_access_key.unwrap().expose(), "lakefeed");
}

#[test]
fn a_mistake_is_explained() {
    for (given, expected) in [
        (json!({"sink": {"protocl": "hunter"}}), "did you mean `sink.protocol`"),
        (json!({"sink": []}), "an object"),
        (json!({"masks": [1]}), "a list of objects"),
        (json!({"memory_quota": 1, "memory-quota": 2}), "given twice"),
        (json!({"memory_quota": -1}), "size in bytes"),
        (json!({"case_sensitive": "hunter"}), "true or false"),
        (json!({"changefeed_error_stuck_duration": 1800}), "with its unit"),
        (json!({"changefeed_error_stuck_duration": u64::MAX}), "with its unit"),
        (json!({"filter": {"rules": ["${env:A}.*"]}}), "where there is no secret"),
    ] {
        let message = load(given).unwrap_err().to_string();
        assert!(message.contains(expected) && !message.contains("hunter"), "{message}");
    }
}

#[test]
fn the_schema_has_the_json_names() {
    let schema = schemars::schema_for!(ReplicaConfig).to_value();
    let sink = &schema["properties"]["sink"]["properties"];
    assert_eq!(sink["file_index_width"]["type"], json!(["integer", "null"]));
    assert!(sink["column_selectors"]["items"]["properties"]["matcher"].is_object());
}
