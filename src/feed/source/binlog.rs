//! A binlog as a feed's source.

use std::{fmt, sync::Arc};

use super::Source;
use crate::{
    config::TableFilter,
    feed::{Finding, Job, orders::Orders},
    lake::Resumption,
    model::{
        CommitTs, Error, Flag, Origin, Outlet, Position, Result, StoredPosition, TableName,
        TableSchema,
    },
    mysql::Coordinates,
    source::{
        Scope, Stretch,
        binlog::{BinlogSource, Leap, Outlook, Run, SchemaFile, State, skipped_gtids},
    },
};

struct Binlog<'a> {
    source: BinlogSource,
    job: &'a Job,
    schema_file: Option<SchemaFile>,
    state: State,
    until: Option<Coordinates>,
    winds_up: Arc<Flag>,
    /// With the state that it lands in.
    leap: Option<(Leap, State)>,
    at_sink: Vec<(TableName, String)>,
}

/// What a feed's orders mean for its source.
pub(in crate::feed) struct Steer {
    pub(in crate::feed) leap: Option<Leap>,
    /// For a leap: the definitions of the tables that the sink has.
    pub(in crate::feed) at_sink: Vec<(TableName, String)>,
    /// Raised when the feed should end its stretch, to take orders.
    pub(in crate::feed) winds_up: Arc<Flag>,
}

pub(super) fn place<'a>(
    source: BinlogSource,
    job: &'a Job,
    resumption: Option<Resumption>,
    Steer { leap, at_sink, winds_up }: Steer,
    findings: &mut Vec<Finding>,
) -> Result<Box<dyn Source + 'a>> {
    let scope = Scope::new(&job.config.selection)?;
    let schema_file =
        job.schema_file.as_deref().map(|path| source.read_schema_file(path)).transpose()?;
    skipped_gtids(&job.config.skips)?;
    let mut landing = None;
    let (mut state, stored_scope) = match (resumption, leap) {
        (None, None) => {
            let mut state = source.begin(&job.start, &scope, schema_file.as_ref())?;
            state.skip(&job.config.skips, true)?;
            (state, None)
        }
        (None, Some(_)) => {
            return Err(Error::usage(
                format!("{} has no feed {} to move", job.config.sink, job.changefeed_id),
                "give --sink-uri and --changefeed-id as `lakefeed run` has them",
            ));
        }
        (Some(Resumption { settings, position }), Some(leap)) => {
            let (mut state, before) =
                (source.take_off(&position, leap, &at_sink)?, Scope::new(&settings.selection)?);
            let there = source.landing((&state, leap), &job.start, &scope, schema_file.as_ref())?;
            state.leap(there.clone(), leap, (&before, &scope), None);
            landing = Some((leap, there));
            (state, Some(before))
        }
        (Some(Resumption { settings, position }), None) => {
            (source.resume(&position)?, Some(Scope::new(&settings.selection)?))
        }
    };
    match &stored_scope {
        Some(before) => {
            findings.extend(source.rescope(&mut state, before, &scope, job.backfill)?)
        }
        None => state.tables_mut().rescope(None, &scope, job.backfill),
    }
    findings.extend(source.check_tables(&state, &scope)?);
    Ok(Box::new(Binlog {
        source,
        job,
        schema_file,
        state,
        until: None,
        winds_up,
        leap: landing,
        at_sink,
    }))
}

impl Binlog<'_> {
    fn run(&self, stretch: &Stretch, outlet: &dyn Outlet) -> Result<State> {
        let run = Run {
            scope: stretch.scope.clone(),
            marks: stretch.marks.clone(),
            target_ts: stretch.target_ts,
            until: self.until.clone().filter(|_| stretch.is_live),
            winds_up: if stretch.is_live { self.winds_up.clone() } else { Arc::default() },
            live: stretch.is_live.then(|| self.job.config.snapshot.clone()),
            progress: stretch.progress.clone(),
        };
        self.source.stream(self.state.clone(), &run, outlet)
    }
}

impl fmt::Display for Binlog<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.state.fmt(f)
    }
}

impl Source for Binlog<'_> {
    fn position(&self) -> Arc<dyn Position> {
        Arc::new(self.state.clone())
    }

    fn tables(&self, scope: &Scope) -> Vec<Arc<TableSchema>> {
        self.state.tables().known_in(scope).collect()
    }

    fn note_end(&mut self) -> Result<()> {
        self.source.end().map(|end| self.until = Some(end))
    }

    fn restore(&mut self, position: &StoredPosition) -> Result<()> {
        self.state = match &self.leap {
            Some((leap, _)) => self.source.take_off(position, *leap, &self.at_sink)?,
            None => State::restore(position)?,
        };
        Ok(())
    }

    fn is_another_server(&self) -> bool {
        self.source.is_another_server(&self.state)
    }

    fn fail_over(&mut self, published: &[&Origin], highest_ts: CommitTs) -> Result<()> {
        self.source.fail_over(&mut self.state, published.iter().copied(), highest_ts)
    }

    fn find_again(&mut self) -> Result<()> {
        self.source.find_again(&mut self.state)
    }

    fn leap(&mut self, before: &Scope, highest_ts: Option<CommitTs>) -> Result<Outlook> {
        let (leap, landing) =
            self.leap.clone().ok_or_else(|| Error::internal("no place to land"))?;
        let now = Scope::new(&self.job.config.selection)?;
        Ok(self.state.leap(landing, leap, (before, &now), highest_ts))
    }

    fn obey(&mut self, orders: &Orders<'_>, scope: &Scope) -> Result<()> {
        for rules in &orders.rereads {
            let filter = TableFilter::new(rules, self.job.config.selection.case_sensitive)?;
            match (self.state.reread(&filter, scope), rules.join(", ")) {
                (0, rules) => tracing::warn!("resnapshot: no exported table matches {rules}"),
                (count, rules) => {
                    tracing::info!("resnapshot: reading {rules} afresh. Tables: {count}")
                }
            }
        }
        self.state.note_requests(&orders.requests);
        Ok(())
    }

    fn supply(&mut self, is_settled: bool) -> Result<()> {
        self.state.skip(&self.job.config.skips, is_settled)?;
        self.schema_file.as_ref().map_or(Ok(()), |file| self.source.supply(&mut self.state, file))
    }

    fn begin_new_versions(&mut self) {
        self.state.begin_new_versions();
    }

    fn rescope(&mut self, before: &Scope, now: &Scope) -> Result<()> {
        self.source.rescope(&mut self.state, before, now, self.job.backfill).map(drop)
    }

    fn preview(&self, stretch: &Stretch, outlet: &dyn Outlet) -> Result<()> {
        self.run(stretch, outlet).map(drop)
    }

    fn stream(&mut self, stretch: &Stretch, outlet: &dyn Outlet) -> Result<()> {
        self.state = self.run(stretch, outlet)?;
        let left = self.state.tables().snapshots_left();
        if stretch.is_live && left > 0 {
            tracing::warn!("{left} tables still await their snapshots; the next run takes them");
        }
        Ok(())
    }
}
