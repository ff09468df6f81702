//! `lakefeed completions`, with a real bash to say what its script offers.

use std::fs;

use tempfile::TempDir;

use crate::support::{Outcome, lakefeed, shell};

/// Calls the function as bash does when Tab is pressed after the arguments. `compopt` works only
/// under a terminal, and an interactive shell has neither `-e` nor `-u`.
const PRESS_TAB: &str = r#"
    source <(lakefeed completions bash)
    read -r _ _ function _ < <(complete -p lakefeed | sed 's/-o [a-z]* //g')
    set +eu
    compopt() { :; }
    COMP_WORDS=(lakefeed "$@") COMP_CWORD=$#
    "$function" lakefeed "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    printf '%s\n' "${COMPREPLY[@]}" | sort"#;

#[test]
fn bash_completes_commands_flags_choices_and_paths() {
    let place = TempDir::new().unwrap();
    fs::write(place.path().join("my feed.toml"), "").unwrap();
    fs::create_dir(place.path().join("lake")).unwrap();
    for (typed, offered) in [
        ("res", &["resnapshot", "restore"][..]),
        ("redo a", &["apply"]),
        ("run --start", &["--start-position", "--start-ts"]),
        ("ddl --engine d", &["duckdb"]),
        ("run --config my", &["my feed.toml"]),
        ("inspect --storage l", &["lake"]),
        ("run --tz l", &["l"]),
    ] {
        let mut bash = shell(PRESS_TAB);
        bash.arg("bash").args(typed.split(' ')).current_dir(&place);
        let found = Outcome::of(&mut bash).succeeded().stdout;
        assert_eq!(Vec::from_iter(found.lines()), offered, "after {typed}");
    }
}

#[test]
fn other_shells_get_a_script_or_the_list_of_shells() {
    for (shell, words) in [("zsh", "FILE:_files"), ("fish", "-l source-uri")] {
        let script = Outcome::of(&mut lakefeed(&["completions", shell])).succeeded().stdout;
        assert!(script.contains(words), "{script}");
    }
    Outcome::of(&mut lakefeed(&["completions", "tcsh"])).failed(2, &["bash", "zsh"]);
}
