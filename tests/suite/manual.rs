//! The README and the tour of `docs/getting-started.md`, run as a reader would, and the manual's
//! links. `src/cli/manual.rs` parses the other pages' commands and configs.

use std::{collections::HashSet, env, fs, os::unix::fs::symlink, path::PathBuf, process::Command};

use regex::Regex;
use tempfile::TempDir;

use crate::{
    restore::state,
    support::{Block, Flavor, Lake, Outcome, Page, Server, in_repository, shell},
};

/// What cannot be run from within a test: the build, whose result is the binary under test, and
/// the tests. A feed that is left in the background by a failure is killed.
const PRELUDE: &str = r#"
cargo() {
    case "$*" in
        "run --release -- "*) lakefeed "${@:4}" ;;
        "install --locked --path .") ;;
        *) return 1 ;;
    esac
}
function tests/run { [[ -x tests/run ]]; }
trap 'jobs -p | xargs -r kill -9 2>/dev/null || :' EXIT
"#;
const END_OF_BLOCK: &str = "-- end of block --\n";

/// A directory that looks like a checkout, so that commands leave nothing in the real one.
fn checkout() -> TempDir {
    let directory = TempDir::new().unwrap();
    for name in ["examples", "localstack", "tests"] {
        symlink(in_repository(name), directory.path().join(name)).unwrap();
    }
    directory
}

/// Runs a page's `sh` blocks in one shell. A `text` block is what the one before it must print,
/// with `…` for anything. Returns what each printed.
fn follow(page: &Page, addresses: &[(&str, String)], place: &TempDir) -> Vec<String> {
    let commands = page.code("sh").join(&format!("echo '{}'\n", END_OF_BLOCK.trim()));
    let commands = addresses.iter().fold(commands, |commands, (shown, ours)| {
        assert!(commands.contains(shown), "{shown}");
        commands.replace(shown, ours)
    });
    for uri in Regex::new(r"\w+://\S*").unwrap().find_iter(&commands) {
        assert!(uri.as_str().contains("@127.0.0.1:"), "{} is no server of ours", uri.as_str());
    }

    let mut shell = shell(&format!("{PRELUDE}PATH=$1:$PATH\n{commands}"));
    shell.arg("bash").arg(Flavor::Duckdb.program("")).current_dir(place);
    // The servers' cache is the reader's, but not what `mysql` and `duckdb` would find in a home.
    let cache = env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    shell.env("XDG_CACHE_HOME", cache.unwrap_or_else(|| env::home_dir().unwrap().join(".cache")));
    let stdout = Outcome::of(shell.env("HOME", place.path())).succeeded().stdout.replace('\r', "");
    let printed = Vec::from_iter(stdout.split(END_OF_BLOCK).map(str::to_owned));

    let mut done = 0;
    for Block { language, text } in page.blocks() {
        match language.as_deref() {
            Some("sh") => done += 1,
            Some("text") => {
                let pattern = format!("(?s)^{}$", regex::escape(&text).replace('…', ".*"));
                let found = &printed[done - 1];
                assert!(Regex::new(&pattern).unwrap().is_match(found), "{text}but got:\n{found}");
            }
            _ => {}
        }
    }
    printed
}

#[test]
#[ignore = "needs a server: use tests/run"]
fn the_commands_of_the_readme_work_mysql84_duckdb() {
    let (page, place, lake) = (Page::read("README.md"), checkout(), Lake::local());
    let [source, target] = [(); 2].map(|()| Server::start(Flavor::Mysql84, &[]));
    source.script(&fs::read(in_repository("examples/shop.sql")).unwrap());
    source.sql(&page.code("sql").concat());
    let addresses = [
        ("db.example.com:3306", format!("127.0.0.1:{}", source.port())),
        ("standby.example.com:3306", format!("127.0.0.1:{}", target.port())),
        ("s3://my-lake/shop", lake.path().display().to_string()),
    ];
    let printed = follow(&page, &addresses, &place);

    assert!(printed[0].starts_with("Exported 12 rows") && place.path().join("lake/shop").is_dir());
    assert!(printed[2].contains("PKG-0001"), "DuckDB showed no orders:\n{}", printed[2]);
    lake.checked().assert_matches(&source, "shop.customers");
    let [original, restored] = [source, target].map(|s| state(&mut s.connect(), "shop").unwrap());
    assert_eq!(restored, original);
}

