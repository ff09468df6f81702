//! Follows the lakes that somebody is looking at. A request is answered from what has been read so
//! far, and only asks for more. The reading has a thread of its own and rests as it goes, so no
//! lake is large or slow enough to hold up a request or a feed.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, Weak},
    thread,
    time::{Duration, Instant},
};

use schemars::JsonSchema;
use serde::Serialize;
use tokio::{
    runtime::Builder,
    sync::{Notify, oneshot},
    time::{sleep, timeout},
};

use super::tables::{Tables, TablesReply, Wanted};
use crate::{
    config::StoreUri,
    lake::{self, Head, Journal, Retention},
    model::{CommitTs, Error, Result, lock},
    store::Store,
};

const MAX_LAKES: usize = 4;
/// After the last look.
const KEPT_FOR: Duration = Duration::from_mins(30);
/// After reading for so long, it rests for as long.
const STRETCH: Duration = Duration::from_millis(20);
const LEAST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_mins(1);

/// The one that was looked at last is at the back.
#[derive(Default)]
pub(super) struct Lakes(Mutex<VecDeque<Followed>>);

struct Followed {
    place: String,
    lake: Weak<Lake>,
    /// Dropping it ends the thread.
    _alive: oneshot::Sender<()>,
}

struct Lake {
    known: Mutex<Known>,
    looked_at: Notify,
}

struct Known {
    /// With the newest credentials.
    uri: StoreUri,
    tables: Tables,
    read_through: CommitTs,
    is_whole: bool,
    error: Option<Error>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct LakeReply {
    is_whole: bool,
    read_through: u64,
    error: Option<Problem>,
    #[serde(flatten)]
    tables: TablesReply,
}

#[derive(Serialize, JsonSchema)]
struct Problem {
    message: String,
    remedy: String,
}

impl Lakes {
    /// `place` tells this lake from any other, which the URI's own text does not.
    pub(super) fn look(&self, place: String, uri: &StoreUri, wanted: &Wanted) -> Result<LakeReply> {
        let lake = self.followed(place, uri)?;
        lake.looked_at.notify_one();
        let mut known = lock(&lake.known);
        known.uri = uri.clone();
        Ok(LakeReply {
            is_whole: known.is_whole,
            read_through: known.read_through.millis(),
            error: known.error.as_ref().map(|error| Problem {
                message: error.cause().to_owned(),
                remedy: error.remedy().to_owned(),
            }),
            tables: known.tables.show(wanted),
        })
    }

    fn followed(&self, place: String, uri: &StoreUri) -> Result<Arc<Lake>> {
        let mut all = lock(&self.0);
        let found = all.iter().position(|one| one.place == place).and_then(|at| all.remove(at));
        let (lake, followed) = match found.and_then(|one| Some((one.lake.upgrade()?, one))) {
            Some(found) => found,
            None => Lake::start(uri, place).map_err(Error::internal)?,
        };
        if all.len() == MAX_LAKES {
            all.pop_front();
        }
        all.push_back(followed);
        Ok(lake)
    }
}

impl Lake {
    fn start(uri: &StoreUri, place: String) -> std::io::Result<(Arc<Self>, Followed)> {
        let lake = Arc::new(Self { known: Known::new(uri).into(), looked_at: Notify::new() });
        let (own, (alive, dropped)) = (lake.clone(), oneshot::channel());
        thread::Builder::new().spawn(move || {
            let runtime = Builder::new_current_thread().enable_all().build().ok()?;
            runtime.block_on(async {
                tokio::select! {
                    _ = dropped => {}
                    () = own.follow() => {}
                }
            });
            Some(())
        })?;
        let followed = Followed { place, lake: Arc::downgrade(&lake), _alive: alive };
        Ok((lake, followed))
    }

    async fn follow(&self) {
        let (mut store, mut head) = (None, None);
        while timeout(KEPT_FOR, self.looked_at.notified()).await.is_ok() {
            let started = Instant::now();
            let outcome = self.catch_up(&mut store, &mut head).await;
            lock(&self.known).error = outcome.err();
            sleep((started.elapsed() * 4).clamp(LEAST_PAUSE, LONGEST_PAUSE)).await;
        }
    }

    /// After a failure there is no `kept` store, and no `head` if some commits were taken in.
    async fn catch_up(&self, kept: &mut Option<Store>, head: &mut Option<Head>) -> Result<()> {
        let uri = lock(&self.known).uri.clone();
        let store = match kept.take() {
            Some(store) => store,
            None => lake::open_store(&uri).await?,
        };
        let retention = Retention::read(&store).await?;
        if lock(&self.known).tables.counts_what_has_expired(&retention) {
            *head = None;
        }
        let journal = match head.as_ref() {
            None => Journal::open(&store, 0).await?,
            Some(head) if Journal::has_news(&store, Some(head)).await? => {
                Journal::after(&store, head).await?
            }
            Some(_) => None,
        };
        if head.is_none() {
            *lock(&self.known) = Known::new(&uri);
        }
        lock(&self.known).tables.retention = retention;
        if let Some(journal) = journal {
            *head = None;
            *head = Some(self.take_in(journal).await?);
        }
        lock(&self.known).is_whole = true;
        *kept = Some(store);
        Ok(())
    }

    async fn take_in(&self, mut journal: Journal) -> Result<Head> {
        let mut rested = Instant::now();
        while let Some((commit, _)) = journal.next().await? {
            {
                let mut known = lock(&self.known);
                known.read_through = commit.checkpoint_ts;
                commit.entries.into_iter().for_each(|entry| known.tables.add(entry));
            }
            if rested.elapsed() > STRETCH {
                sleep(rested.elapsed()).await;
                rested = Instant::now();
            }
        }
        Ok(journal.head)
    }
}

impl Known {
    fn new(uri: &StoreUri) -> Self {
        let (uri, tables) = (uri.clone(), Tables::default());
        Self { uri, tables, read_through: CommitTs::ZERO, is_whole: false, error: None }
    }
}
