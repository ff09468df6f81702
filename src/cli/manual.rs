//! Holds the commands and configs of the manual, of `examples/` and of `--help` to the real
//! parsers. Nothing is run, so no example's host is reached.

use std::{collections::HashMap, fs, sync::LazyLock};

use clap::{ArgMatches, Command, CommandFactory, error::ErrorKind};
use regex::{Captures, Regex};
use tempfile::NamedTempFile;

use super::Cli;
use crate::{
    config::{FeedConfig, KafkaCluster, SourceUri, StoreUri},
    test_pages::{Page, in_repository},
};

/// One word of a shell command.
const WORD: &str = r#"(?:'[^']*'|"[^"]*"|\$\([^)]*\)|[^\s|;&()<>'"\#])+"#;
/// For the variables that pages leave to the reader. Any other is taken for a directory.
const VARIABLES: [(&str, &str); 4] = [
    ("SOURCE", "mysql://feed@db/"),
    ("NEW", "mysql://feed@new-db/"),
    ("TARGET", "mysql://copier@standby/"),
    ("TIME", "2026-01-31T08:00:00Z"),
];
const SINKS: [&str; 4] = [
    "s3://lake/shop",
    "mysql://standby/",
    "kafka://broker:9092/shop?protocol=canal-json&enable-tidb-extension=true",
    "kafka://broker:9092/shop?protocol=avro",
];

/// An assignment, or `lakefeed` where a command can begin.
static STATEMENT: LazyLock<Regex> = LazyLock::new(|| {
    let assignment = format!(r"^(?:export )?(?<name>\w+)=(?<value>{WORD}) *(?:#.*)?$");
    let start = r"(?:^ *(?:\$ |#   )?|[|;&({] *|^ExecStart=\S*/)";
    let command = format!(r"{start}(?:\w+={WORD} +)*lakefeed(?<arguments>(?: +{WORD})+)");
    Regex::new(&format!("(?m){assignment}|{command}")).unwrap()
});

/// The arguments of each `lakefeed` in a script, as a shell would give them.
fn commands(script: &str) -> Vec<Vec<String>> {
    static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        [r"\\\n#?", WORD, r#"'([^']*)'|"([^"]*)"|([^'"]+)"#, r"\$\{?(\w+)\}?|\$\([^)]*\)"]
            .map(|pattern| Regex::new(pattern).unwrap())
    });
    let [continuation, word, part, variable] = &*PATTERNS;
    let mut values = HashMap::from(VARIABLES.map(|(name, value)| (name, value.to_owned())));
    let (script, mut found) = (continuation.replace_all(script, " "), Vec::new());
    for statement in STATEMENT.captures_iter(&script) {
        // What a command prints is taken for a number, such as a port or a ts.
        let value = |used: &Captures| {
            used.get(1)
                .map_or("1", |name| values.get(name.as_str()).map_or("lake", |v| v))
                .to_owned()
        };
        let unquoted = |part: &Captures| match (part.get(1), part.get(2).or(part.get(3))) {
            (_, Some(text)) => variable.replace_all(text.as_str(), value).into_owned(),
            (text, None) => text.unwrap().as_str().to_owned(),
        };
        let expand = |text: &str| part.replace_all(text, unquoted).into_owned();
        if let Some(arguments) = statement.name("arguments") {
            let words = word.find_iter(arguments.as_str()).map(|word| expand(word.as_str()));
            found.push(words.filter(|word| word != "$@").collect());
        } else {
            let value = expand(&statement["value"]);
            values.insert(statement.name("name").unwrap().as_str(), value);
        }
    }
    found
}

/// Stands in for the keys and passwords that examples keep in `/etc/lakefeed`, or refer to.
struct Secrets {
    file: NamedTempFile,
    path: Regex,
    reference: Regex,
}

impl Secrets {
    fn new() -> Self {
        Self {
            file: file_with(&"a".repeat(64)),
            path: Regex::new(r"/etc/lakefeed/[\w./-]+").unwrap(),
            reference: Regex::new(r"\$\{(env|file):[^}]+\}").unwrap(),
        }
    }

    fn put_into(&self, text: &str) -> String {
        let text = self.reference.replace_all(text, "aaaa");
        self.path.replace_all(&text, self.file.path().to_str().unwrap()).into_owned()
    }
}

fn file_with(text: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    file
}

fn parse(arguments: &[String]) -> Result<ArgMatches, clap::Error> {
    let arguments = arguments.iter().map(String::as_str);
    Cli::command().try_get_matches_from(["lakefeed"].into_iter().chain(arguments))
}

fn load(sink: &str, toml: &str) -> Result<(), String> {
    let config = FeedConfig::load(sink, Some(file_with(toml).path()), None);
    match &config.map_err(|error| error.to_string())?.warnings[..] {
        [] => Ok(()),
        warnings => Err(warnings.join("; ")),
    }
}

