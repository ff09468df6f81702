//! Where a feed starts: a new one at the place asked for, with the schemas of that moment, and an
//! old one where it left off, on the same server or another.

mod leap;
mod rescope;
mod schemas;
mod seek;

use std::{path::Path, str::FromStr};

pub(crate) use leap::{Leap, Outlook, would_repeat};

use super::{
    BinlogSource,
    chunk::gtids_through,
    logs::{FILE_START, missing_file},
    place::Place,
    state::State,
    tables::{Tables, fill_unknown},
};
use crate::{
    model::{CommitTs, Error, Origin, READ_ALL_AFRESH, Result, hash_of},
    mysql::{Coordinates, GtidSet},
    source::{Scope, schema_file},
    sql::Catalog,
};

const REBIND: &str =
    "To go on from this server as it is, run `lakefeed rebind` with the same flags";

#[derive(Clone, Debug)]
pub(crate) enum Start {
    /// The binlog's end on a server; the beginning of files.
    Default,
    Earliest,
    At(Coordinates),
    After(GtidSet),
    Time(CommitTs),
}

impl FromStr for Start {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.eq_ignore_ascii_case("earliest") {
            return Ok(Self::Earliest);
        }
        if let Some(gtids) = text.parse::<GtidSet>().ok().filter(|gtids| !gtids.is_empty()) {
            return Ok(Self::After(gtids));
        }
        let at = text.rsplit_once(':').and_then(|(file, offset)| {
            Some(Coordinates {
                file: file.to_owned(),
                offset: offset.parse::<u64>().ok()?.max(FILE_START),
            })
        });
        at.map(Self::At).ok_or_else(|| {
            "expected FILE:POS such as binlog.000042:4, a GTID set, or earliest".to_owned()
        })
    }
}

/// The output of `mysqldump --no-data`.
pub(crate) struct SchemaFile {
    hash: String,
    catalog: Catalog,
}

impl BinlogSource {
    pub(crate) fn read_schema_file(&self, path: &Path) -> Result<SchemaFile> {
        let (text, catalog) = schema_file::read(path, self.dialect)?;
        if catalog.base_tables().next().is_none() {
            return Err(schema_file::unusable(path, "it defines no table"));
        }
        for table in catalog.base_tables() {
            if let Some(member) = catalog.doubtful_members(table).first() {
                tracing::warn!(
                    "{}: a member of {table}.`{}` has a `?`; if mysqldump wrote that for an emoji, \
                     correct the file",
                    path.display(),
                    member.column
                );
            }
        }
        Ok(SchemaFile { hash: hash_of(text), catalog })
    }

    /// The state from which a new feed starts.
    pub(crate) fn begin(
        &self,
        start: &Start,
        scope: &Scope,
        schema_file: Option<&SchemaFile>,
    ) -> Result<State> {
        self.land(start, scope, schema_file, None)
    }

    /// The same for a feed that leaps `from` a state, whose tables the server is said to have had
    /// at a start in its past.
    fn land(
        &self,
        start: &Start,
        scope: &Scope,
        schema_file: Option<&SchemaFile>,
        from: Option<&State>,
    ) -> Result<State> {
        let server = self.server();
        let mut ts = CommitTs::ZERO;
        let past = match (start, server) {
            (Start::Default, Some(_)) => None,
            (Start::Default | Start::Earliest, _) => Some(self.seek_earliest()?),
            (Start::At(at), _) => Some(self.seek_offset(at)?),
            (Start::After(gtids), _) => Some(self.seek_gtids(gtids, gtids)?),
            (Start::Time(start), _) => {
                ts = *start;
                Some(self.seek_time(*start)?)
            }
        };
        let (mut place, catalog) = match (server, past) {
            (Some(server), past) => {
                if past.is_none() {
                    ts = CommitTs::from_millis(server.now_millis().saturating_sub(1));
                }
                let supplied = schema_file.map(|file| &file.catalog);
                let vouched = from.map(|state| state.tables.catalog());
                let (place, mut catalog) =
                    self.load_schemas(server, past, scope, supplied, vouched)?;
                supplied.iter().for_each(|supplied| fill_unknown(&mut catalog, supplied));
                (place, catalog)
            }
            (None, past) => (
                past.ok_or_else(|| Error::internal("files have no present"))?,
                schema_file.map_or_else(|| Catalog::new(self.dialect), |file| file.catalog.clone()),
            ),
        };
        if let Some(server) = server {
            place.by_gtid = server.has_gtids();
            // A restored backup's transactions are in no file's head.
            place.gtids.merge(&server.gtids()?.1);
        }
        Ok(State {
            server: server.map(|server| server.identity.clone()),
            place,
            ts,
            oldest_version: ts,
            marks: 0,
            tables: Tables::new(catalog, schema_file.map(|file| file.hash.clone())),
            prepared: Default::default(),
            steering: Default::default(),
        })
    }

