//! What a feed needs of a source, and which source a job names.

pub(super) mod binlog;
pub(super) mod shaped;
mod stored;
#[cfg(feature = "kafka")]
pub(super) mod topics;

use std::{
    fmt::Display,
    path::{self, Path},
    sync::Arc,
};

use super::{Feed, Finding, Job, orders::Orders};
use crate::{
    config::{SinkUri, SourceUri, StoreUri},
    lake::{self, Resumption},
    model::{CommitTs, Error, Origin, Outlet, Position, Result, StoredPosition, TableSchema},
    source::{
        Kind, Scope, Stretch,
        binlog::{BinlogSource, Outlook},
        canal::CanalSource,
        lake::LakeSource,
        ticdc::TicdcSource,
    },
};
use binlog::Steer;

/// A source at a position, which it displays as. Every method blocks.
pub(super) trait Source: Display + Send + Sync {
    fn position(&self) -> Arc<dyn Position>;

    /// The tables in scope that are known before any is read.
    fn tables(&self, scope: &Scope) -> Vec<Arc<TableSchema>>;

    /// Notes where the source ends just now, for a job that stops there.
    fn note_end(&mut self) -> Result<()> {
        Ok(())
    }

    /// Moves to where an earlier run left off.
    fn restore(&mut self, position: &StoredPosition) -> Result<()>;

    /// Whether the position was read from another server.
    fn is_another_server(&self) -> bool {
        false
    }

    /// Moves the position to this server. The sink has those transactions, up to that ts.
    fn fail_over(&mut self, _published: &[&Origin], _highest_ts: CommitTs) -> Result<()> {
        Ok(())
    }

    /// Makes sure that everything after the position is still there.
    fn find_again(&mut self) -> Result<()> {
        Ok(())
    }

    /// In place of the last three, for a source that was placed for a leap. The sink has the tables
    /// of `before`, and traces up to `highest_ts`.
    fn leap(&mut self, _before: &Scope, _highest_ts: Option<CommitTs>) -> Result<Outlook> {
        Err(Error::internal("this source cannot leap"))
    }

    /// Has the tables that the orders name read afresh. The sink has nothing beyond the position.
    fn obey(&mut self, _orders: &Orders<'_>, _scope: &Scope) -> Result<()> {
        Ok(())
    }

    /// Takes in the job's schema file and the transactions that it skips, once the last commit has
    /// been made without them. `is_settled` if the sink has nothing beyond the position.
    fn supply(&mut self, _is_settled: bool) -> Result<()> {
        Ok(())
    }

    /// Gives every table a new version, so that no directory mixes files of different settings.
    fn begin_new_versions(&mut self);

    /// Goes on from the stored settings to the job's.
    fn rescope(&mut self, before: &Scope, now: &Scope) -> Result<()>;

    /// Sends what follows the position, and stays where it is.
    fn preview(&self, stretch: &Stretch, outlet: &dyn Outlet) -> Result<()>;

    /// Sends what follows the position, and moves to the last position sent.
    fn stream(&mut self, stretch: &Stretch, outlet: &dyn Outlet) -> Result<()>;
}

/// A source that has no position yet.
#[cfg_attr(
    not(feature = "kafka"),
    expect(clippy::large_enum_variant, reason = "a feed has one, and only until it is placed")
)]
pub(super) enum Opened {
    Binlog(BinlogSource),
    Lake(LakeSource),
    Ticdc(TicdcSource),
    Canal(CanalSource),
    #[cfg(feature = "kafka")]
    Kafka(topics::Unplaced),
}

impl Opened {
    pub(super) fn open(feed: &Feed, findings: &mut Vec<Finding>) -> Result<Self> {
        let job = &feed.job;
        let opened = match &job.source {
            #[cfg(feature = "kafka")]
            SourceUri::Kafka(uri) => Self::Kafka(topics::Unplaced::open(feed, uri)?),
            SourceUri::Lake(uri) => Self::open_lake(uri, feed)?,
            SourceUri::Binlog(uri) => {
                let mut source = BinlogSource::open(uri, &job.config)?;
                source.report_retention(feed.progress.clone());
                findings.extend(source.check_server()?);
                Self::Binlog(source)
            }
            SourceUri::CanalFiles { named, files } => {
                // Subdirectories are not read, so the sink may be one.
                check_apart(named, &job.config.sink, |sink, source| sink == source)?;
                let schema_file = job.schema_file.as_deref();
                Self::Canal(CanalSource::open(files, &job.config, &job.foreign, schema_file)?)
            }
        };
        opened.check_flags(job).map(|()| opened)
    }

