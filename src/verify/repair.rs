//! SQL that makes a server's rows those of the source. Every delete comes before every insert, so
//! that rows which have swapped unique values do not collide.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Seek, Write},
    path::PathBuf,
};

use super::{
    Request,
    database::Database,
    pair::Pair,
    pairing::Pairing,
    sql,
    suspect::Suspect,
    target::{End, Target},
};
use crate::{
    model::{Error, Result},
    sql::quote_name,
    store::SpoolDirectory,
};

const SESSION: &str = "SET NAMES utf8mb4, time_zone = '+00:00', foreign_key_checks = 0, \
    sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES'";

pub(crate) enum Datafix {
    File(PathBuf),
    Table,
}

pub(super) struct Repair<'a> {
    datafix: &'a Datafix,
    database: &'a Database,
    /// Each statement ends in a NUL, which no name holds and every literal escapes.
    deletes: BufWriter<File>,
    inserts: BufWriter<File>,
    rows: u64,
}

impl<'a> Repair<'a> {
    pub(super) fn new(
        request: &'a Request,
        target: &'a Target<'_>,
        pairing: &Pairing<'_>,
    ) -> Result<Option<Self>> {
        let Some(datafix) = &request.datafix else { return Ok(None) };
        let End::Server(database) = &target.end else {
            return Err(Error::usage(
                "--datafix cannot change a lake, whose files are published for good",
                "leave it out. To read a table afresh, run `lakefeed resnapshot`",
            ));
        };
        // Such a row may be in both ends, and meet the condition in only one.
        let is_unsafe =
            |pair: &&Pair<'_>| request.condition.is_some() && pair.has_key() && !pair.has_plain_key;
        if let Some(pair) = pairing.pairs.iter().find(is_unsafe) {
            return Err(Error::usage(
                format!(
                    "--datafix cannot repair a part of {}, whose key is masked or merged",
                    pair.name()
                ),
                "leave out --where, or that table",
            ));
        }
        let directory = SpoolDirectory::of(&request.config.spool);
        let scratch = || directory.file().map(BufWriter::new).map_err(failure);
        Ok(Some(Self { datafix, database, deletes: scratch()?, inserts: scratch()?, rows: 0 }))
    }

    pub(super) fn add(&mut self, pair: &Pair<'_>, suspect: &Suspect) -> Result<()> {
        let (name, columns) = (pair.name(), &pair.shape.schema.columns);
        self.rows += suspect.kind().1;
        for (row, copies) in &suspect.only_in_target {
            let condition = sql::condition(pair, row, columns.len())?;
            write!(self.deletes, "DELETE FROM {name} WHERE {condition} LIMIT {copies}\0")
                .map_err(failure)?;
        }
        for (row, copies) in &suspect.only_in_source {
            let values = columns.iter().zip(sql::literals(pair, row, columns.len())?);
            let (names, values): (Vec<_>, Vec<_>) = values
                .filter(|(column, _)| !pair.generated.contains(&column.name))
                .map(|(column, value)| (quote_name(&column.name), value))
                .unzip();
            let insert = format!(
                "INSERT INTO {name} ({}) VALUES ({})\0",
                names.join(", "),
                values.join(", ")
            );
            (0..*copies)
                .try_for_each(|_| self.inserts.write_all(insert.as_bytes()))
                .map_err(failure)?;
        }
        Ok(())
    }

    /// Says what it did, if there was anything to do.
    pub(super) fn finish(self) -> Result<Option<String>> {
        let Self { datafix, database, deletes, inserts, rows } = self;
        let read_back = |written: BufWriter<File>| {
            let mut file = written.into_inner().map_err(io::IntoInnerError::into_error)?;
            file.rewind().map(|()| BufReader::new(file).split(0))
        };
        let fixed = |statement: &str| Ok(statement.as_bytes().to_vec());
        let changes =
            read_back(deletes).map_err(failure)?.chain(read_back(inserts).map_err(failure)?);
        let mut statements =
            [SESSION, "BEGIN"].map(fixed).into_iter().chain(changes).chain([fixed("COMMIT")]);
        let outcome = match datafix {
            // Also when there is nothing to repair, lest an earlier run's file be applied.
            Datafix::File(path) => {
                let written = File::create(path).map(BufWriter::new).and_then(|mut file| {
                    statements.try_for_each(|statement| {
                        file.write_all(&[&statement?[..], b";\n"].concat())
                    })?;
                    file.flush()
                });
                written.map_err(|error| failure(error).at(path.display()))?;
                format!("The repair is in {}.", path.display())
            }
            Datafix::Table => {
                let run = database.with_connection(|connection| {
                    statements.try_for_each(|statement| {
                        let statement = statement.map_err(failure)?;
                        // The server's message may quote a row.
                        connection.query(&String::from_utf8_lossy(&statement)).map(drop).map_err(
                            |error| match error.code() {
                                Some(code) => Error::needs_person(
                                    format!("the target refused the repair with error {code}"),
                                    "run with --datafix file, and apply that by hand to see why",
                                ),
                                None => error.into(),
                            },
                        )
                    })
                });
                run.map(|()| format!("Rows repaired in the target: {rows}."))?
            }
        };
        Ok((rows > 0).then_some(outcome))
    }
}

fn failure(error: io::Error) -> Error {
    Error::needs_person(
        format!("cannot write the repair: {error}"),
        "check --fix-file, and the space under spool-base-dir",
    )
}
