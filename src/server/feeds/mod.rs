//! The server's feeds. Each change is stored before it takes effect, so a restart finds every feed
//! as its caller was told that it is.

mod apart;
mod commands;
mod creation;
mod definition;
mod hosted;
mod records;
mod running;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
};

use futures::future::join_all;

use super::http::{ApiError, ApiResult, Code};
use crate::{
    config::StoreUri,
    model::{Flag, Result, lock},
};
pub(crate) use commands::refusal;
pub(crate) use definition::{DefaultSource, Definition, FeedName, random_id};
pub(crate) use hosted::Hosted;
use records::Records;
pub(crate) use records::{Record, State};

pub(crate) struct Feeds {
    pub(crate) default_source: Option<Arc<DefaultSource>>,
    records: Records,
    hosted: Mutex<BTreeMap<FeedName, Arc<Hosted>>>,
    creating: Mutex<BTreeSet<FeedName>>,
    /// Shared by those who create or update a feed. Whoever has it alone knows every definition.
    pub(crate) defining: tokio::sync::RwLock<()>,
    is_closing: Flag,
}

impl Feeds {
    /// Starts none.
    pub(crate) async fn open(
        state: &StoreUri,
        default_source: Option<DefaultSource>,
    ) -> Result<Arc<Self>> {
        let records = Records::open(state).await?;
        let host = |record: Record| (record.name.clone(), Arc::new(Hosted::new(record, None)));
        Ok(Arc::new(Self {
            default_source: default_source.map(Arc::new),
            hosted: Mutex::new(records.all().await?.into_iter().map(host).collect()),
            records,
            creating: Mutex::default(),
            defining: Default::default(),
            is_closing: Flag::default(),
        }))
    }

    /// In the order of their names.
    pub(crate) fn all(&self) -> Vec<Arc<Hosted>> {
        lock(&self.hosted).values().cloned().collect()
    }

    pub(crate) fn get(&self, name: &FeedName) -> ApiResult<Arc<Hosted>> {
        lock(&self.hosted).get(name).cloned().ok_or_else(|| no_such_feed(name))
    }

    pub(crate) fn is_closing(&self) -> bool {
        self.is_closing.is_raised()
    }

    /// Starts those that were running. None waits for another.
    pub(crate) fn recover(self: &Arc<Self>) {
        for feed in self.all() {
            let feeds = self.clone();
            tokio::spawn(async move { feeds.recover_one(&feed).await });
        }
    }

    /// Has every feed publish what it has read, and leaves them to resume at the next start.
    pub(crate) async fn close(&self) {
        self.is_closing.raise();
        let close = async |feed: &Arc<Hosted>| {
            let mut turn = feed.turn.lock().await;
            turn.halt().await;
            self.store_checkpoint(feed, &turn).await;
        };
        join_all(self.all().iter().map(close)).await;
    }
}

fn no_such_feed(name: &FeedName) -> ApiError {
    Code::bad_request("ErrChangeFeedNotExists").with(
        format!(
            "changefeed not exists: there is no {} in the namespace {}",
            name.id, name.namespace
        ),
        "`lakefeed changefeed list --all` shows those that there are",
    )
}
