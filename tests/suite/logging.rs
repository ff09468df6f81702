//! What goes to stderr, as text and as JSON.

use serde_json::Value;

use crate::{
    files::EXAMPLE,
    support::{Feed, Lake, Outcome, lakefeed},
};

/// Requires that each line is an object with a time, a level and a message.
#[track_caller]
pub fn json_lines(stderr: &str) -> Vec<Value> {
    let parse = |line| {
        let object: Value = serde_json::from_str(line).unwrap_or_else(|_| panic!("{stderr}"));
        object["timestamp"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
        assert!(object["level"].is_string() && object["message"].is_string(), "{line}");
        object
    };
    stderr.lines().map(parse).collect()
}

#[test]
fn the_level_chooses_which_lines_are_logged() {
    let levels_at = |level| {
        let lake = Lake::local();
        let feed = Feed::between(EXAMPLE, &lake.uri()).env("LAKEFEED_LOG_FORMAT", "json");
        let outcome = feed.args(&["--log-level", level]).catch_up();
        assert!(outcome.stdout.starts_with("Exported "), "{}", outcome.stdout);
        let lines = json_lines(&outcome.stderr);
        ["DEBUG", "INFO"].map(|level| lines.iter().any(|line| line["level"] == level))
    };
    assert_eq!(levels_at("debug"), [true, true]);
    assert_eq!(levels_at("INFO"), [false, true]);
    assert_eq!(levels_at("warn"), [false, false]);
}

#[test]
fn an_error_in_json_is_one_object_with_its_remedy() {
    let lake = Lake::local();
    let feed = Feed::between(EXAMPLE, &lake.uri());
    for (arguments, words) in [
        (&["--config", "absent.toml", "--log-format", "json"][..], "absent.toml"),
        (&["--log-format=json", "--log-level", "error", "--tz", "Mars"], "Mars"),
        // The parser refuses these before it has come to the format.
        (&["--no-such-flag", "--log-format", "JSON"], "--no-such-flag"),
        (&["mysql://feed:hunter2@db/", "--log-format=json"], "mysql://…"),
    ] {
        let stderr = feed.clone().args(arguments).try_catch_up().failed(2, &[]).stderr;
        let [error] = &json_lines(&stderr)[..] else { panic!("{stderr}") };
        assert_eq!(error["level"], "ERROR");
        assert!(error["message"].as_str().unwrap().contains(words), "{stderr}");
        assert!(error["remedy"].is_string() && !stderr.contains("hunter2"), "{stderr}");
    }
    let help = Outcome::of(&mut lakefeed(&["--log-format", "json", "run", "--help"])).succeeded();
    assert!(help.stdout.contains("--log-level") && help.stderr.is_empty());
    let quiet = feed.args(&["--log-level", "error", "--tz", "Mars"]);
    quiet.try_catch_up().refused(2, &["Mars"]);
}
