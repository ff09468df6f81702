//! Whole config files, loaded as a user's would be.

use std::{fs, time::Duration};

use proptest::{prelude::*, test_runner::RngSeed};

use super::{
    changes::Change,
    keys::{self, Key, Role},
    kind::Kind,
    *,
};
use crate::model::{ErrorKind, Result};

pub(super) fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

fn load(query: &str, file_contents: impl AsRef<[u8]>) -> Result<FeedConfig> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, file_contents).unwrap();
    FeedConfig::load(&format!("lake?{query}"), Some(file.path()), None)
}

/// A file that gives `key` this value, and its neighbours whatever they need.
fn file_with(key: Key, value: &str) -> String {
    let header = match key.table {
        "" => String::new(),
        table if keys::REPEATED.contains(&table) => format!("[[{table}]]\n"),
        table => format!("[{table}]\n"),
    };
    let required = keys::all()
        .filter(|other| other.table == key.table && other.name != key.name)
        .filter(|other| matches!(other.role, Role::Honoured { default: "", .. }))
        .map(|other| format!("{} = {}\n", other.name, sample_rules(other)));
    let switches = [("level", "'eventual'"), ("storage", "'/redo'")];
    let switches = switches.iter().filter(|(name, _)| *name != key.name);
    let switches = String::from_iter(switches.map(|(name, value)| format!("{name} = {value}\n")));
    let header = match (key.table, key.role) {
        _ if key.name == "archive-uri" => header + "file-expiration-days = 1\n",
        _ if key.name == "archive-expiration-days" => {
            header + "archive-uri = '/cold'\nfile-expiration-days = 1\n"
        }
        ("consistent", _) => header + &switches,
        ("consistent.memory-usage", Role::Honoured { .. }) => {
            format!("[consistent]\n{switches}{header}")
        }
        _ => header,
    };
    format!("{header}{}{} = {value}", String::from_iter(required), key.name)
}

fn sample_rules(key: Key) -> &'static str {
    if key.name == "columns" { "['a']" } else { "['a.b']" }
}

#[test]
fn each_honoured_key_has_its_documented_default_and_another_value_changes_the_config() {
    // The keys for servers are tried beside the sink URI.
    for key in keys::all().filter(|key| key.table != "sink.mysql-config" && key.name != "safe-mode")
    {
        let Role::Honoured { default, meaning } = key.role else { continue };
        // They are tried beside `KafkaSink`.
        if kafka::is_for_kafka(&key.path()) {
            continue;
        }
        if key.table == "catalog.glue" && !cfg!(feature = "glue") {
            let refusal = load("", file_with(key, default)).unwrap_err();
            assert!(refusal.cause().contains("built without the feature `glue`"));
            continue;
        }
        // Neither does anything without the other; the suite's tests of the log cover both.
        if key.table == "consistent" && matches!(key.name, "level" | "storage") {
            continue;
        }
        // They name what is outside the file, so the suite's tests of masking try them.
        if key.table == "masking" {
            continue;
        }
        let query = match key.table {
            "sink.parquet" => "protocol=parquet",
            _ if meaning.starts_with("canal-json") => "protocol=canal-json",
            _ => "",
        };
        let context = match (key.table, key.name) {
            (_, "force-replicate") => "ignore-ineligible-table = true",
            ("catalog.glue", _) => "sink.layout = 'hive'",
            _ => "",
        };
        let loaded = |file: &str| {
            let config = load(query, format!("{context}\n{file}")).unwrap();
            assert_eq!(config.warnings, [""; 0], "{file}");
            format!("{config:?}")
        };
        let given = file_with(key, if default.is_empty() { sample_rules(key) } else { default });
        // An empty archive-uri also says that a lake's archive is given up.
        if !default.is_empty() && key.name != "archive-uri" {
            let (without, _) = given.rsplit_once('\n').unwrap_or_default();
            assert_eq!(loaded(&given), loaded(without), "{given}");
        }
        let other = match key.kind {
            Kind::Bool => (default == "false").to_string(),
            Kind::Count(..) if key.table.starts_with("consistent") => "77".to_owned(),
            Kind::Count(..) if key.name == "archive-expiration-days" => "77".to_owned(),
            Kind::Count(min, _) => min.max(if default == "1" { 2 } else { 1 }).to_string(),
            Kind::Numbers => "[7]".to_owned(),
            Kind::Bytes(..) => "'3MiB'".to_owned(),
            Kind::Millis(..) => "'1m7s'".to_owned(),
            Kind::Choice(_) if key.path() == "sink.compression" => "'GZIP'".to_owned(),
            Kind::Text if key.name.ends_with("cron-spec") => "'@hourly'".to_owned(),
            Kind::Text if key.name == "endpoint" => "'http://127.0.0.1:1'".to_owned(),
            Kind::Text if key.table == "catalog.glue" => "'other'".to_owned(),
            Kind::Choice(choices) => format!("'{}'", choices[1].to_uppercase()),
            Kind::Text => "'|'".to_owned(),
            _ if key.name == "archive-base-images" => "['Weekly: 90']".to_owned(),
            _ if key.name == "columns" => "['c']".to_owned(),
            _ => "['c.d']".to_owned(),
        };
        let caps_threads = matches!(key.name, "worker-num" | "encoder-concurrency");
        let changed = file_with(key, &other);
        let stored = |file: &str| {
            let FeedConfig { selection, output, .. } =
                load(query, format!("{context}\n{file}")).unwrap();
            crate::lake::Settings { selection, output }
        };
        let begins_versions = stored(&changed).needs_new_versions_after(&stored(&given));
        assert_eq!(key.on_change().0 == Change::NewVersion, begins_versions, "{changed}");
        if caps_threads {
            assert_eq!(load("", changed).unwrap().threads, 1);
        } else {
            assert_ne!(loaded(&changed), loaded(&given), "{changed}");
        }
    }
}

