//! Masks: no true value gets into a lake, and the key is handled as a secret.

use std::{fs, path::Path};

use aws_lc_rs::hmac;
use tempfile::NamedTempFile;

use crate::{
    routing::replay,
    support::{Feed, Flavor, Lake, Server, on_servers},
};

const KEY: &str = "0123456789abcdef0123456789abcdef";
const OTHER_KEY: &str = "another key, and it is long enough";

fn mask(table: &str, columns: &str, method: &str) -> String {
    format!("[[masks]]\nmatcher = ['{table}']\ncolumns = [{columns}]\nmethod = '{method}'\n")
}

fn hashed(key: &str, text: &str) -> Option<String> {
    let mac = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()), text.as_bytes());
    Some(hex_simd::encode_to_string(mac, hex_simd::AsciiCase::Lower))
}

/// In any file, the feed's own too, as it is or in base64.
pub fn holds(path: &Path, text: &str) -> bool {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().any(|entry| holds(&entry.unwrap().path(), text));
    }
    let content = String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned();
    let in_base64 = |skipped: usize| {
        let whole_groups = &text[skipped..][..(text.len() - skipped) / 3 * 3];
        content.contains(&base64_simd::STANDARD.encode_to_string(whole_groups))
    };
    content.contains(text) || (0..3).any(in_base64)
}

on_servers!(masked_values_fit_their_columns_and_appear_nowhere: mysql84, mariadb);
fn masked_values_fit_their_columns_and_appear_nowhere(flavor: Flavor) {
    let (server, lake) = (Server::start(flavor, &[]), Lake::local());
    let config = [
        "[[routes]]\nmatcher = ['d.*']\ntarget-schema = 'copy'\n".to_owned(),
        mask("d.*", "'*id', 'price', 'born'", "hash"),
        mask("d.*", "'mail*', 'later'", "encrypt"),
        mask("d.*", "'note'", "redact"),
    ];
    let feed = Feed::new(&server, &lake).config(&config.concat()).env("LAKEFEED_MASK_KEY", KEY);
    feed.catch_up().failed(0, &["a restore cannot bring back [\"note\"]", "which are hashed"]);
    server.sql(
        "CREATE DATABASE d; USE d;
         CREATE TABLE user (id INT AUTO_INCREMENT PRIMARY KEY, mail VARCHAR(700) NOT NULL DEFAULT 'some-default',
             note TEXT NOT NULL, price DECIMAL(8,3) CHECK (price > 0), born DATETIME(3), n INT,
             short CHAR(1) AS (LEFT(mail, 1)) VIRTUAL, UNIQUE (mail), FULLTEXT (note), KEY (short));
         CREATE TABLE sale (no INT PRIMARY KEY, user_id INT, FOREIGN KEY (user_id) REFERENCES user (id));
         INSERT INTO user (mail, note, price, born) VALUES ('private@mail', 'private note', 1.5, '2001-02-03');
         INSERT INTO sale VALUES (1, 1), (2, NULL);
         ALTER TABLE user ADD later VARCHAR(9) NOT NULL DEFAULT 'a-default' AFTER id, MODIFY n BIGINT;
         ALTER TABLE user CHANGE mail mail2 VARCHAR(20) NOT NULL, DROP short, ADD KEY (later, n);
         ALTER TABLE sale DROP FOREIGN KEY sale_ibfk_1; ALTER TABLE sale ADD x INT FIRST, RENAME TO sales;
         XA START 'x'; INSERT INTO user (mail2, note) VALUES ('private@prepared', ''); XA END 'x'; XA PREPARE 'x'",
    );
    let log = feed.catch_up().stderr;
    assert!(!holds(lake.path(), "private") && !holds(lake.path(), KEY) && !log.contains(KEY));
    server.sql("XA COMMIT 'x'; UPDATE d.user SET n = 5 WHERE id = 1");
    feed.catch_up();

    let contents = lake.checked();
    assert!(!holds(lake.path(), "private"));
    assert!(
        contents.objects.values().all(|bytes| !String::from_utf8_lossy(bytes).contains("-default"))
    );
    let users = contents.current_rows("copy.user");
    let first = users.iter().find(|row| row[0] == hashed(KEY, "1")).unwrap();
    assert_eq!(
        first[3..],
        [None, hashed(KEY, "1.5"), hashed(KEY, "2001-02-03 00:00:00"), Some("5".into())]
    );
    assert_eq!((users.len(), &users[0][1]), (2, &users[1][1]));
    let sales = contents.current_rows("copy.sale");
    assert_eq!([&sales[0][1], &sales[1][1]], [&first[0], &None]);

    replay(&server, &contents, &["copy", "copy.user", "copy.sale", "copy.sales"]);
    for row in &users {
        let values =
            row.iter().map(|value| value.as_ref().map_or("NULL".into(), |v| format!("'{v}'")));
        let values = Vec::from_iter(values).join(",");
        server.sql(&format!("SET sql_log_bin = 0; INSERT INTO copy.user VALUES ({values})"));
    }
    let default = server.value("SELECT DEFAULT(later) FROM copy.user LIMIT 1");
    assert_eq!(Some(default), first[1]);
}

