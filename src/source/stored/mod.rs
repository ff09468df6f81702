//! What the sources that read stored changes share: lakes, and files of canal-json.
//!
//! A [`Reader`] decodes a file at a time into a [`Queue`] of [`Line`]s, and gives the lines to a
//! [`Sender`] in commit order. The sender makes items of them, and keeps the [`Bookmark`].

mod bookmark;
mod chunk;
mod definitions;
mod line;
pub(super) mod pairs;
mod queue;
mod sender;

use std::{sync::Arc, time::Duration};

use super::{Finding, Scope, Stretch, warning};
use crate::{
    config::Output,
    model::{CommitTs, Outlet, Result, TableSchema},
};
pub(crate) use bookmark::{Bookmark, Place};
#[cfg(feature = "kafka")]
pub(super) use bookmark::{current, unreadable, versioned};
pub(super) use definitions::{Definitions, Described};
pub(super) use line::{Head, Line};
pub(super) use queue::{Queue, Spool, SpoolLimits};
pub(crate) use sender::Sender;

/// How often a waiting source looks whether it should stop.
const STOP_POLL: Duration = Duration::from_millis(50);

/// What a feed wants of a source.
pub(crate) struct Wanted<'a> {
    pub(crate) scope: &'a Scope,
    pub(crate) target_ts: Option<CommitTs>,
    /// How the sink writes.
    pub(crate) output: &'a Output,
}

impl Wanted<'_> {
    pub(crate) fn includes(&self, schema: &TableSchema) -> bool {
        self.scope.includes(&schema.name, Some(schema))
    }
}

/// Every method blocks, so a source lives on threads of its own.
pub(crate) trait Reader: Send + Sync {
    type Place: Place;

    /// Where a new feed starts: at the beginning, or after a ts.
    fn begin(&self, after: Option<CommitTs>, wanted: &Wanted<'_>) -> Result<Bookmark<Self::Place>>;

    /// Fails if reading cannot go on from `state`.
    fn check(&self, state: &Bookmark<Self::Place>, wanted: &Wanted<'_>) -> Result<Vec<Finding>>;

    /// The tables that are known before any is read, as they last were.
    fn tables(&self) -> Vec<Arc<TableSchema>> {
        Vec::new()
    }

    /// Sends what the source held when it was opened, and whatever comes while the sender waits.
    fn read(&self, sender: &mut Sender<'_, Self::Place>) -> Result<()>;

    /// Streams from `state`, and returns the last position sent. After an error too, every whole
    /// transaction before it has been sent.
    fn stream(
        &self,
        state: Bookmark<Self::Place>,
        stretch: &Stretch,
        follows: bool,
        outlet: &dyn Outlet,
    ) -> Result<Bookmark<Self::Place>> {
        let mut sender = Sender::new(state, stretch, follows, outlet);
        let read = self.read(&mut sender);
        let finished = sender.finish();
        read.and(finished)
    }
}

/// For a source whose updates have no old rows.
pub(super) fn old_rows_warning(output: &Output) -> Option<Finding> {
    output.has_old_rows().then(|| {
        warning(
            "the source's updates have no old rows, so each is written with its new row as its old",
            "write the source with output-old-value = true, or as canal-json",
        )
    })
}
