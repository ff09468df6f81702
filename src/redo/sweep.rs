//! Deletes what a meta record no longer needs, beside the writer and without holding it up. What
//! one record does not need no later one does, so even a fenced writer deletes safely.

use std::sync::Arc;

use tokio::task::JoinHandle;
use tracing::Instrument;

use super::{
    Head,
    log::{ATTACHMENTS, FILES, META, parse_file_name},
};
use crate::{
    lake::{Log, number_of},
    model::Result,
};

#[derive(Default)]
pub(super) struct Sweeper {
    running: Option<JoinHandle<Swept>>,
}

#[derive(Default)]
struct Swept {
    /// The record that the last whole sweep went by.
    last: Option<Arc<Head>>,
    is_failing: bool,
}

impl Sweeper {
    /// Does nothing while the sweep before is under way. `number` is that of the head's record.
    pub(super) async fn start(&mut self, head: Arc<Head>, number: u64) {
        if self.running.as_ref().is_none_or(JoinHandle::is_finished) {
            let swept = self.wait().await;
            self.running = Some(tokio::spawn(swept.sweep(head, number).in_current_span()));
        }
    }

    pub(super) async fn finish(mut self, head: Arc<Head>, number: u64) {
        self.wait().await.sweep(head, number).await;
    }

    async fn wait(&mut self) -> Swept {
        match self.running.take() {
            Some(running) => running.await.unwrap_or_default(),
            None => Swept::default(),
        }
    }
}

impl Swept {
    async fn sweep(self, head: Arc<Head>, number: u64) -> Self {
        match delete_unneeded(&head, number, self.last.as_deref()).await {
            Ok(()) => Self { last: Some(head), is_failing: false },
            Err(error) => {
                if !self.is_failing {
                    tracing::warn!("the redo log grows until this is mended: {error}");
                }
                Self { is_failing: true, ..self }
            }
        }
    }
}

async fn delete_unneeded(head: &Head, number: u64, last: Option<&Head>) -> Result<()> {
    let Head { store, state, .. } = head;
    // The record before is the proof that this one was not written by a fenced writer.
    Log::empty(store, META).trim_below(number - 1).await?;

    match last {
        Some(last) if last.state.last_run().claim == state.last_run().claim => {
            let files = last.state.start.file..state.start.file;
            store.delete_all(Vec::from_iter(files.map(|file| last.path_of(file)))).await?;
        }
        // Only a listing shows what earlier writers left behind.
        _ => {
            let is_unneeded = |(file, claim): (u64, u64)| {
                file < state.start.file
                    || claim < state.last_run().claim && claim != state.run_of_file(file).claim
            };
            store
                .delete_chosen(FILES, |name| parse_file_name(name).is_some_and(is_unneeded))
                .await?;
        }
    }

    let in_use = &state.resume.attachments;
    if last.is_some_and(|last| last.state.resume.attachments == *in_use) {
        return Ok(());
    }
    let is_unneeded = |name: &str| {
        number_of(name).is_some_and(|first| first < number)
            && !in_use.contains(&format!("{ATTACHMENTS}/{name}"))
    };
    store.delete_chosen(ATTACHMENTS, is_unneeded).await
}
