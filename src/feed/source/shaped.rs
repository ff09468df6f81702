//! A source with the feed's filters, routes and masks applied to it.

use std::{fmt, sync::Arc};

use super::Source;
use crate::{
    config::SourceUri,
    feed::{Finding, Job, orders::Orders},
    lake::{Resumption, Settings},
    model::{CommitTs, Origin, Outlet, Position, Result, StoredPosition, TableSchema},
    source::{Scope, Stretch, binlog::Outlook},
    transform::{Shaper, Transform},
};

struct Shaped<'a> {
    source: Box<dyn Source + 'a>,
    /// Under the stored settings, until the feed has gone on to the job's.
    shaper: Shaper,
    /// The job's, if they differ.
    next: Option<Arc<Transform>>,
    /// Only a binlog knows its tables as they are at the position.
    is_binlog: bool,
}

/// `source` is at the start of a new feed, or at the position of `last`. `transform` is the job's.
pub(in crate::feed) fn shape<'a>(
    source: Box<dyn Source + 'a>,
    job: &Job,
    transform: Transform,
    last: Option<Resumption>,
    findings: &mut Vec<Finding>,
) -> Result<Box<dyn Source + 'a>> {
    let (config, transform) = (&job.config, Arc::new(transform));
    let scope = Scope::new(&config.selection)?;
    let stored =
        last.as_ref().map(|Resumption { settings: Settings { selection, output }, .. }| {
            Transform::new(selection, output, &config.mask_keys).map(Arc::new)
        });
    let stored = stored.transpose().map_err(|error| {
        error.or_else("If that key is lost, set a new one, and run `lakefeed resnapshot --storage SINK-URI --all`")
    })?;
    let warnings = transform.check(&source.tables(&scope), stored.as_deref())?;
    findings.extend(warnings.into_iter().map(Finding::Warning));
    let is_unchanged = last.as_ref().is_some_and(|Resumption { settings, .. }| {
        (&settings.selection, &settings.output) == (&config.selection, &config.output)
    });
    let mut shaped = Shaped {
        source,
        shaper: Shaper::new(stored.unwrap_or_else(|| transform.clone())),
        next: (!is_unchanged).then_some(transform),
        is_binlog: matches!(job.source, SourceUri::Binlog(_)),
    };
    if last.is_none() {
        shaped.adopt(&scope)?;
    }
    Ok(Box::new(shaped))
}

impl Shaped<'_> {
    fn adopt(&mut self, scope: &Scope) -> Result<()> {
        let Some(transform) = self.next.take() else { return Ok(()) };
        let tables = self.is_binlog.then(|| self.source.tables(scope));
        self.shaper.adopt(transform, tables, self.source.position().ts())
    }
}

impl fmt::Display for Shaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(f)
    }
}

impl Source for Shaped<'_> {
    fn position(&self) -> Arc<dyn Position> {
        self.shaper.position(self.source.position())
    }

    /// As the sink gets them.
    fn tables(&self, scope: &Scope) -> Vec<Arc<TableSchema>> {
        let transform = self.next.as_deref().unwrap_or(self.shaper.transform());
        transform.targets_of(&self.source.tables(scope))
    }

    fn note_end(&mut self) -> Result<()> {
        self.source.note_end()
    }

    fn restore(&mut self, position: &StoredPosition) -> Result<()> {
        self.shaper.restore(position)?;
        self.source.restore(position)
    }

    fn is_another_server(&self) -> bool {
        self.source.is_another_server()
    }

    fn fail_over(&mut self, published: &[&Origin], highest_ts: CommitTs) -> Result<()> {
        self.source.fail_over(published, highest_ts)
    }

    fn find_again(&mut self) -> Result<()> {
        self.source.find_again()
    }

    fn leap(&mut self, before: &Scope, highest_ts: Option<CommitTs>) -> Result<Outlook> {
        self.source.leap(before, highest_ts)
    }

    fn obey(&mut self, orders: &Orders<'_>, scope: &Scope) -> Result<()> {
        self.source.obey(orders, scope)
    }

    fn supply(&mut self, is_settled: bool) -> Result<()> {
        self.source.supply(is_settled)
    }

    fn begin_new_versions(&mut self) {
        self.source.begin_new_versions();
    }

    fn rescope(&mut self, before: &Scope, now: &Scope) -> Result<()> {
        self.source.rescope(before, now)?;
        self.adopt(now)
    }

    fn preview(&self, stretch: &Stretch, outlet: &dyn Outlet) -> Result<()> {
        self.shaper.clone().run(
            self.source.position().ts(),
            &stretch.marks,
            outlet,
            |marks, outlet| self.source.preview(&Stretch { marks, ..stretch.clone() }, outlet),
        )
    }

    fn stream(&mut self, stretch: &Stretch, outlet: &dyn Outlet) -> Result<()> {
        self.shaper.run(self.source.position().ts(), &stretch.marks, outlet, |marks, outlet| {
            self.source.stream(&Stretch { marks, ..stretch.clone() }, outlet)
        })
    }
}
