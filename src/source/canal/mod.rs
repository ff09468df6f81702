//! Files of canal-json messages, one to a line, as Canal or TiCDC sends them to a queue.
//!
//! Files may grow and others may join them between runs. So each turn to another file is a mark,
//! and a replay reads the same [`lines`] in the same order. [`messages`] makes transactions of
//! them, and [`tables`] finds their columns.

mod lines;
mod messages;
mod tables;

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use imbl::OrdMap;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    Finding, Kind,
    stored::{Bookmark, Definitions, Place, Reader, Sender, Wanted, pairs},
};
use crate::{
    config::{FeedConfig, Foreign},
    format::decode::CanalMessage,
    model::{CommitTs, Error, Result, TableName},
};
use lines::Lines;
use messages::Messages;

const MIN_LINE_LIMIT: u64 = 16 << 20;

pub(crate) struct CanalSource {
    /// In the order of their names, with numbers as numbers.
    files: Vec<(String, PathBuf)>,
    supplied: Definitions,
    zone: TimeZone,
    max_line_bytes: u64,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct CanalPlace {
    /// The ts of the last message, even if that is before the feed's start.
    clock: CommitTs,
    /// Of all files.
    messages: u64,
    current: Option<Current>,
    /// The other files that have been read.
    #[serde(with = "pairs")]
    #[schemars(with = "Vec<(String, Taken)>")]
    files: OrdMap<Arc<str>, Taken>,
    /// A `binlog-catalog`.
    #[schemars(with = "serde_json::Value")]
    definitions: Definitions,
    #[serde(with = "pairs")]
    #[schemars(with = "Vec<(TableName, CommitTs)>")]
    versions: OrdMap<TableName, CommitTs>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
struct Current {
    name: Arc<str>,
    taken: Taken,
    is_finished: bool,
}

/// The start of a file.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Taken {
    messages: u64,
    /// XXH3 of each message in turn, seeded with that of the one before.
    hash: u64,
}

/// A turn to another file.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Switch {
    file: String,
    /// Of all files.
    after_messages: u64,
}

impl Taken {
    fn add(&mut self, line: &[u8]) {
        *self = Self { messages: self.messages + 1, hash: xxh3_64_with_seed(line, self.hash) };
    }
}

impl CanalPlace {
    fn count(&mut self, line: &[u8]) {
        self.messages += 1;
        if let Some(current) = &mut self.current {
            current.taken.add(line);
            current.is_finished = false;
        }
    }

    fn taken(&self, name: &str) -> Taken {
        let current = self.current.as_ref().filter(|current| *current.name == *name);
        current.map(|current| current.taken).or(self.files.get(name).copied()).unwrap_or_default()
    }

    fn turn_to(&mut self, name: &str) {
        let current = Current { name: name.into(), taken: self.taken(name), is_finished: false };
        self.files.extend(self.current.replace(current).map(|left| (left.name, left.taken)));
        self.files.remove(name);
    }
}

impl Place for CanalPlace {
    const KIND: Kind = Kind::CanalFiles;

    fn describe(&self) -> Option<String> {
        let Current { name, taken, .. } = self.current.as_ref()?;
        Some(format!("message {} of {name}", taken.messages))
    }
}

impl CanalSource {
    pub(crate) fn open(
        files: &[(String, PathBuf)],
        config: &FeedConfig,
        foreign: &Foreign,
        schema_file: Option<&Path>,
    ) -> Result<Self> {
        let mut files = files.to_vec();
        files.sort_by_cached_key(|(name, _)| {
            let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
            let padded = |run: &[u8]| {
                let zeros =
                    if run[0].is_ascii_digit() { 40usize.saturating_sub(run.len()) } else { 0 };
                [&vec![b'0'; zeros], run].concat()
            };
            (runs.flat_map(padded).collect::<Vec<_>>(), name.clone())
        });
        // A message is held several times over on its way.
        let max_line_bytes = (config.memory_quota / 8).clamp(MIN_LINE_LIMIT, 1 << 30);
        Ok(Self {
            files,
            supplied: Definitions::supplied(schema_file)?,
            zone: foreign.zone()?,
            max_line_bytes,
        })
    }

    fn path_of(&self, name: &str) -> Option<&Path> {
        self.files.iter().find(|file| file.0 == name).map(|file| file.1.as_path())
    }