    fn open_lake(uri: &StoreUri, feed: &Feed) -> Result<Self> {
        let Feed { job, runtime, .. } = feed;
        if let StoreUri::Local(path) = uri {
            check_apart(path, &job.config.sink, |sink, source| sink.starts_with(source))?;
        }
        let store = runtime.block_on(feed.metered(lake::open_store(uri)))?;
        if let Some(source) = LakeSource::open(&store, &job.config, runtime)? {
            return Ok(Self::Lake(source));
        }
        let schema_file = job.schema_file.as_deref();
        TicdcSource::open(store, &job.config, &job.foreign, schema_file, runtime).map(Self::Ticdc)
    }

    fn kind(&self) -> Kind {
        match self {
            Self::Binlog(_) => Kind::Binlog,
            Self::Lake(_) => Kind::Lake,
            Self::Ticdc(_) => Kind::TicdcLake,
            Self::Canal(_) => Kind::CanalFiles,
            #[cfg(feature = "kafka")]
            Self::Kafka(_) => Kind::Kafka,
        }
    }

    fn check_flags(&self, job: &Job) -> Result<()> {
        let kind = self.kind();
        let is_foreign = matches!(kind, Kind::TicdcLake | Kind::CanalFiles | Kind::Kafka);
        let flags = [
            ("--source-config", job.foreign.csv.is_some() && kind != Kind::TicdcLake),
            ("--source-tz", job.foreign.time_zone.is_some() && !is_foreign),
            ("--dead-letter-uri", job.foreign.dead_letters.is_some() && kind != Kind::Kafka),
            ("--schema-file", job.schema_file.is_some() && kind == Kind::Lake),
            (
                "skipping by filter.ignore-txn-*",
                job.config.skips != Default::default()
                    && kind != Kind::Binlog
                    && job.config.redo.is_none(),
            ),
        ];
        match flags.into_iter().find(|(_, is_misplaced)| *is_misplaced) {
            Some((flag, _)) => {
                Err(Error::usage(format!("{flag} does not apply to {kind}"), "leave it out"))
            }
            None => Ok(()),
        }
    }

    /// At the start of a new feed, or where an earlier run left off.
    pub(super) fn place<'a>(
        self,
        job: &'a Job,
        resumption: Option<Resumption>,
        steer: Steer,
        findings: &mut Vec<Finding>,
    ) -> Result<Box<dyn Source + 'a>> {
        let (kind, is_new) = (self.kind(), resumption.is_none());
        if let Some(was) = resumption.as_ref().and_then(|found| Kind::of(&found.position.state))
            && was != kind
            && steer.leap.is_none()
        {
            return Err(Error::usage(
                format!("{} was written from {was}, and the source is {kind}", job.config.sink),
                "resume it with the source that it had, or move it to a server with `lakefeed \
                 rebind`, or give the new feed its own prefix",
            ));
        }
        let source = match self {
            Self::Binlog(source) => binlog::place(source, job, resumption, steer, findings),
            Self::Lake(reader) => stored::place(reader, job, resumption, findings),
            Self::Ticdc(reader) => stored::place(reader, job, resumption, findings),
            Self::Canal(reader) => stored::place(reader, job, resumption, findings),
            #[cfg(feature = "kafka")]
            Self::Kafka(source) => source.place(job, resumption),
        }?;
        if is_new && job.target_ts.is_some_and(|target| target <= source.position().ts()) {
            return Err(Error::usage(
                "--target-ts is not after the point at which this new feed starts",
                "give a later target, or start earlier with --start-ts or --start-position",
            ));
        }
        Ok(source)
    }
}

/// Buckets of one name can be at different endpoints, so only directories are compared.
fn check_apart(source: &Path, sink: &SinkUri, clash: fn(&Path, &Path) -> bool) -> Result<()> {
    let SinkUri::Store(StoreUri::Local(sink)) = sink else { return Ok(()) };
    let resolved = |path: &Path| {
        let path = path::absolute(path).ok()?;
        let join =
            |level: &Path| Some(level.canonicalize().ok()?.join(path.strip_prefix(level).ok()?));
        path.ancestors().find_map(join)
    };
    match resolved(sink).zip(resolved(source)) {
        Some((inner, outer)) if clash(&inner, &outer) => Err(Error::usage(
            format!("the sink is inside the source, {}", source.display()),
            "give --sink-uri a directory of its own",
        )),
        _ => Ok(()),
    }
}
