//! The pieces that an interrupted run found equal, so that the next need not read them. The file
//! has a line of JSON for the options, and then one for each piece.

use std::{
    collections::HashMap,
    fs::{self, File, OpenOptions},
    io::{self, BufRead, BufReader, Write},
    path::Path,
    sync::Mutex,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Request, lock, pieces::Range};
use crate::model::{Error, Result, TableName, hash_of};

const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
struct Line {
    format_version: u32,
    #[serde(flatten)]
    content: Content,
}

#[derive(PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Content {
    /// A hash of both ends and of the options that say what is compared.
    Comparison(String),
    Equal {
        table: TableName,
        range: Range,
        rows: u64,
    },
}

type Equal = HashMap<(TableName, Option<Vec<String>>), (Range, u64)>;

pub(super) struct Resume<'a> {
    file: Option<(&'a Path, Mutex<File>)>,
    /// By where each begins.
    equal: Equal,
}

impl<'a> Resume<'a> {
    pub(super) fn open(request: &'a Request) -> Result<Self> {
        let Some(path) = request.resume_file.as_deref() else {
            return Ok(Self { file: None, equal: Equal::new() });
        };
        let Request { source, config, columns, condition, since, .. } = request;
        let options = format!("{source} {} {columns:?} {condition:?} {since:?}", config.sink);
        let comparison = Content::Comparison(hash_of(options));
        let opened = OpenOptions::new().read(true).append(true).create(true).open(path);
        let file = opened.map_err(|error| failure(path, &error))?;

        let (mut equal, mut is_new) = (Equal::new(), true);
        for line in BufReader::new(&file).split(b'\n') {
            let line = line.map_err(|error| failure(path, &error))?;
            let line = serde_json::from_slice::<Line>(&line).ok();
            let content =
                line.filter(|line| line.format_version == FORMAT_VERSION).map(|line| line.content);
            if std::mem::take(&mut is_new) && content.as_ref() != Some(&comparison) {
                return Err(Error::usage(
                    format!("{} is not the progress of this comparison", path.display()),
                    "give the options that began it, or name another file",
                ));
            }
            // A line that a kill cut short only costs its piece.
            if let Some(Content::Equal { table, range, rows }) = content {
                equal.insert((table, range.after.clone()), (range, rows));
            }
        }
        let resume = Self { file: Some((path, Mutex::new(file))), equal };
        match is_new {
            true => resume.append(comparison)?,
            false => tracing::info!("resuming: {} pieces were found equal", resume.equal.len()),
        }
        Ok(resume)
    }

    /// The piece that begins there, with its rows, if it was equal.
    pub(super) fn equal_after(
        &self,
        table: &TableName,
        after: &Option<Vec<String>>,
    ) -> Option<(Range, u64)> {
        self.equal.get(&(table.clone(), after.clone())).cloned()
    }

    pub(super) fn note_equal(&self, table: &TableName, range: &Range, rows: u64) -> Result<()> {
        self.append(Content::Equal { table: table.clone(), range: range.clone(), rows })
    }

    fn append(&self, content: Content) -> Result<()> {
        let Some((path, file)) = &self.file else { return Ok(()) };
        let mut line = serde_json::to_vec(&Line { format_version: FORMAT_VERSION, content })
            .map_err(Error::internal)?;
        line.push(b'\n');
        lock(file).write_all(&line).map_err(|error| failure(path, &error))
    }

    /// The next run starts from the beginning.
    pub(super) fn finish(self) -> Result<()> {
        self.file.map_or(Ok(()), |(path, _)| {
            fs::remove_file(path).map_err(|error| failure(path, &error))
        })
    }
}

fn failure(path: &Path, error: &io::Error) -> Error {
    Error::needs_person(
        format!("cannot keep progress in {}: {error}", path.display()),
        "give --resume a file that can be written",
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_published_schema_matches_the_lines() {
        crate::generated::assert_schema_current::<super::Line>("verify-progress");
    }
}
