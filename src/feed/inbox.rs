//! The requests that people have left at a feed's sink, as far as the feed has seen them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use crate::{
    config::{SinkUri, StoreUri},
    lake::Request,
    model::{Error, Flag, Result, in_current_span, lock},
    sink::mysql::Requests,
    store::Store,
};

/// Where requests wait.
#[derive(Clone)]
pub(super) enum Mailbox {
    Lake(Store),
    Mysql(Box<Requests>),
    #[cfg(feature = "kafka")]
    Kafka(crate::sink::kafka::Requests),
}

impl Mailbox {
    async fn all(&self) -> Result<Vec<Request>> {
        match self.clone() {
            Self::Lake(store) => Request::all_in(&store).await,
            Self::Mysql(requests) => blocking(move || requests.all()).await,
            #[cfg(feature = "kafka")]
            Self::Kafka(requests) => blocking(move || requests.all()).await,
        }
    }

    async fn remove(&self, id: String) -> Result<()> {
        match self.clone() {
            Self::Lake(store) => Request::remove_from(&store, &id).await,
            Self::Mysql(requests) => blocking(move || requests.remove(&id)).await,
            #[cfg(feature = "kafka")]
            Self::Kafka(requests) => blocking(move || requests.remove(&id)).await,
        }
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(in_current_span(work)).await.map_err(Error::internal)?
}

#[derive(Default)]
pub(super) struct Inbox(Mutex<Seen>);

#[derive(Default)]
struct Seen {
    mailbox: Option<Mailbox>,
    waiting: BTreeMap<String, Request>,
    /// It keeps those that have been removed, which a slow listing may still bring.
    met: BTreeSet<String>,
    /// Those of `met` that may still be in the mailbox.
    unremoved: BTreeSet<String>,
    /// Raised while any is waiting.
    has_news: Arc<Flag>,
}

impl Inbox {
    /// The feed has committed to the requests in `met`.
    pub(super) async fn open(&self, mailbox: Mailbox, met: Vec<String>) -> Result<()> {
        lock(&self.0).mailbox = Some(mailbox);
        self.note_met(met);
        self.look().await
    }

    async fn look(&self) -> Result<()> {
        let Some(mailbox) = lock(&self.0).mailbox.clone() else { return Ok(()) };
        let requests = mailbox.all().await?;
        let mut seen = lock(&self.0);
        for request in requests {
            if seen.met.contains(&request.id) {
                seen.unremoved.insert(request.id);
            } else {
                seen.waiting.insert(request.id.clone(), request);
                seen.has_news.raise();
            }
        }
        Ok(())
    }

    /// Looks now and then, for ever. A sink that is away is the feed's own to report.
    pub(super) fn watch(self: Arc<Self>, sink: &SinkUri) -> impl Future<Output = ()> + use<> {
        // A bucket charges for each listing.
        let pause = Duration::from_secs(match sink {
            SinkUri::Store(StoreUri::Local(_)) => 1,
            SinkUri::Mysql(_) | SinkUri::Kafka(_) => 5,
            SinkUri::Store(_) => 30,
        });
        async move {
            let mut has_failed = false;
            loop {
                tokio::time::sleep(pause).await;
                if let Err(error) = self.look().await
                    && !error.is_transient()
                    && !std::mem::replace(&mut has_failed, true)
                {
                    tracing::warn!("cannot look for requests: {error}");
                }
            }
        }
    }

    pub(super) fn waiting(&self) -> Vec<Request> {
        lock(&self.0).waiting.values().cloned().collect()
    }

    pub(super) fn has_news(&self) -> Arc<Flag> {
        lock(&self.0).has_news.clone()
    }

    /// What a position must name, if it meets `due`, so that none is met twice.
    pub(super) fn met_with(&self, due: &[Request]) -> Vec<String> {
        let ids = due.iter().map(|request| request.id.clone());
        lock(&self.0).unremoved.iter().cloned().chain(ids).collect()
    }

    fn note_met(&self, ids: Vec<String>) {
        let seen = &mut *lock(&self.0);
        seen.met.extend(ids);
        seen.waiting.retain(|id, _| !seen.met.contains(id));
        if seen.waiting.is_empty() {
            seen.has_news = Arc::default();
        }
    }

    /// For once the position that names them is committed.
    pub(super) async fn remove(&self, ids: Vec<String>) {
        self.note_met(ids.clone());
        let Some(mailbox) = lock(&self.0).mailbox.clone() else { return };
        for id in ids {
            match mailbox.remove(id.clone()).await {
                Ok(()) => drop(lock(&self.0).unremoved.remove(&id)),
                Err(error) => {
                    tracing::warn!("the request {id} is met, and stays: {}", error.cause());
                    lock(&self.0).unremoved.insert(id);
                }
            }
        }
    }
}
