//! What the sinks share that commit their checkpoint in one transaction with the rows.

use futures::{Stream, StreamExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};

use crate::{
    lake::{Resumption, Settings},
    model::{Attachment, CommitTs, Result, StoredPosition},
};

/// A [`Resumption`] as a checkpoint holds it. The attachments are stored beside it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Resume {
    settings: Settings,
    ts: CommitTs,
    /// The serial number of the last mark before the position.
    last_mark: u64,
    /// Only the source reads this.
    source: serde_json::Value,
    /// The hashes of the source's attachments.
    attachments: Vec<String>,
}

impl Resume {
    pub(super) fn of(settings: Settings, position: StoredPosition) -> Self {
        let StoredPosition { ts, marks: last_mark, state: source, attachments } = position;
        let attachments = attachments.into_iter().map(|found| found.hash).collect();
        Self { settings, ts, last_mark, source, attachments }
    }

    /// `read` gives the attachment that has a hash.
    pub(super) fn load(self, read: impl FnMut(&str) -> Result<Attachment>) -> Result<Resumption> {
        let Self { settings, ts, last_mark: marks, source: state, attachments } = self;
        let attachments =
            attachments.iter().map(String::as_str).map(read).collect::<Result<_>>()?;
        Ok(Resumption { settings, position: StoredPosition { ts, marks, state, attachments } })
    }
}

pub(super) enum Next<T> {
    Item(T),
    Commit,
    End,
}

/// A commit that is due comes first, or a busy source would put it off for ever.
pub(super) async fn next<T>(
    items: &mut (impl Stream<Item = T> + Unpin),
    commit_due: Option<Instant>,
) -> Next<T> {
    let item = match commit_due {
        Some(due) if due <= Instant::now() => None,
        Some(due) => timeout_at(due, items.next()).await.ok(),
        None => Some(items.next().await),
    };
    item.map_or(Next::Commit, |item| item.map_or(Next::End, Next::Item))
}
