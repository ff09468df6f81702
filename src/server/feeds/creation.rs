//! Takes in a new feed.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::http::StatusCode;
use tokio::time::{sleep, timeout};

use super::{
    Definition, FeedName, Feeds, Hosted, Record, State,
    apart::{span, with_feed},
    commands::{note, refusal, require_target_after},
};
use crate::{
    feed::{Finding, Job},
    model::{CommitTs, Error, clock, lock},
    server::http::{ApiResult, Code},
};

const MAX_FEEDS: usize = 1000;
/// Each has threads and connections, for as long as its ends take to answer.
const MAX_CREATIONS: usize = 64;
const BEGIN_TIME: Duration = Duration::from_secs(60);
const BEGIN_POLL: Duration = Duration::from_millis(20);

/// The name of a feed that is being created.
struct Reservation<'a> {
    name: &'a FeedName,
    among: &'a Mutex<BTreeSet<FeedName>>,
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        lock(self.among).remove(self.name);
    }
}

impl Feeds {
    /// Refuses a feed for which `lakefeed check` would find a problem. Returns it with the warnings.
    pub(crate) async fn create(
        self: &Arc<Self>,
        name: FeedName,
        definition: Definition,
    ) -> ApiResult<(Arc<Hosted>, Vec<String>)> {
        let reservation = self.reserve(&name)?;
        let defining = self.defining.read().await;
        let start_ts = definition.start_ts.unwrap_or_default();
        require_target_after(start_ts, &definition)?;
        let (job, warnings) = self.checked(&name, &definition).await?;
        let reads_server = job.reads_server();
        let record = Record {
            revision: 0,
            writer: String::new(),
            name: name.clone(),
            definition,
            created_millis: clock::unix_millis(),
            creator_version: env!("CARGO_PKG_VERSION").to_owned(),
            state: State::Normal,
            failure: None,
            checkpoint_ts: start_ts,
        };
        let feed = Arc::new(Hosted::new(self.records.save(record).await?, None));
        let mut turn = feed.turn.lock().await;
        lock(&self.hosted).insert(name.clone(), feed.clone());
        note(&feed, "created");
        self.start(&feed, &mut turn, job);
        drop((turn, defining, reservation));
        if reads_server {
            self.await_beginning(&feed).await;
        }
        Ok((feed, warnings))
    }

    fn reserve<'a>(&'a self, name: &'a FeedName) -> ApiResult<Reservation<'a>> {
        let (mut creating, hosted) = (lock(&self.creating), lock(&self.hosted));
        if hosted.contains_key(name) || creating.contains(name) {
            return Err(Code(StatusCode::INTERNAL_SERVER_ERROR, "ErrChangeFeedAlreadyExists")
                .with(
                    format!("changefeed already exists: {name}"),
                    "choose another ID, or update or remove that feed",
                ));
        }
        if hosted.len() + creating.len() >= MAX_FEEDS {
            let cause = format!("the server has {MAX_FEEDS} feeds, which is its limit");
            return Err(Code::INVALID.with(cause, "remove some, or start another server"));
        }
        if creating.len() >= MAX_CREATIONS {
            let cause = format!("{MAX_CREATIONS} feeds are being created already");
            return Err(Code::NOT_READY.with(cause, "try again once they have been checked"));
        }
        creating.insert(name.clone());
        Ok(Reservation { name, among: &self.creating })
    }

    /// "Now" is when the feed first commits, and its caller may write as soon as it has the reply.
    async fn await_beginning(&self, feed: &Hosted) {
        let is_beginning = || {
            let status = feed.status();
            status.state.is_running() && status.resolved_ts == CommitTs::ZERO
        };
        let has_begun = async {
            while is_beginning() {
                sleep(BEGIN_POLL).await;
            }
        };
        if timeout(BEGIN_TIME, has_begun).await.is_err() {
            span(&feed.name).in_scope(|| tracing::warn!("the feed has no checkpoint yet"));
        }
        self.store_checkpoint(feed, &*feed.turn.lock().await).await;
    }

    async fn checked(
        &self,
        name: &FeedName,
        definition: &Definition,
    ) -> ApiResult<(Job, Vec<String>)> {
        let job = self.load(name, definition).await.map_err(refusal)?;
        let parts = (job.clone(), Arc::default(), Arc::default());
        let findings = with_feed(name, parts, |feed| feed.check()).await.map_err(refusal)?;
        let (mut problems, mut warnings) = (Vec::new(), job.config.warnings.clone());
        for finding in findings {
            match finding {
                Finding::Problem(problem) => problems.push(problem),
                Finding::Warning(warning) => warnings.push(warning.to_string()),
            }
        }
        let joined = problems.into_iter().reduce(|all, next| {
            let cause = format!("{}; and {}", all.cause(), next.cause());
            Error::usage(cause, format!("{}; and {}", all.remedy(), next.remedy()))
        });
        joined.map_or(Ok((job, warnings)), |problem| Err(refusal(problem)))
    }
}