/// Where the page starts a server. It is named so that `tests/run` finds one that is left over.
struct ServerDirectory(TempDir);

impl Drop for ServerDirectory {
    fn drop(&mut self) {
        let mut stop = Command::new(in_repository("localstack/stop"));
        let _ = stop.arg("--kill").arg(self.0.path()).output();
    }
}

#[test]
#[ignore = "needs a server: use tests/run"]
fn getting_started_prints_what_it_shows_mysql84_duckdb() {
    let (page, place) = (Page::read("docs/getting-started.md"), checkout());
    let parent = env::var_os("LAKEFEED_TEST_DATABASE_DIR").map_or_else(env::temp_dir, Into::into);
    let [db, standby] = [(); 2]
        .map(|()| ServerDirectory(TempDir::with_prefix_in("lakefeed-server-", &parent).unwrap()));
    let addresses = [
        ("/tmp/tour-db", db.0.path().display().to_string()),
        ("/tmp/tour-standby", standby.0.path().display().to_string()),
        ("/tmp/tour-", format!("{}/", place.path().display())),
    ];
    assert!(page.code("text").len() >= 7);
    follow(&page, &addresses, &place);
}

/// As GitHub makes them.
fn anchors(page: &Page) -> HashSet<String> {
    let mut anchors = HashSet::new();
    for heading in page.prose().lines().filter(|line| line.starts_with('#')) {
        let mut name = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        name.retain(|c| c.is_alphanumeric() || "-_".contains(c));
        let numbered = (1..).map(|number| format!("{name}-{number}"));
        let free = [name.clone()].into_iter().chain(numbered).find(|name| !anchors.contains(name));
        anchors.extend(free);
    }
    anchors
}

/// Each relative link's file, and its anchor if it has one.
fn links(page: &Page) -> Vec<(PathBuf, String)> {
    let link = Regex::new(r"`[^`]*`|\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let own = in_repository(&page.path);
    let prose = page.prose();
    let found = link.captures_iter(&prose).filter_map(|link| {
        let file = link.get(1)?.as_str();
        let path = if file.is_empty() { own.clone() } else { own.with_file_name(file) };
        Some((path, link.get(2).map_or("", |anchor| anchor.as_str()).to_owned()))
    });
    found.collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let (mut count, mut broken) = (0, Vec::new());
    for page in Page::all() {
        for (path, anchor) in links(&page) {
            count += 1;
            let has_anchor = || anchor.is_empty() || anchors(&Page::read(&path)).contains(&anchor);
            if !(path.exists() && has_anchor()) {
                broken.push(format!("{}: {}#{anchor}", page.path.display(), path.display()));
            }
        }
    }
    assert!(count > 300 && broken.is_empty(), "of {count} links:\n{}", broken.join("\n"));
}

#[test]
fn the_index_lists_every_page() {
    let listed =
        Vec::from_iter(links(&Page::read("docs/README.md")).into_iter().map(|link| link.0));
    for page in Page::find("docs/*.md").into_iter().filter(|page| !page.ends_with("README.md")) {
        assert!(listed.contains(&in_repository(&page)), "{}", page.display());
    }
}

#[test]
fn every_page_that_the_code_names_exists() {
    let mention = Regex::new(r"docs/[\w-]+\.md").unwrap();
    for file in ["src/**/*.rs", "examples/*.toml"].into_iter().flat_map(Page::find) {
        for page in mention.find_iter(&fs::read_to_string(in_repository(&file)).unwrap()) {
            assert!(in_repository(page.as_str()).exists(), "{}: {}", file.display(), page.as_str());
        }
    }
}
