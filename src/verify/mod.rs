//! Proves that a copy holds what its source does, or names the rows that differ. It only reads the
//! source.
//!
//! [`pairing`] matches tables, and each [`pair`] its columns. [`scan`] compares them piece by piece,
//! and yields suspects. [`lag`] sets aside those that a running feed has yet to deliver, and the
//! rest go into the [`report`] and the [`repair`]. [`audit`] checks a lake against its own
//! manifests instead.

mod audit;
mod changes;
mod checksum;
mod database;
mod json;
mod lag;
mod pair;
mod pairing;
mod pieces;
mod repair;
mod report;
mod resume;
mod scan;
mod settling;
mod sql;
mod suspect;
mod target;
mod throttle;
mod watch;

use std::{path::PathBuf, sync::Mutex, time::Duration};

use tokio::runtime::Handle;

pub(crate) use audit::audit;
pub(crate) use checksum::Checksum;
pub(crate) use repair::Datafix;
pub(crate) use report::Report;

use crate::{
    config::{ArchiveChoice, FeedConfig, Selection, ServerUri, TableFilter},
    lake::Settings,
    model::{CommitTs, Error, Progress, Result, lock},
    transform::Transform,
};
use changes::{Binlog, ChangedKeys};
use database::Database;
use lag::Judge;
use pairing::Pairing;
use repair::Repair;
use resume::Resume;
use scan::Scan;
use settling::Settling;
use target::{End, Target};
use throttle::Throttle;

/// How often a comparison begins, if DDL keeps overtaking it.
const ATTEMPTS: usize = 3;

pub(crate) struct Request {
    pub(crate) source: ServerUri,
    pub(crate) archive: ArchiveChoice,
    pub(crate) changefeed_id: String,
    /// The feed's, with the target as its sink. A lake's own settings take the place of its filters, routes and masks.
    pub(crate) config: FeedConfig,
    /// Narrows the feed's tables.
    pub(crate) tables: TableFilter,
    /// Compared beside the key. All of them, if it is empty.
    pub(crate) columns: Vec<String>,
    pub(crate) condition: Option<String>,
    pub(crate) since: Option<CommitTs>,
    pub(crate) chunk_rows: u64,
    pub(crate) checksum: Checksum,
    pub(crate) threads: usize,
    pub(crate) max_rows_per_second: Option<u64>,
    pub(crate) max_threads_running: u64,
    /// How long a target that is behind may stand still and yet count as being fed.
    pub(crate) patience: Option<Duration>,
    pub(crate) datafix: Option<Datafix>,
    pub(crate) resume_file: Option<PathBuf>,
    /// How many differing rows of each table the report names.
    pub(crate) rows_shown: usize,
}

/// It blocks the thread that calls it, which must not be one of the runtime's.
pub(crate) fn verify(request: &Request, runtime: &Handle, progress: &Progress) -> Result<Report> {
    let source = Database::new(&request.source).map_err(|error| error.at("the source"))?;
    let open = || Target::open(request, runtime).map_err(|error| error.at("the target"));
    let mut target = open()?;
    let Settings { selection, output } = target.settings(request);
    if let End::Server(server) = &target.end
        && selection.routes.is_empty()
        && server.is_same_as(&source)?
    {
        return Err(Error::usage(
            "the target is the source itself, so each table would be compared with itself",
            "give --target-uri the copy; or, for a copy within one server, give its routes with --config",
        ));
    }
    if !selection.event_filters.is_empty() {
        tracing::warn!(
            "the feed has event filters, and the changes that they drop show as differences"
        );
    }
    let selection = Selection { event_filters: Vec::new(), ..selection };
    let transform = Transform::new(&selection, &output, &request.config.mask_keys)?;
    let pair = |target: &Target<'_>| Pairing::of(request, &selection, &transform, &source, target);
    let mut attempts_left = ATTEMPTS;
    loop {
        let (mut settling, mut pairing) = (Settling::begin(&source)?, pair(&target)?);
        // After DDL has overtaken an attempt, the target must pass it even if the shapes agree.
        let is_again = attempts_left < ATTEMPTS;
        while (is_again || !pairing.problems.is_empty()) && settling.waits_for(&target) {
            target = open()?;
            pairing = pair(&target)?;
        }
        attempts_left -= 1;
        match compare(request, (&source, &target), &pairing, progress, attempts_left == 0) {
            Ok(Some(report)) => return Ok(report),
            Err(error) if attempts_left == 0 || !pairing.is_outdated(&source) => return Err(error),
            _ => tracing::info!("DDL has overtaken the comparison, which begins again"),
        }
        target = open()?;
    }
}

/// Nothing if DDL on its way hides whether rows differ, unless this `is_last`.
fn compare<'a>(
    request: &'a Request,
    (source, target): (&'a Database, &'a Target<'a>),
    pairing: &'a Pairing<'a>,
    progress: &'a Progress,
    is_last: bool,
) -> Result<Option<Report>> {
    let binlog = Binlog { request, pairing };
    let changed = request.since.map(|since| ChangedKeys::since(since, &binlog)).transpose()?;
    let resume = Resume::open(request)?;
    let repair = Repair::new(request, target, pairing)?;
    let judge = Mutex::new(Judge::new(&binlog, source, target, repair));
    let scan = Scan {
        request,
        source,
        target,
        pairing,
        changed: changed.as_ref(),
        resume: &resume,
        throttle: Throttle::new(request, source),
        judge: &judge,
        progress,
    };
    scan.run()?;
    if !lock(&judge).is_sure()? && !is_last {
        return Ok(None);
    }
    let report = lock(&judge).finish()?;
    resume.finish().map(|()| Some(report))
}
