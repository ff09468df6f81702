//! A transform together with the ledger that goes with one of the source's positions.

use std::sync::Arc;

use super::{Transform, ledger::Ledger, outlet::Shaping, stored};
use crate::model::{
    CommitTs, Error, Mark, Origin, Outlet, Position, Result, StoredPosition, TableSchema,
};

/// What is added to the source's own position and marks.
pub(super) const FIELD: &str = "shapes";

/// A transform at one of the source's positions.
#[derive(Clone)]
pub(crate) struct Shaper {
    pub(super) transform: Arc<Transform>,
    pub(super) ledger: Ledger,
}

impl Shaper {
    /// [`Self::adopt`] or [`Self::restore`] must follow.
    pub(crate) fn new(transform: Arc<Transform>) -> Self {
        Self { transform, ledger: Ledger::default() }
    }

    pub(crate) fn transform(&self) -> &Transform {
        &self.transform
    }

    pub(crate) fn restore(&mut self, position: &StoredPosition) -> Result<()> {
        let ledger = position.state.get(FIELD).map(|hash| {
            let attachment = position.attachments.iter().find(|found| *hash == found.hash);
            attachment.ok_or_else(stored::unreadable).and_then(Ledger::restore)
        });
        self.ledger = ledger.transpose()?.unwrap_or_default();
        Ok(())
    }

    /// Goes on under other settings, with a new version of each merged table. `tables` are those
    /// that the source has at `ts`, if it can say.
    pub(crate) fn adopt(
        &mut self,
        transform: Arc<Transform>,
        tables: Option<Vec<Arc<TableSchema>>>,
        ts: CommitTs,
    ) -> Result<()> {
        let since = ts.unless_zero().filter(|_| tables.is_some());
        self.ledger = match transform.reshapes() {
            true => self.ledger.resettled(&transform, tables, since)?,
            false => Ledger::default(),
        };
        self.transform = transform;
        Ok(())
    }

    /// The source's position, with what must be stored beside it.
    pub(crate) fn position(&self, source: Arc<dyn Position>) -> Arc<dyn Position> {
        match self.transform.reshapes() {
            true => Arc::new(ShapedPosition { source, ledger: self.ledger.clone() }),
            false => source,
        }
    }

    /// Runs a source that starts at `ts`, giving it its own part of `marks` and an outlet, and
    /// moves to the last position that it sent.
    pub(crate) fn run(
        &mut self,
        ts: CommitTs,
        marks: &[Mark],
        outlet: &dyn Outlet,
        source: impl FnOnce(Vec<Mark>, &dyn Outlet) -> Result<()>,
    ) -> Result<()> {
        let mut marks = marks.to_vec();
        let shaping = Shaping::new(self.clone(), ts, &mut marks, outlet)?;
        let outcome = source(marks, &shaping);
        self.ledger = shaping.into_ledger();
        outcome
    }
}

struct ShapedPosition {
    source: Arc<dyn Position>,
    ledger: Ledger,
}

impl Position for ShapedPosition {
    fn ts(&self) -> CommitTs {
        self.source.ts()
    }

    fn checkpoint_ts(&self) -> CommitTs {
        self.source.checkpoint_ts()
    }

    fn has_passed(&self, origin: &Origin) -> bool {
        self.source.has_passed(origin)
    }

    fn to_stored(&self) -> Result<StoredPosition> {
        let (mut stored, ledger) = (self.source.to_stored()?, self.ledger.to_attachment()?);
        let state = stored
            .state
            .as_object_mut()
            .ok_or_else(|| Error::internal("a position is no object"))?;
        state.insert(FIELD.to_owned(), ledger.hash.clone().into());
        stored.attachments.push(ledger);
        Ok(stored)
    }
}
