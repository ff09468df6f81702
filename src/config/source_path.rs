//! Tells what a path holds: a lake, files of canal-json, or else binlog files.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use super::{BinlogUri, SourceUri, StoreUri, access};
use crate::model::Result;

const BINLOG_MAGIC: &[u8] = b"\xfebin";
const EXTENSIONS: [&str; 3] = ["json", "jsonl", "ndjson"];

/// `path` is a file, a directory or a glob. What cannot be read is left for the binlog's reader,
/// which says why.
pub(super) fn classify(path: PathBuf) -> Result<SourceUri> {
    access::allowed_glob(&path)?;
    if holds_lake(&path) {
        let lake = StoreUri::Local(path);
        return lake.admit_place().map(|()| SourceUri::Lake(lake));
    }
    let mut files = match (path.is_file(), path.read_dir()) {
        (true, _) => vec![path.clone()],
        (_, Ok(entries)) => entries.flatten().map(|entry| entry.path()).collect(),
        _ => glob::glob(&path.to_string_lossy()).into_iter().flatten().flatten().collect(),
    };
    // Any of them may be a link. The binlog's reader takes hidden files too.
    files.iter().filter(|file| file.is_file()).try_for_each(|file| access::allowed_path(file))?;
    files.retain(|file| file.is_file() && (*file == path || !is_hidden(file)));
    let (canal, others): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| is_json(file));
    if canal.is_empty() || others.iter().any(|file| head(file).starts_with(BINLOG_MAGIC)) {
        return Ok(SourceUri::Binlog(BinlogUri::Files(path)));
    }
    for file in others.iter().filter(|file| !head(file).is_empty()) {
        tracing::warn!("leaving out {}, which does not look like canal-json", file.display());
    }
    // Names stay the same when the directory moves, and when a file joins it.
    let is_plain = |part: &Path| !part.to_string_lossy().contains(['*', '?', '[']) || part.exists();
    let root = path.ancestors().find(|part| is_plain(part) && !part.is_file()).unwrap_or(&path);
    let named = |file: PathBuf| {
        (file.strip_prefix(root).unwrap_or(&file).to_string_lossy().into_owned(), file)
    };
    Ok(SourceUri::CanalFiles { files: canal.into_iter().map(named).collect(), named: path })
}

fn holds_lake(path: &Path) -> bool {
    let root = glob::Pattern::escape(&path.to_string_lossy());
    let schema_files = glob::glob(&format!("{root}/*/*/meta/schema_*.json"));
    path.join("_lakefeed").is_dir()
        || path.join("metadata").is_file()
        || schema_files.is_ok_and(|mut files| files.next().is_some())
}

/// As Hadoop's tools have it, whose markers and unfinished files begin so.
fn is_hidden(file: &Path) -> bool {
    file.file_name().is_some_and(|name| name.to_string_lossy().starts_with(['.', '_']))
}

fn is_json(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let name = [".gz", ".zst"].iter().find_map(|end| name.strip_suffix(end)).unwrap_or(&name);
    name.rsplit_once('.').is_some_and(|(_, extension)| EXTENSIONS.contains(&extension))
        || encoding_rs::UTF_8.decode(&head(file)).0.trim_start().starts_with("{\"")
}

fn head(file: &Path) -> Vec<u8> {
    let mut head = Vec::new();
    let _ = File::open(file).and_then(|file| file.take(256).read_to_end(&mut head));
    head
}