#[test]
fn a_key_with_no_meaning_gets_one_warning_and_a_missing_feature_is_an_error_only_when_on() {
    for key in keys::all() {
        let with = |value| load("", file_with(key, value));
        match key.role {
            Role::Ignored { why } => {
                let expected = format!("ignoring `{}`: {why}", key.path());
                assert_eq!(with("'hunter'").unwrap().warnings, [expected]);
            }
            Role::NotBuilt { off, feature } => {
                // A dispatcher's matcher gets a warning of its own.
                let warns = |value: &&'static str| {
                    with(value).unwrap().warnings.concat().contains(key.name)
                };
                assert!(!off.iter().any(warns));
                assert!(with("7").unwrap_err().cause().contains(feature));
            }
            Role::Honoured { .. } => {}
        }
    }
}

#[test]
fn a_changefeed_file_loads_unchanged() {
    let file = r#"
        changefeed-error-stuck-duration = 5400000000000
        enable-sync-point = false
        bdr-mode = false
        [filter]
        rules = ['*.*', ' !test.* ', '# a comment', '']
        ignore-txn-start-ts = []
        [sink]
        protocol = ""
        terminator = ''
        dispatchers = [{matcher = ['a.*'], topic = "t"}, {matcher = ['b.*'], partition = "ts"}]
        column-selectors = [{matcher = ['a.t'], columns = ["*", "!b"]}]
        delete-only-output-handle-key-columns = false
        [sink.pulsar-config]
        oauth2.oauth2-private-key = "hunter"
        [sink.cloud-storage-config]
        file-size = 1_048_576
        file-expiration-days = 0
        [consistent]
        level = "none"
    "#;
    let config = load("", file).unwrap();
    assert_eq!(config.error_stuck_duration, Duration::from_mins(90));
    assert_eq!(config.selection.rules, ["*.*", "!test.*"]);
    assert_eq!((config.output.terminator.as_str(), config.flush.file_size), ("\r\n", 1 << 20));
    assert_eq!(config.output.column_selectors[0].columns, ["*", "!b"]);
    assert_eq!(
        config.warnings,
        [
            "ignoring `sink.delete-only-output-handle-key-columns`: it applies to another protocol",
            "ignoring `sink.dispatchers.matcher`, `sink.dispatchers.partition`, \
             `sink.dispatchers.topic`: it applies to the Kafka sink",
            "ignoring `bdr-mode`, `enable-sync-point`: only a TiDB cluster has a use for it",
            "ignoring `sink.pulsar-config.oauth2.oauth2-private-key`: there is no Pulsar sink",
        ]
    );
}

#[test]
fn the_uri_beats_the_file() {
    let file = "[sink]\nprotocol = 'simple'\nonly-output-updated-columns = true\n\
                cloud-storage-config = {flush-interval = '9s', worker-count = 3}";
    let query = "protocol=canal-json&only-output-updated-columns=false&flush-interval=100ms";
    let config = load(query, file).unwrap();
    assert_eq!(config.output.format, Format::CanalJson(CanalOptions::default()));
    assert_eq!((config.flush.interval.as_millis(), config.flush.worker_count), (100, 3));
}

