//! The redo log as a feed's source. `redo apply` is this half alone.

use std::{fmt, sync::Arc};

use super::passing::Passing;
use crate::{
    config::SinkUri,
    feed::{Feed, Finding, STOP_POLL, source::Source},
    lake::WriterId,
    model::{CommitTs, Error, Outlet, Position, Result, StoredPosition, TableSchema},
    redo::{self, Head, Place, Reading, RedoSource, Streamed, Tail},
    source::{Scope, Stretch},
};

struct Logged {
    source: RedoSource,
    place: Place,
    /// The tables that were logged, and those that the feed still wants, if they differ.
    narrowed: Option<(Scope, Scope)>,
    passing: Passing,
    is_interrupted: bool,
}

impl Feed {
    /// Brings the sink to the end of the log. The job's source and settings play no part.
    pub(crate) fn apply_log(&self, head: &Arc<Head>) -> Result<()> {
        let attempt = |writer: &mut WriterId| {
            while self.deliver(head, None, writer, false)? && !self.stop.is_raised() {}
            Ok(())
        };
        self.retry(attempt, || self.progress.signs_of_delivery())
    }

    /// Has `half` follow the log once it has begun, until its writer has ended.
    pub(super) fn keep_delivering(&self, half: &Self, tail: &Arc<Tail>) -> Result<()> {
        let attempt = |writer: &mut WriterId| loop {
            match tail.wait(None, STOP_POLL) {
                (None, true) => {}
                (Some(head), _) if half.deliver_past_gaps(&head, tail, writer)? => {}
                _ => return Ok(()),
            }
        };
        self.retry(attempt, || self.progress.signs_of_delivery())
    }

    /// A server that cannot take a table's changes need not, if a snapshot is to replace them.
    fn deliver_past_gaps(
        &self,
        head: &Arc<Head>,
        tail: &Arc<Tail>,
        writer: &mut WriterId,
    ) -> Result<bool> {
        let error = match self.deliver(head, Some(tail), writer, false) {
            Err(error) if !error.is_transient() && self.job.config.sink.store().is_err() => error,
            outcome => return outcome,
        };
        let head = tail.head().unwrap_or_else(|| head.clone());
        if !Passing::default().add_gaps(&head, CommitTs(self.progress.checkpoint_ts.get()))? {
            return Err(error);
        }
        // The error is not logged, as it may name a key.
        tracing::warn!(
            "the target cannot go on; leaving out the changes that snapshots will replace"
        );
        self.deliver(&head, Some(tail), writer, true)
    }

    /// One life of the sink. Returns whether the log has more for another.
    fn deliver(
        &self,
        head: &Arc<Head>,
        tail: Option<&Arc<Tail>>,
        writer: &mut WriterId,
        is_stuck: bool,
    ) -> Result<bool> {
        let (name, mut findings) = (&self.job.config.sink, Vec::new());
        let sink = self.open_sink(false, &mut findings)?;
        if let Some(Finding::Problem(error)) = findings.pop() {
            return Err(error);
        }
        // Also before the claim, so that a refusal leaves the sink untouched.
        let ts = redo::admit(head, sink.peek().as_ref(), name)?.ts();
        if tail.is_none() && self.job.target_ts.is_some_and(|target| target < ts) {
            return Err(Error::needs_person(
                format!("{name} is at ts {ts}, which is already beyond --target-ts"),
                "apply the log to an older copy, or use `lakefeed restore`",
            ));
        }
        let sink = &mut *sink.claim(self, writer)?;
        let resumption = sink.resumption(self)?;
        let place = redo::admit(head, resumption.as_ref(), name)?;

        let mut source =
            RedoSource::new(head.clone(), &self.runtime, self.job.config.memory_quota / 16);
        let (mut settings, mut narrowed) = (source.settings_at(&place).clone(), None);
        if let Some(tail) = tail {
            source = source.following(tail.clone());
            // Tables that the feed now leaves out go at once: one of them may be why the sink
            // stopped. The sink's settings say so, lest they be taken for whole meanwhile.
            let logged = Scope::new(&settings.selection)?;
            settings.selection = settings.selection.narrowed_to(&self.job.config.selection);
            narrowed = Some((logged, Scope::new(&settings.selection)?))
                .filter(|_| !settings.selection.narrowed_by.is_empty());
        }
        // A lake takes every row, and must be able to make its files again.
        let is_server = !matches!(name, SinkUri::Store(_));
        let skipped = if is_server { &self.job.config.skips.ts[..] } else { &[] };
        let mut passing = Passing::new(skipped, place.ts());
        if is_stuck {
            passing.add_gaps(head, place.ts())?;
        }
        let mut source = Logged { source, place, narrowed: None, passing, is_interrupted: false };
        tracing::info!("delivering into {sink} from {source}");
        if let Some(last) = resumption {
            sink.recover(self, &mut source, &last.settings)?;
        }
        source.narrowed = narrowed;
        let stretch = self.replay(sink, Scope::new(&settings.selection)?, self.job.target_ts);
        sink.write(self, &mut source, &settings, &Stretch { is_live: true, ..stretch })?;
        if let Some((tail, last)) = tail.zip(sink.resumption(self)?) {
            Place::restore(&last.position)?.iter().for_each(|place| tail.note_durable(place));
        }
        Ok(source.is_interrupted)
    }
}

impl Logged {
    fn read(&self, stretch: &Stretch, outlet: &dyn Outlet) -> Result<Streamed> {
        let leaves_out = &|table: &TableSchema| {
            let includes = |scope: &Scope| scope.includes(&table.name, Some(table));
            self.narrowed.as_ref().is_some_and(|(logged, now)| includes(logged) && !includes(now))
        };
        let Stretch { marks, target_ts, is_live, .. } = stretch;
        let reading =
            Reading { marks, target_ts: *target_ts, with_snapshots: *is_live, leaves_out };
        self.source.stream(self.place.clone(), &reading, &self.passing.before(outlet))
    }
}

impl fmt::Display for Logged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.place.fmt(f)
    }
}

/// Its place, its tables and their versions are all decided by the log.
impl Source for Logged {
    fn position(&self) -> Arc<dyn Position> {
        Arc::new(self.place.clone())
    }

    fn tables(&self, _: &Scope) -> Vec<Arc<TableSchema>> {
        Vec::new()
    }

    fn restore(&mut self, _: &StoredPosition) -> Result<()> {
        Err(Error::internal("a place in the redo log is admitted, not restored"))
    }

    fn begin_new_versions(&mut self) {}

    fn rescope(&mut self, _: &Scope, _: &Scope) -> Result<()> {
        Ok(())
    }

    fn preview(&self, stretch: &Stretch, outlet: &dyn Outlet) -> Result<()> {
        self.read(stretch, outlet).map(drop)
    }

    fn stream(&mut self, stretch: &Stretch, outlet: &dyn Outlet) -> Result<()> {
        Streamed { place: self.place, is_interrupted: self.is_interrupted } =
            self.read(stretch, outlet)?;
        Ok(())
    }
}
