//! Files of canal-json messages.

use std::{fs, io::Write};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{FULL_CSV, NEW_YEAR, assert_same, from_path, message, statement, workload, write};
use crate::support::{Contents, Lake};

/// Without --until-caught-up, which files imply.
fn export(files: &[(&str, &[u8])]) -> Contents {
    let (directory, sink) = (TempDir::new().unwrap(), Lake::local());
    files.iter().for_each(|(name, bytes)| write(directory.path(), name, bytes));
    from_path(directory.path(), &sink).config(FULL_CSV).spawn().wait().succeeded();
    sink.checked()
}

#[test]
fn canals_messages_have_several_rows_and_only_the_changed_part_of_the_old_ones() {
    let rows = |a: Value, b: Value| json!([{"id": "1", "note": a}, {"id": "2", "note": b}]);
    let (before, after) = (rows("a".into(), Value::Null), rows("x".into(), "y".into()));
    let text = [
        message("t", "INSERT", NEW_YEAR, before, Value::Null),
        message("t", "QUERY", NEW_YEAR, Value::Null, Value::Null),
        message("t", "UPDATE", NEW_YEAR, after, json!([{"note": "a"}, {"note": null}])),
        message("t", "UPDATE", NEW_YEAR, json!([{"id": "3", "note": "y"}]), json!([{"id": "2"}])),
        statement(NEW_YEAR + 1000, "rename table t to u"),
        message("u", "DELETE", NEW_YEAR + 1000, json!([{"id": "1", "note": "x"}]), Value::Null),
    ];
    let found = export(&[("topic.log", text.concat().as_bytes())]);
    let line = |(op, nth, rest)| format!(r#""{op}","t","d",{},{rest}"#, (NEW_YEAR << 18) + nth);
    let expected = [
        ("I", 0, r#"false,1,"a""#),
        ("I", 0, r"false,2,\N"),
        ("D", 1, r#"true,1,"a""#),
        ("I", 1, r#"true,1,"x""#),
        ("D", 1, r"true,2,\N"),
        ("I", 1, r#"true,2,"y""#),
        ("D", 2, r#"false,2,"y""#),
        ("I", 2, r#"false,3,"y""#),
    ];
    assert_eq!(found.lines("d.t"), expected.map(line));
    assert_eq!((found.schema_files("d.u")[0].kind(), found.ids("u")), (14, vec![1]));
}

#[test]
fn ticdcs_messages_keep_their_commit_ts_and_bare_types_get_the_digits_of_their_values() {
    let ts = NEW_YEAR << 18 | 5;
    let row = |ts: u64, id: &str, cost: Value, at: Value| {
        let message = json!({
            "id": 0, "database": "d", "table": "t", "pkNames": ["id"], "isDdl": false,
            "type": "INSERT", "es": NEW_YEAR, "old": null, "_tidb": {"commitTs": ts},
            "mysqlType": {"b": "varbinary", "at": "datetime", "cost": "decimal", "id": "bigint unsigned"},
            "data": [{"id": id, "cost": cost, "at": at, "b": "\0ÿ"}],
        });
        format!("{message}\n")
    };
    let watermark = json!({"isDdl": false, "type": "TIDB_WATERMARK", "_tidb": {"watermarkTs": ts}});
    let text = [
        row(ts, "1", "1.50".into(), Value::Null),
        row(ts, "2", Value::Null, Value::Null),
        format!("{watermark}\n"),
        row(ts + 9, "18446744073709551615", "-0.25".into(), "2024-01-01 00:00:00.400".into()),
    ];
    let found = export(&[("topic.jsonl", text.concat().as_bytes())]);
    let line = |(ts, rest)| format!(r#""I","t","d",{ts},false,{rest},"AP8=""#);
    let last = r#"18446744073709551615,"-0.25","2024-01-01 00:00:00.400""#;
    assert_eq!(
        found.lines("d.t"),
        [(ts, r#"1,"1.50",\N"#), (ts, r"2,\N,\N"), (ts + 9, last)].map(line)
    );
    assert_eq!(found.schema_files("d.t").len(), 2);
}

#[test]
fn files_give_the_same_however_they_are_saved_and_split() {
    let expected = export(&[("all.json", workload(0..12).as_bytes())]);
    let saved = format!("\u{feff}\r\n{}", workload(0..4).replace('\n', "\r\n \t\r\n"));
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(workload(4..8).as_bytes()).unwrap();
    let found = export(&[
        ("part-2.JSON", saved.as_bytes()),
        ("part-9.json.gz", &packed.finish().unwrap()),
        ("part-10", workload(8..12).trim_end().as_bytes()),
        ("part-11.json", b""),
        ("README", b"Saved from the topic."),
    ]);
    assert_same(&found, &expected);
}

#[test]
fn a_bad_line_is_named_without_its_values_and_the_feed_goes_on_once_it_is_mended() {
    let (directory, sink) = (TempDir::new().unwrap(), Lake::local());
    let (file, good) = (directory.path().join("topic.json"), workload(0..2));
    let feed = from_path(&file, &sink);
    let insert = |row: Value| message("a", "INSERT", NEW_YEAR, json!([row]), Value::Null);
    for (bad, words) in [
        (r#"{"data":[{"id":"hunter"#.to_owned(), "not one whole JSON object"),
        (r#"{"op":"hunter"}"#.to_owned(), "no canal-json message"),
        (insert(json!({"id": "hunter", "note": null})), "`id` does not hold a value of type int"),
        (insert(json!({"id": "7"})), "it lacks `note`"),
        (message("a", "UPSERT", NEW_YEAR, json!([{"id": "7"}]), Value::Null), "`type`"),
        (insert(json!({"id": "7", "note": null})).replace("TEXT", "int, x int"), "type of `note`"),
    ] {
        fs::write(&file, format!("{good}\n{bad}")).unwrap();
        let outcome = feed.try_catch_up().refused(3, &["topic.json, line 7", words]);
        assert!(!outcome.stderr.contains("hunter"), "{}", outcome.stderr);
    }
    fs::write(&file, workload(0..6)).unwrap();
    feed.catch_up();
    assert_eq!(sink.checked().ids("a"), [0, 0, 2, 4]);

    fs::write(&file, workload(6..16)).unwrap();
    feed.try_catch_up().refused(3, &["topic.json no longer begins with"]);
    let utf16 =
        format!("\u{feff}{good}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    fs::write(&file, utf16).unwrap();
    assert!(feed.check().failed(1, &[]).stdout.contains("line 1: it is not UTF-8"));
}