    /// Opens a file after the messages that were taken from it, which must be the same still.
    fn open_after<'a>(&self, path: &'a Path, taken: Taken) -> Result<Lines<'a>> {
        let (mut lines, mut found) = (Lines::open(path, self.max_line_bytes)?, Taken::default());
        while found.messages < taken.messages && lines.advance()? {
            found.add(lines.line());
        }
        if found == taken { Ok(lines) } else { Err(changed(path)) }
    }

    /// Reads up to the next turn that an earlier run took, or else to the end of the file.
    fn read_file(
        &self,
        name: &str,
        mut is_current: bool,
        messages: &mut Messages<'_>,
        sender: &mut Sender<'_, CanalPlace>,
    ) -> Result<Outcome> {
        let path = self.path_of(name).ok_or_else(|| missing(name))?;
        let mut lines = self.open_after(path, sender.state.place.taken(name))?;
        let mut turn = sender.chosen::<Switch>()?;
        let is_due = |turn: &Option<Switch>, place: &CanalPlace| {
            turn.as_ref().is_some_and(|turn| turn.after_messages == place.messages)
        };
        while !(is_current && is_due(&turn, &sender.state.place)) {
            if !messages.is_inside_transaction() && sender.should_stop() {
                return Ok(Outcome::Stopped);
            }
            if !lines.advance()? {
                turn.map_or(Ok(()), |_| Err(changed(path)))?;
                sender.state.place.current.iter_mut().for_each(|c| c.is_finished |= is_current);
                return messages.end_transaction(sender).map(|()| Outcome::Ended);
            }
            if !std::mem::replace(&mut is_current, true) {
                if turn.is_none() {
                    let after_messages = sender.state.place.messages;
                    sender.choose(
                        sender.state.ts,
                        Switch { file: name.to_owned(), after_messages },
                    )?;
                }
                sender.state.place.turn_to(name);
                sender.pass_choice();
                messages.end_transaction(sender)?;
                turn = sender.chosen()?;
                if is_due(&turn, &sender.state.place) {
                    break;
                }
            }
            if !messages.take(lines.line(), sender).map_err(|error| lines.locate(error))? {
                return Ok(Outcome::Stopped);
            }
        }
        messages.end_transaction(sender).map(|()| Outcome::Turned)
    }
}

/// How the reading of a file came to a close.
enum Outcome {
    Ended,
    Turned,
    Stopped,
}

fn changed(path: &Path) -> Error {
    Error::needs_person(
        format!("{} no longer begins with the messages that were read from it", path.display()),
        "put that file back, and give new messages a new file or add them at its end",
    )
}

fn missing(name: &str) -> Error {
    Error::needs_person(
        format!("{name} is missing, and was not read to its end"),
        "give --source-uri that file too, under the same name",
    )
}

impl Reader for CanalSource {
    type Place = CanalPlace;

    fn begin(&self, after: Option<CommitTs>, _: &Wanted<'_>) -> Result<Bookmark<CanalPlace>> {
        let (clock, messages, current, files, versions) = Default::default();
        let definitions = Definitions::new();
        let place = CanalPlace { clock, messages, current, files, definitions, versions };
        Ok(Bookmark::new(after.unwrap_or_default(), place))
    }

    /// Looks at the first message of each file, so that none of another kind is taken up.
    fn check(&self, state: &Bookmark<CanalPlace>, _: &Wanted<'_>) -> Result<Vec<Finding>> {
        if let Some(current) = state.place.current.as_ref().filter(|current| !current.is_finished) {
            self.path_of(&current.name).ok_or_else(|| missing(&current.name))?;
        }
        for (_, path) in &self.files {
            let mut lines = Lines::open(path, self.max_line_bytes)?;
            if lines.advance()? {
                CanalMessage::parse(lines.line()).map_err(|problem| {
                    let remedy = "save one canal-json message on each line, in UTF-8, as `jq -c .` \
                                  does for indented JSON and `jq -c '.[]'` for an array; or leave \
                                  the file out with a glob";
                    lines.locate(Error::needs_person(problem, remedy))
                })?;
            }
        }
        Ok(Vec::new())
    }

    fn read(&self, sender: &mut Sender<'_, CanalPlace>) -> Result<()> {
        let (mut messages, mut ended) = (Messages::new(self), HashSet::new());
        let mut current =
            sender.state.place.current.as_ref().map(|current| current.name.to_string());
        let mut others = self.files.iter().map(|(name, _)| name);
        loop {
            let turn = sender.chosen::<Switch>()?;
            let has_more =
                turn.as_ref().is_some_and(|turn| turn.after_messages > sender.state.place.messages);
            let current = current.take().filter(|name| has_more || self.path_of(name).is_some());
            let is_current = current.is_some();
            let next = current.or(turn.map(|turn| turn.file));
            let other = || others.find(|name| sender.is_live() && !ended.contains(*name)).cloned();
            let Some(name) = next.or_else(other) else { return Ok(()) };
            match self.read_file(&name, is_current, &mut messages, sender)? {
                Outcome::Stopped => return Ok(()),
                Outcome::Ended => drop(ended.insert(name)),
                Outcome::Turned => {}
            }
        }
    }
}
