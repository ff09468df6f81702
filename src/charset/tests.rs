//! Compares every conversion with a server's, and generates `corrections.txt` from one.

use std::collections::BTreeMap;

use super::{
    decode_text,
    table::{nearest, uncorrected},
};
use crate::{
    generated::assert_current,
    model::{Charset, big_endian},
    test_server::{Flavor, Server, on_each_server},
};

const HEADING: &str = "\
# The codes that MySQL reads differently from encoding_rs, generated from a server by tests.rs.
# After the charset's name, CODE=POINT gives a code's character, FIRST-LAST=POINT gives a run of
# codes a run of characters, and ? in place of a point means none. All numbers are hexadecimal.
";

/// Every code of one or two bytes that a column can hold, and ranges of longer ones, with the
/// text that SELECT shows for each.
fn conversions(server: &Server, charset: Charset) -> BTreeMap<Vec<u8>, Vec<u8>> {
    let name = charset.name();
    let pairs = |code: &str, condition: &str| {
        format!(" UNION ALL SELECT CONCAT({code}) FROM d.bytes a, d.bytes b WHERE {condition}")
    };
    let mut codes = "SELECT byte code FROM d.bytes".to_owned();
    if charset.max_char_bytes() > 1 && name != "utf32" {
        codes += &pairs("a.byte, b.byte", "a.byte >= x'80' OR a.byte < x'04'");
    }
    codes += &match name {
        "eucjpms" | "ujis" => pairs("x'8F', a.byte, b.byte", "a.byte >= x'80'"),
        "utf8mb3" => pairs("x'E2', a.byte, b.byte", "a.byte >= x'80'"),
        "utf8mb4" => pairs("x'F09F', a.byte, b.byte", "a.byte >= x'80'"),
        "utf16" => pairs("x'D83D', a.byte, b.byte", "a.byte >= x'D0'"),
        "utf16le" => pairs("x'3DD8', b.byte, a.byte", "a.byte >= x'D0'"),
        "utf32" => pairs("x'00', a.byte, x'20', b.byte", "a.byte <= x'11'"),
        // All of the basic plane, the first and last of the others, and some beyond them.
        "gb18030" => " UNION ALL SELECT CONCAT(a.byte, b.byte, c.byte, e.byte)
            FROM d.bytes a, d.bytes b, d.bytes c, d.bytes e
            WHERE a.byte IN (x'81', x'82', x'83', x'84', x'90', x'E3') AND c.byte > x'80'
                AND b.byte BETWEEN x'30' AND x'39' AND e.byte BETWEEN x'30' AND x'39'"
            .to_owned(),
        _ => String::new(),
    };
    let rows = server.query_bytes(&format!(
        "SET sql_mode = '', max_error_count = 0;
         CREATE TEMPORARY TABLE d.t (code VARBINARY(4), text VARCHAR(2) CHARSET {name}) ENGINE MEMORY;
         INSERT INTO d.t SELECT code, code FROM ({codes}) codes;
         SELECT code, text FROM d.t WHERE HEX(text) = HEX(code)"
    ));
    rows.into_iter().filter_map(|mut row| Some((row[0].take()?, row[1].take()?))).collect()
}

/// The lines of `corrections.txt` for one charset.
fn corrections(charset: Charset, conversions: &BTreeMap<Vec<u8>, Vec<u8>>) -> String {
    let (scheme, encoding) = nearest(charset);
    let whole_codes = conversions.iter().filter(|(code, _)| scheme.code_length(code) == code.len());
    let by_value: BTreeMap<_, _> = whole_codes.map(|pair| (big_endian(pair.0), pair)).collect();
    let (mut runs, mut is_open) = (Vec::<(u64, u64, Option<u64>)>::new(), false);
    for (value, (code, text)) in by_value {
        let character = str::from_utf8(text).unwrap().chars().next();
        let character = character.filter(|&character| character != '?' || code == b"?");
        let (point, differs) = (character.map(u64::from), character != uncorrected(encoding, code));
        // A run of no character may span gaps, though not so wide that loading it would be slow.
        let extends = |&(first, last, start): &(u64, u64, Option<u64>)| match start {
            Some(start) => value == last + 1 && point == Some(start + value - first),
            None => point.is_none() && value - last < 256,
        };
        match runs.last_mut().filter(|run| is_open && extends(run)) {
            Some(run) if differs => run.1 = value,
            Some(_) => {}
            None => {
                runs.extend(differs.then_some((value, value, point)));
                is_open = differs;
            }
        }
    }
    let mut lines: Vec<String> = Vec::new();
    for (first, last, point) in runs {
        let last = if last > first { format!("-{last:X}") } else { String::new() };
        let entry = format!(" {first:X}{last}={}", point.map_or("?".into(), |p| format!("{p:X}")));
        match lines.last_mut().filter(|line| line.len() + entry.len() <= 100) {
            Some(line) => *line += &entry,
            None => lines.push(charset.name().to_owned() + &entry),
        }
    }
    lines.into_iter().map(|line| line + "\n").collect()
}

on_each_server!(every_charset_converts_as_the_server_does);
fn every_charset_converts_as_the_server_does(flavor: Flavor) {
    let server = Server::start(flavor, &[]);
    let bytes: Vec<_> = (0..=255).map(|byte| format!("(x'{byte:02X}')")).collect();
    server.sql(&format!(
        "CREATE DATABASE d; CREATE TABLE d.bytes (byte BINARY(1)); INSERT INTO d.bytes VALUES {}",
        bytes.join(",")
    ));
    let (mut generated, mut differences) = (HEADING.to_owned(), Vec::new());
    for row in
        server.query("SELECT character_set_name FROM information_schema.character_sets ORDER BY 1")
    {
        let charset = Charset::named(&row[0]).expect(&row[0]);
        if charset == Charset::BINARY {
            continue;
        }
        let conversions = conversions(&server, charset);
        assert!(conversions.len() >= 128, "{charset:?}");
        if !row[0].starts_with("utf") && row[0] != "ucs2" {
            generated += &corrections(charset, &conversions);
        }
        let wrong = conversions.iter().filter_map(|(code, text)| {
            // Servers pass a surrogate on as it is, but it is not UTF-8.
            let (ours, theirs) = (decode_text(charset, code), str::from_utf8(text).unwrap_or("?"));
            (ours != theirs).then(|| format!("{} {code:02X?}: {ours:?}, not {theirs:?}", row[0]))
        });
        differences.extend(wrong.take(5));
    }
    if flavor == Flavor::Mysql84 {
        assert_current("src/charset/corrections.txt", &generated);
    }
    assert!(differences.is_empty(), "{differences:#?}");
}
