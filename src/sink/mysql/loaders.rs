//! Sessions that write snapshots' rows, beside the one that commits changes. Such rows are
//! provisional, so each piece is committed as it comes.

use std::{
    sync::mpsc::{self, SyncSender},
    thread::{self, JoinHandle},
};

use super::{apply::Applier, fence::Fence, rows::Rows, session::Session};
use crate::{
    config::MysqlSink,
    model::{Error, Result, in_current_span},
};

const QUEUED_PIECES: usize = 2;

enum Task {
    Write(Rows),
    /// Answers once all earlier rows are committed.
    Confirm(SyncSender<()>),
}

pub(super) struct Loader {
    /// Both gone once the thread has ended.
    tasks: Option<SyncSender<Task>>,
    thread: Option<JoinHandle<Result<()>>>,
}

impl Loader {
    pub(super) fn start(config: &MysqlSink, fence: &Fence, number: usize) -> Result<Self> {
        let (mut session, config) = (Session::open(&config.server)?, config.clone());
        fence.admit_loader(&mut session, number)?;
        let (tasks, queue) = mpsc::sync_channel(QUEUED_PIECES);
        let thread = thread::spawn(in_current_span(move || {
            queue.iter().try_for_each(|task| match task {
                Task::Write(rows) => {
                    let changes = Vec::from_iter(rows.changes());
                    Applier::new(&mut session, &rows.plan, &config).apply(&changes)?;
                    session.commit()
                }
                Task::Confirm(reply) => reply.send(()).map_err(Error::internal),
            })
        }));
        Ok(Self { tasks: Some(tasks), thread: Some(thread) })
    }

    /// Blocks while the session is behind.
    pub(super) fn write(&mut self, rows: Rows) -> Result<()> {
        self.send(Task::Write(rows))
    }

    pub(super) fn wait(&mut self) -> Result<()> {
        let (reply, answer) = mpsc::sync_channel(1);
        self.send(Task::Confirm(reply))?;
        answer.recv().map_err(|_| self.end())
    }

    fn send(&mut self, task: Task) -> Result<()> {
        let sent = self.tasks.as_ref().and_then(|tasks| tasks.send(task).ok());
        sent.ok_or_else(|| self.end())
    }

    /// Returns why the thread has ended.
    fn end(&mut self) -> Error {
        self.tasks = None;
        let outcome = self.thread.take().and_then(|thread| thread.join().ok());
        outcome.and_then(Result::err).unwrap_or_else(|| Error::internal("a loader's thread failed"))
    }
}