#[test]
fn a_mistake_is_explained_without_repeating_a_value() {
    for (query, file, expected) in [
        ("", "\n[sink]\nprotocl = 'hunter'", "line 3: unknown key `sink.protocl`"),
        ("", "[sink]\nprotocl = 'hunter'", "did you mean `sink.protocol`?"),
        ("", "[sink]\nflush-interval = '1s'", "`sink.cloud-storage-config.flush-interval`?"),
        ("", "[sink]\nmemory-quota = 1", "above the first [table]"),
        ("", "[filters]", "did you mean `filter`?"),
        ("", "CASE_SENSITIVE = true", "did you mean `case-sensitive`?"),
        ("", "[sink.kafka-config]\nsasl-pasword = 'hunter'", "sasl-password"),
        ("", "\n\ntoken = hunter", "line 3: this is not valid TOML"),
        ("", "token = \"hunter\\q", "not valid TOML"),
        ("", "[sink]\nprotocol\u{a0}= 'csv'", "no-break space"),
        ("", "[sink]\nprotocol = “csv”", "curly quotes"),
        ("", "[sink]\rprotocol = 'csv'\r", "LF or CRLF"),
        ("", "```toml\n[sink]\n```", "remove the lines of ```"),
        ("", "sink.file-index-digit = '6'", "without quotes"),
        ("", "case-sensitive = 'hunter'", "true or false"),
        ("", "memory-quota = 256", "less than 1MiB"),
        ("", "memory-quota = -1", "size in bytes"),
        ("", "sink = 1", "write it as [sink]"),
        ("", "[filter.event-filters]", "write it as [[filter.event-filters]]"),
        ("", "[[filter.event-filters]]", "filter.event-filters.matcher: there is no rule"),
        ("", "filter.rules = 'a.b'", "a list of strings"),
        ("", "filter.rules = ['shop']", "filter.rules: in the rule 'shop'"),
        ("", "sink.file-index-digit = 5", "from 6 to 20"),
        ("", "sink.cloud-storage-config.flush-interval = 5", "with its unit"),
        ("", "sink.csv.quote = 'é'", "one ASCII character"),
        ("", "sink.csv.delimiter = '\"'", "or the quote"),
        ("", "sink.csv.delimiter = ''", "one to three bytes"),
        ("", "consistent.level = 'eventual'", "`consistent.storage` is not set"),
        ("", "consistent.level = 'eventuall'", "one of `none`, `eventual`"),
        (
            "",
            "consistent = {level = 'eventual', storage = '/r', flush-interval = 2}",
            "less than 50",
        ),
        ("protocol=hunter", "", "`csv`, `canal-json`"),
        ("flush-interval=99ms", "", "from 100ms to 10m"),
        ("file-size=1023", "", "from 1KiB to 512MiB"),
        ("file-size=99999999999TiB", "", "from 1KiB to 512MiB"),
        ("worker-count=513", "", "from 1 to 512"),
        ("use-table-id-as-path=true", "", "not supported yet"),
    ] {
        let error = load(query, file).unwrap_err();
        let message = error.to_string();
        assert!(message.contains(expected) && !message.contains("hunter"), "{file}: {message}");
        assert_eq!(error.kind(), ErrorKind::Usage);
    }
}

#[test]
fn settings_that_are_hardly_ever_meant_get_a_warning() {
    for (file, expected) in [
        ("filter.rules = ['!tmp.*']", "only excludes"),
        (r"sink.terminator = '\n'", "real backslash"),
        ("sink.csv.null = 'a,b'", "holds a separator"),
        ("synced-status.synced-check-interval = '5m'", "the default holds"),
    ] {
        assert!(load("", file).unwrap().warnings.concat().contains(expected), "{file}");
    }
}

#[test]
fn files_load_as_editors_save_them() {
    let rules = tempfile::NamedTempFile::new().unwrap();
    fs::write(&rules, "\u{feff}# ours\r\nshop.*\r\n\r\n  !shop.é\r\n").unwrap();
    let text = format!("\u{feff}[filter]\r\nrules = ['@{}', 'a.b']\r\n", rules.path().display());
    let utf16 = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    for bytes in [text.as_bytes(), &utf16] {
        assert_eq!(load("", bytes).unwrap().selection.rules, ["shop.*", "!shop.é", "a.b"]);
    }
    assert!(load("", b"# caf\xe9").unwrap_err().cause().contains("not UTF-8"));
    fs::write(&rules, "@more").unwrap();
    assert!(load("", text).unwrap_err().cause().contains("names another rule file"));
}

#[test]
fn a_time_zone_is_a_name_or_an_offset() {
    let zone = |name| FeedConfig::load("lake", None, Some(name)).map(|config| config.output);
    assert_eq!(zone("asia/tokyo").unwrap().time_zone, "Asia/Tokyo");
    let offset = zone("-03:30").unwrap().zone().unwrap().to_fixed_offset().unwrap();
    assert_eq!(offset.seconds(), -12_600);
    for bad in ["", "Mars/Olympus", "+25:00", "+-1:00", "é"] {
        assert!(zone(bad).unwrap_err().remedy().contains("--tz"), "{bad}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_value_of_any_key_loads_or_is_a_usage_error(
        key in prop::sample::select(Vec::from_iter(keys::all().filter(|key| !matches!(key.kind, Kind::Any)))),
        value in r"-?[0-9]{1,21}|'-?[0-9.]{0,20}(h|ms|GiB)?'|\[?'\PC{0,4}'\]?|\[\{\}\]|nan",
    ) {
        if let Err(error) = load("", file_with(key, &value)) {
            prop_assert_eq!(error.kind(), ErrorKind::Usage);
        }
    }
}