fn check_command(arguments: &[String], secrets: &Secrets) -> Result<(), String> {
    let parsed = match parse(arguments) {
        Err(error) if !error.use_stderr() => return Ok(()),
        parsed => parsed.map_err(|error| error.to_string())?,
    };
    let levels = std::iter::successors(Some(&parsed), |level| Some(level.subcommand()?.1));
    for (level, flag) in levels.flat_map(|level| level.ids().map(move |id| (level, id.as_str()))) {
        for value in level.try_get_raw(flag).ok().flatten().into_iter().flatten() {
            let uri = secrets.put_into(value.to_str().unwrap());
            match flag {
                "source_uri" => drop(SourceUri::parse(&uri, None).map_err(|e| e.to_string())?),
                "kafka_uri" => drop(KafkaCluster::parse(&uri).map_err(|e| e.to_string())?),
                "sink_uri" | "storage" | "target_uri" => load(&uri, "")?,
                "archive_uri" | "dead_letter_uri" | "redo" | "state" => {
                    drop(StoreUri::parse(&uri).map_err(|error| error.to_string())?);
                }
                _ => {}
            }
        }
    }
    Ok(())
}

fn help_texts(command: &Command) -> Vec<(String, String)> {
    let name = format!("the help of {}", command.get_name());
    let own = command.get_after_help().map(|text| (name, text.to_string()));
    own.into_iter().chain(command.get_subcommands().flat_map(help_texts)).collect()
}

fn examples(pattern: &str) -> impl Iterator<Item = (String, String)> {
    let read = |path| fs::read_to_string(in_repository(path)).unwrap();
    Page::find(pattern).into_iter().map(move |path| (path.display().to_string(), read(path)))
}

#[test]
fn every_command_that_is_shown_is_accepted() {
    let mut scripts = help_texts(&Cli::command());
    scripts.extend(["examples/*.toml", "examples/*.service"].into_iter().flat_map(examples));
    for page in Page::all() {
        let code = ["sh", "console", "ini"].map(|language| page.code(language).concat());
        scripts.push((page.path.display().to_string(), code.concat()));
    }
    let (secrets, mut count, mut faults) = (Secrets::new(), 0, Vec::new());
    for (place, script) in &scripts {
        for arguments in commands(script) {
            count += 1;
            let fault = check_command(&arguments, &secrets).err();
            faults.extend(fault.map(|fault| format!("{place}: {arguments:?}: {fault}")));
        }
    }
    assert!(count > 80 && faults.is_empty(), "of {count} commands:\n{}", faults.join("\n"));
}

/// Prose may leave out required flags, and has placeholders for values.
#[test]
fn every_command_and_flag_that_prose_names_exists() {
    let (span, mut count, mut faults) =
        (Regex::new("`(lakefeed\\s[^`]*)`").unwrap(), 0, Vec::new());
    for page in Page::all() {
        for found in span.captures_iter(&page.prose()) {
            for arguments in commands(&found[1].replace('\n', " ").replace(['…', '\\'], "")) {
                count += 1;
                let kind = parse(&arguments).err().map(|error| error.kind());
                if matches!(kind, Some(ErrorKind::InvalidSubcommand | ErrorKind::UnknownArgument)) {
                    faults.push(format!("{}: {}", page.path.display(), &found[0]));
                }
            }
        }
    }
    assert!(count > 30 && faults.is_empty(), "of {count} commands:\n{}", faults.join("\n"));
}

#[test]
fn every_config_that_is_shown_loads_without_a_warning_for_some_sink() {
    let mut configs = Vec::from_iter(examples("examples/*.toml"));
    for page in Page::all() {
        let place = page.path.display().to_string();
        configs.extend(page.code("toml").into_iter().map(|toml| (place.clone(), toml)));
    }
    assert!(configs.len() > 15);
    let secrets = Secrets::new();
    for (place, toml) in configs {
        // Glue takes the Hive layout, which a page may give in the URI.
        let hive = format!("{}?protocol=parquet&layout=hive", SINKS[0]);
        let sinks = SINKS.into_iter().chain([hive.as_str()]);
        let outcomes = Vec::from_iter(sinks.map(|sink| load(sink, &secrets.put_into(&toml))));
        assert!(outcomes.iter().any(Result::is_ok), "{place}:\n{toml}\n{outcomes:#?}");
    }
}

#[test]
fn a_wrong_example_would_be_caught() {
    let script = "sink='s3://b/p?protocol=parket'\n\
        lakefeed run --source-uri mysql://db/ \\\n  --sink-uri \"$sink\" > log\n\
        A=b lakefeed run --source-uri mysql://db/shop --sink-uri ./lake # why\n\
        cat x | lakefeed inspect --store ./lake\n\
        $ lakefeed inspect --storage 's3://b/p?regoin=r'";
    let (found, secrets) = (commands(script), Secrets::new());
    assert_eq!(found.len(), 4);
    for (arguments, words) in found.iter().zip(["protocol", "database", "--store", "regoin"]) {
        let fault = check_command(arguments, &secrets).unwrap_err();
        assert!(fault.contains(words), "{fault}");
    }
}

#[test]
fn every_flag_has_help_and_examples_fit_a_narrow_terminal() {
    fn check(command: &Command) {
        for arg in command.get_arguments() {
            assert!(arg.get_help().is_some(), "{} {}", command.get_name(), arg.get_id());
        }
        let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        for line in examples.lines().filter(|line| line.starts_with("  ")) {
            assert!(line.chars().count() <= 80, "{line}");
        }
        command.get_subcommands().for_each(check);
    }
    check(&Cli::command());
}
