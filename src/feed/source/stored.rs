//! A lake, or files of canal-json, as a feed's source.

use std::{fmt, sync::Arc};

use super::Source;
use crate::{
    config::Selection,
    feed::{Finding, Job, Start},
    lake::Resumption,
    model::{Error, Outlet, Position, Result, StoredPosition, TableSchema},
    source::{
        Scope, Stretch,
        stored::{Bookmark, Place, Reader, Wanted},
        warning,
    },
};

struct Stored<R: Reader> {
    reader: R,
    state: Bookmark<R::Place>,
    follows: bool,
    /// The job selects other tables than the last run did.
    is_rescoped: bool,
}

pub(super) fn place<'a, R: Reader + 'a>(
    reader: R,
    job: &Job,
    resumption: Option<Resumption>,
    findings: &mut Vec<Finding>,
) -> Result<Box<dyn Source + 'a>> {
    let after = match job.start {
        Start::Default | Start::Earliest => None,
        Start::Time(ts) => Some(ts),
        Start::At(_) | Start::After(_) => {
            return Err(Error::usage(
                format!("--start-position names a place in a binlog, not in {}", R::Place::KIND),
                "give --start-ts instead",
            ));
        }
    };
    let (selection, output) = (&job.config.selection, &job.config.output);
    let scope = &Scope::new(selection)?;
    let wanted = Wanted { scope, target_ts: job.target_ts, output };
    let is_rescoped = resumption.as_ref().is_some_and(|last| {
        let tables =
            |of: &Selection| (of.rules.clone(), of.case_sensitive, of.ignore_ineligible_table);
        tables(&last.settings.selection) != tables(selection)
    });
    if is_rescoped {
        findings.push(warning(
            "the filter has changed, and a table that joins gets only later changes",
            "for its whole history, read it into an empty prefix",
        ));
    }
    let is_new = resumption.is_none();
    let state = match resumption {
        None => reader.begin(after, &wanted)?,
        Some(last) => Bookmark::restore(&last.position)?,
    };
    let checked = reader.check(&state, &wanted);
    findings.extend(if is_new { checked } else { checked.map_err(way_out) }?);
    Ok(Box::new(Stored { reader, state, follows: !job.until_caught_up, is_rescoped }))
}

fn way_out(error: Error) -> Error {
    error.or_else("If the source is beyond repair, `lakefeed rebind` moves this feed to a server")
}

impl<R: Reader> fmt::Display for Stored<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.state.fmt(f)
    }
}

impl<R: Reader> Source for Stored<R> {
    fn position(&self) -> Arc<dyn Position> {
        Arc::new(self.state.clone())
    }

    fn tables(&self, scope: &Scope) -> Vec<Arc<TableSchema>> {
        let mut tables = self.reader.tables();
        tables.retain(|schema| scope.includes(&schema.name, Some(schema)));
        tables
    }

    fn restore(&mut self, position: &StoredPosition) -> Result<()> {
        Bookmark::restore(position).map(|state| self.state = state)
    }

    fn begin_new_versions(&mut self) {
        self.state.begin_new_versions();
    }

    fn rescope(&mut self, _: &Scope, _: &Scope) -> Result<()> {
        if self.is_rescoped {
            self.state.rescope();
        }
        Ok(())
    }

    fn preview(&self, stretch: &Stretch, outlet: &dyn Outlet) -> Result<()> {
        self.reader.stream(self.state.clone(), stretch, false, outlet).map(drop)
    }

    fn stream(&mut self, stretch: &Stretch, outlet: &dyn Outlet) -> Result<()> {
        let follows = self.follows && stretch.is_live;
        let streamed = self.reader.stream(self.state.clone(), stretch, follows, outlet);
        self.state = streamed.map_err(way_out)?;
        Ok(())
    }
}
