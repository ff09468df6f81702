//! A feed's work runs on a thread and a runtime of its own. So it cannot starve the API or another
//! feed, a panic ends it alone, and whatever it has left running ends with it.

use std::{sync::Arc, thread};

use tokio::{runtime::Builder, sync::oneshot};
use tracing::Span;

use super::FeedName;
use crate::{
    feed::{Feed, Job},
    model::{Error, Flag, Progress, Result},
};

/// What is logged within it names the feed.
pub(super) fn span(name: &FeedName) -> Span {
    tracing::error_span!(parent: None, "feed", changefeed = %name.id, namespace = %name.namespace)
}

pub(super) async fn on_thread<T: Send + 'static>(
    name: &FeedName,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let ((done, outcome), span) = (oneshot::channel(), span(name));
    let thread = thread::Builder::new().stack_size(STACK_BYTES);
    thread.spawn(move || done.send(span.in_scope(work)).ok()).map_err(exhausted)?;
    outcome.await.unwrap_or_else(|_| Err(Error::internal("the feed's thread failed")))
}

/// As much as the main thread has, on which `run` does the same work.
const STACK_BYTES: usize = 8 << 20;

pub(super) async fn with_feed<T: Send + 'static>(
    name: &FeedName,
    (job, progress, stop): (Job, Arc<Progress>, Arc<Flag>),
    work: impl FnOnce(Feed) -> Result<T> + Send + 'static,
) -> Result<T> {
    on_thread(name, move || {
        let runtime =
            Builder::new_multi_thread().worker_threads(job.config.threads).enable_all().build();
        let runtime = runtime.map_err(exhausted)?;
        work(Feed::new(job, runtime.handle().clone(), progress, stop))
    })
    .await
}

fn exhausted(error: std::io::Error) -> Error {
    Error::transient(
        format!("cannot start the feed's threads: {error}"),
        "raise the server's limits on threads and open files, or run fewer feeds on it",
    )
}
