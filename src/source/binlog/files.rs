//! Finds the binlog files that a path or a glob names.

use std::path::{Path, PathBuf};

use crate::{
    model::{Error, Result},
    mysql::Coordinates,
};

const REMEDY: &str = "give --source-uri one binlog file, a directory of them, a glob such as \
    'logs/binlog.0*', a mysql:// URI, a lake, or files of canal-json";

pub(super) struct BinlogFile {
    pub(super) path: PathBuf,
    /// Its name and size.
    pub(super) end: Coordinates,
}

/// At least one file, oldest first.
pub(super) fn find(pattern: &Path) -> Result<Vec<BinlogFile>> {
    let unusable = |problem: &dyn std::fmt::Display| {
        Error::usage(format!("cannot read binlogs from {}: {problem}", pattern.display()), REMEDY)
    };
    let mut paths = vec![pattern.to_owned()];
    if !pattern.is_file() {
        paths = match pattern.is_dir() {
            true => (pattern.read_dir())
                .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
                .map_err(|error| unusable(&error))?,
            false => (glob::glob(&pattern.to_string_lossy()).map_err(|error| unusable(&error))?)
                .collect::<Result<_, _>>()
                .map_err(|error| unusable(&error))?,
        };
        // A server's directory also holds an index and much else.
        paths.retain(|path| path.is_file() && is_numbered(path));
    }
    if let Some(other) = paths.iter().find(|path| path.file_stem() != paths[0].file_stem()) {
        return Err(unusable(&format!(
            "{} and {} are of different series",
            paths[0].display(),
            other.display()
        )));
    }
    let mut files = Vec::new();
    for path in paths {
        let file = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let offset = path.metadata().map_err(|error| unusable(&error))?.len();
        files.push(BinlogFile { path, end: Coordinates { file, offset } });
    }
    files.sort_by(|a, b| a.end.cmp(&b.end));
    if files.is_empty() {
        return Err(unusable(&match pattern.is_dir() {
            true => "no file there is named like binlog.000001",
            false => "there is no such path, and no binlog file matches it",
        }));
    }
    Ok(files)
}

fn is_numbered(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default().as_encoded_bytes();
    // MariaDB numbers the logs of its Aria engine in the same way.
    let is_aria = path.file_stem().is_some_and(|stem| stem == "aria_log");
    !is_aria && extension.len() >= 6 && extension.iter().all(u8::is_ascii_digit)
}
