//! The target server, as one feed's destination.

use std::{fmt, iter};

use super::{
    checks::check_account,
    fence::Fence,
    ledger::{Ledger, StatementId},
    session::Session,
};
use crate::{
    config::MysqlSink,
    lake::{Resumption, Settings, WriterId},
    model::{CommitTs, Error, Mark, Origin, Result, StoredPosition},
};

/// Every method blocks. After an error, it must be opened anew.
pub(crate) struct Target {
    pub(super) config: MysqlSink,
    pub(super) session: Session,
    pub(super) fence: Fence,
    pub(super) ledger: Ledger,
    /// The checkpoint may not pass this while snapshots are loading.
    pub(super) checkpoint_limit: Option<CommitTs>,
    changefeed_id: String,
}

impl Target {
    /// It writes nothing, and disturbs no running writer.
    pub(crate) fn open(config: &MysqlSink, changefeed_id: &str) -> Result<Self> {
        let open = || {
            let (mut session, fence) =
                (Session::open(&config.server)?, Fence::new(changefeed_id, ""));
            // The server names one missing privilege at a time, and the check names them all.
            let ledger = Ledger::read(&mut session, &fence.feed).map_err(|error| {
                let is_denied = error.cause().contains("command denied");
                let problems = is_denied.then(|| check_account(&mut session).ok()).flatten();
                problems.into_iter().flatten().next().unwrap_or(error)
            })?;
            let (config, changefeed_id) = (config.clone(), changefeed_id.to_owned());
            Ok(Self { config, session, fence, ledger, checkpoint_limit: None, changefeed_id })
        };
        open().map_err(in_target)
    }

    /// Where the feed would resume, if the target has one of this id.
    pub(crate) fn resumption(&self) -> Option<Resumption> {
        self.ledger.resumption()
    }

    /// Fences every earlier writer, and removes the tables that it left unfinished.
    pub(crate) fn claim(&mut self, writer: &mut WriterId) -> Result<()> {
        self.fence = Fence::new(&self.changefeed_id, writer.token());
        self.fence.claim(&mut self.session, writer.has_claimed()).map_err(in_target)?;
        writer.note_claim();
        self.start_afresh().map_err(in_target)
    }

    /// Goes back to the last commit.
    pub(super) fn start_afresh(&mut self) -> Result<()> {
        self.session.roll_back()?;
        self.ledger = Ledger::read(&mut self.session, &self.fence.feed)?;
        self.discard_unfinished()
    }

    /// Those beyond the position.
    pub(crate) fn marks(&self) -> &[Mark] {
        &self.ledger.ahead.marks
    }

    /// The highest ts beyond the position that the target has a trace of.
    pub(crate) fn highest_ts(&self) -> Option<CommitTs> {
        let applied = self.ledger.ahead.applied.iter().filter_map(|statement| statement.ts);
        applied.chain(self.marks().iter().map(|mark| mark.ts)).max()
    }

    /// The transactions beyond the position of which the target has a part.
    pub(crate) fn origins(&self) -> Vec<&Origin> {
        self.ledger.ahead.applied.iter().filter_map(|statement| statement.origin.as_ref()).collect()
    }

    /// The source is another server now, with other commit ts. It counts from the next commit.
    pub(crate) fn fail_over(&mut self) {
        let ahead = &mut self.ledger.ahead;
        ahead.marks.clear();
        let has_origin = |statement: &StatementId| statement.origin.is_some();
        ahead.applied.retain(has_origin);
        ahead.pending.take_if(|pending| !has_origin(&pending.statement));
        let pending = ahead.pending.iter_mut().map(|pending| &mut pending.statement);
        iter::chain(&mut ahead.applied, pending).for_each(|statement| statement.ts = None);
    }

    /// Whether it has statements that only their origins name.
    pub(crate) fn is_failing_over(&self) -> bool {
        let ahead = &self.ledger.ahead;
        let pending = ahead.pending.iter().map(|pending| &pending.statement);
        iter::chain(&ahead.applied, pending).any(|statement| statement.ts.is_none())
    }

    /// Commits a position with the settings that apply from there. Returns the checkpoint ts.
    pub(crate) fn begin_at(
        &mut self,
        settings: &Settings,
        position: StoredPosition,
    ) -> Result<CommitTs> {
        // Which tables are copied has no bearing on the columns of each.
        let shaping = |settings: &Settings| {
            let mut settings = settings.clone();
            settings.selection.rules.clear();
            settings
        };
        if self.resumption().is_some_and(|last| shaping(&last.settings) != shaping(settings)) {
            for name in Vec::from_iter(self.ledger.tables().keys().cloned()) {
                self.ledger.edit_table(&name, |owned| owned.has_older_settings = true);
            }
        }
        self.ledger.move_to(settings.clone(), position);
        self.commit().map_err(in_target)
    }

    pub(super) fn commit(&mut self) -> Result<CommitTs> {
        self.ledger.commit(&mut self.session, &self.fence, self.checkpoint_limit)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.config.server.fmt(f)
    }
}

/// The client's errors do not say which end of the feed they are about.
pub(super) fn in_target(error: Error) -> Error {
    error.at("the target")
}