    pub(crate) fn supply(&self, state: &mut State, file: &SchemaFile) -> Result<()> {
        state.tables.supply(&file.hash, &file.catalog, self.logs.end()?);
        Ok(())
    }

    /// Whether `state` was read from another server, whose offsets mean nothing here.
    pub(crate) fn is_another_server(&self, state: &State) -> bool {
        self.server()
            .zip(state.server.as_ref())
            .is_some_and(|(server, known)| server.identity != *known)
    }

    /// Makes sure that the binlog still holds everything after `state`.
    pub(crate) fn find_again(&self, state: &mut State) -> Result<()> {
        let (files, at) = (self.logs.list()?, &state.place.at);
        let file = files.iter().find(|file| file.file == at.file);
        let is_beyond = file.or(files.last()).is_none_or(|end| end < at);
        match self.server() {
            Some(_) if is_beyond => {
                return Err(Error::needs_person(
                    format!(
                        "the feed is at {at}, beyond the end of the server's binlog: it has been reset"
                    ),
                    format!("the changes in between are lost. {READ_ALL_AFRESH}"),
                ));
            }
            Some(server) => state.server = Some(server.identity.clone()),
            // These files are behind the feed.
            None if is_beyond && file.is_none() => return Ok(()),
            None => {}
        }
        if file.is_none() {
            // Nothing is lost if the files that have gone held no transaction after ours.
            let gtids = &state.place.gtids;
            let found = state.place.by_gtid.then(|| self.seek_gtids(gtids, gtids));
            state.place = match (found, self.server()) {
                (Some(Ok(place)), _) => place,
                (Some(Err(error)), _) if error.is_transient() => return Err(error),
                (_, Some(_)) => return Err(seek::purged(&at.to_string(), &files)),
                (_, None) => return Err(missing_file(&at.file)),
            };
        } else if self.server().is_some() && u32::try_from(at.offset).is_ok() {
            // A reset binlog may have outgrown the place. Further in, only the stream can tell.
            self.logs.open(&state.place, false)?;
        }
        Ok(())
    }

    /// Moves `state` to this server by GTID. The lake holds the transactions of `published`, up
    /// to `highest_ts`, so the server must have them too and commit ts goes on above it.
    pub(crate) fn fail_over<'a>(
        &self,
        state: &mut State,
        published: impl Iterator<Item = &'a Origin>,
        highest_ts: CommitTs,
    ) -> Result<()> {
        let Some(server) = self.server() else { return Ok(()) };
        let old = state.server.clone().unwrap_or_default();
        if !(state.place.by_gtid && server.has_gtids()) {
            return Err(Error::needs_person(
                format!(
                    "{} is now a different server ({}, not {old}), and without GTIDs on both there is \
                     no finding {} on it",
                    server.uri, server.identity, state.place.at
                ),
                format!("point the feed at the server that it was reading. {REBIND}"),
            ));
        }
        let mut needed = state.place.gtids.clone();
        for origin in published {
            needed.merge(&gtids_through(origin)?);
        }
        let found = self.seek_gtids(&state.place.gtids, &needed);
        state.place = found.map_err(|error| error.or_else(REBIND))?;
        state.server = Some(server.identity.clone());
        state.ts = state.ts.max(highest_ts);
        state.tables.expire_all_supplied();
        Ok(())
    }
}

impl Place {
    fn after_gtids(file: &str, gtids: &GtidSet) -> Self {
        Self { gtids: gtids.clone(), skip: gtids.clone(), by_gtid: true, ..Self::start_of(file) }
    }
}