on_servers!(a_changed_key_or_mask_is_noticed: mysql84);
fn a_changed_key_or_mask_is_noticed(flavor: Flavor) {
    let (server, lake) = (Server::start(flavor, &[]), Lake::local());
    server.sql(
        "CREATE DATABASE d; USE d; CREATE TABLE t (id INT PRIMARY KEY, v TEXT); CREATE TABLE u LIKE t;
         INSERT INTO t VALUES (1, 'one'); INSERT INTO u VALUES (1, 'one')",
    );
    let hash = mask("d.t", "'v'", "hash");
    let feed = Feed::new(&server, &lake).config(&hash);
    feed.try_catch_up().refused(2, &["LAKEFEED_MASK_KEY"]);
    let refusal =
        feed.clone().env("LAKEFEED_MASK_KEY", "password1").try_catch_up().refused(2, &["32"]);
    assert!(!refusal.stderr.contains("password1"));
    let with = |masking: String| feed.clone().config(&format!("{hash}[masking]\n{masking}"));
    assert!(
        !with(format!("key-file = '{KEY}'"))
            .try_catch_up()
            .refused(2, &["key-file"])
            .stderr
            .contains(KEY)
    );
    with("key-env = 'MINE'".into()).env("MINE", KEY).catch_up();

    let file = NamedTempFile::new().unwrap();
    let path = file.path().display();
    let utf16 = format!("\u{feff}{KEY}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in
        [format!("\u{feff}{KEY}\r\n\r\n").into_bytes(), utf16, format!("{KEY}\n").into_bytes()]
    {
        fs::write(&file, saved).unwrap();
        with(format!("key-file = '{path}'")).catch_up();
    }
    let value = |table| lake.checked().current_rows(table).remove(0).remove(1);
    assert_eq!((value("d.t"), lake.checked().schema_files("d.t").len()), (hashed(KEY, "one"), 1));

    let changed = |feed: Feed| feed.env("LAKEFEED_MASK_KEY", OTHER_KEY);
    changed(feed.clone()).try_catch_up().refused(2, &["fingerprint", "LAKEFEED_PREVIOUS_MASK_KEY"]);
    let log = changed(with(format!("previous-key-files = ['{path}']"))).catch_up().stderr;
    assert!(log.contains("snapshot of `d`.`t`") && !log.contains("snapshot of `d`.`u`"), "{log}");
    assert_eq!(value("d.t"), hashed(OTHER_KEY, "one"));

    changed(feed.config(&(hash + &mask("d.u", "'v'", "redact")))).catch_up();
    assert_eq!(value("d.u"), None);
}

on_servers!(a_value_that_would_get_out_stops_the_feed: mysql84);
fn a_value_that_would_get_out_stops_the_feed(flavor: Flavor) {
    let server = Server::start(flavor, &[]);
    let create = "DROP DATABASE IF EXISTS d; CREATE DATABASE d; USE d;
        CREATE TABLE t (id INT PRIMARY KEY, mail VARCHAR(20), UNIQUE (mail))";
    let feed = |lake: &Lake, config: &str| {
        Feed::new(&server, lake).config(config).env("LAKEFEED_MASK_KEY", KEY)
    };
    server.sql(create);
    for (config, words) in [
        (mask("d.t", "'mail', 'phnoe'", "hash"), "'phnoe' in the mask"),
        (mask("d.tt", "'mail'", "hash"), "`d`.`t` has `mail` unmasked"),
        (mask("d.tt", "'ma*'", "hash"), "`d`.`t` has `mail` unmasked"),
        (mask("d.tt", "'/^mai/'", "hash"), "`d`.`t` has `mail` unmasked"),
        (mask("d.t", "'id'", "redact"), "the key column `id`"),
    ] {
        let lake = Lake::local();
        feed(&lake, &config).try_catch_up().refused(2, &[words]);
        assert!(lake.read().objects.is_empty());
    }
    let log = feed(&Lake::local(), &mask("d.later", "'*'", "hash")).catch_up().stderr;
    assert!(log.contains("matches no table that is known so far"), "{log}");

    let config = mask("d.t", "'mail'", "encrypt");
    for (statement, table, words) in [
        (
            "ALTER TABLE t RENAME COLUMN mail TO m",
            "t",
            "renamed to `d`.`t`.`m`, which is not masked",
        ),
        ("RENAME TABLE t TO u", "u", "renamed to `d`.`u`.`mail`"),
        ("ALTER TABLE t ADD m VARCHAR(20) AS (LOWER(mail)) STORED", "t", "`m` is not masked"),
        ("CREATE TABLE u (m VARCHAR(20), FOREIGN KEY (m) REFERENCES t (mail))", "t", "refers to"),
        (
            "CREATE TABLE _t_gho (id INT PRIMARY KEY, m VARCHAR(20)); RENAME TABLE t TO _t_del, _t_gho TO t",
            "t",
            "may be renamed",
        ),
    ] {
        server.sql(create);
        let (lake, rules) = (Lake::local(), "[filter]\nrules = ['d.*', '!d._*']\n");
        let first = feed(&lake, &format!("{config}{rules}"));
        first.catch_up();
        let column =
            if words.contains("`.`m`") || statement.contains("_gho") { "m" } else { "mail" };
        server.sql(&format!(
            "USE d; {statement}; INSERT INTO {table} (id, {column}) VALUES (1, 'private')"
        ));
        first.try_catch_up().refused(3, &[words]);
        let also = mask("d.*", "'m', 'mail'", "encrypt");
        feed(&lake, &format!("{config}{also}optional = true\n{rules}")).catch_up();
        assert_eq!(lake.checked().current_rows(&format!("d.{table}")).len(), 1, "{statement}");
        assert!(!holds(lake.path(), "private"), "{statement}");
    }

    // The copy that an online schema change fills is masked as its table is.
    server.sql(create);
    let lake = Lake::local();
    feed(&lake, &config).catch_up();
    server.sql("CREATE TABLE d._t_new LIKE d.t; INSERT INTO d._t_new VALUES (1, 'private')");
    feed(&lake, &config).catch_up();
    assert!(lake.checked().tables() == ["d._t_new"] && !holds(lake.path(), "private"));
}
