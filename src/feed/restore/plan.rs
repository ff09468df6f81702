//! What a restore will do, and whether it can. Nothing here writes.

use std::sync::Arc;

use tokio::runtime::Handle;

use super::{notes, require_sound};
use crate::{
    config::{
        ArchiveChoice, ExistingTables, FeedConfig, Foreign, MysqlSink, Selection, SinkUri,
        SourceUri, StoreUri,
    },
    feed::{Backfill, Finding, Job, Start},
    lake::{self, Resumption, Settings},
    model::{CommitTs, Error, Outlet, Result, StoredPosition, TableName, TableSchema},
    redo::{self, Head, Place},
    sink::mysql::Target,
    source::{
        Kind, Scope, binlog,
        lake::{LakePlace, LakeSource, Point, Recovered},
        stored::{Bookmark, Wanted},
        warning,
    },
    transform::{Transform, Unmask},
};

pub(crate) struct Request {
    pub(crate) lake: StoreUri,
    pub(crate) archive: ArchiveChoice,
    pub(crate) redo: Option<StoreUri>,
    pub(crate) config: FeedConfig,
    pub(crate) target_ts: Option<CommitTs>,
    /// Tells it from other restores into the same server.
    pub(crate) name: String,
    pub(crate) starts_over: bool,
}

pub(crate) struct Plan {
    pub(crate) job: Job,
    /// Where the lake's part ends.
    pub(crate) point: Point,
    pub(crate) goal: CommitTs,
    /// How far an earlier run came.
    pub(crate) resumes_at: Option<CommitTs>,
    /// What does not come back.
    pub(crate) omissions: Vec<String>,
    pub(super) sink: Box<MysqlSink>,
    pub(super) lake: LakeSource,
    /// Only if the goal is beyond the point.
    pub(super) log: Option<Arc<Head>>,
    /// Only if a key is given.
    pub(super) unmask: Option<Arc<Unmask>>,
    pub(super) starts_over: bool,
}

impl Plan {
    /// Logs its warnings.
    pub(crate) fn make(request: Request, runtime: &Handle) -> Result<Self> {
        let Request { lake: uri, archive, redo, mut config, target_ts, name, starts_over } =
            request;
        let SinkUri::Mysql(sink) = config.sink.clone() else {
            return Err(Error::usage(
                "a restore writes to a server, and --sink-uri names none",
                "give mysql://user@host:3306/. To copy a lake, use `lakefeed run --source-uri`",
            ));
        };
        let store = runtime.block_on(lake::open_store(&uri))?;
        let mut lake = LakeSource::open(&store, &config, runtime)?.ok_or_else(|| {
            Error::needs_person(
                format!("{store} holds no lake that lakefeed wrote"),
                "give --storage the URI that the feed has as --sink-uri. A lake that TiCDC wrote \
                 has no snapshots: apply it to a dump with `lakefeed run --source-uri`",
            )
        })?;
        let head = lake.head().clone();
        forget_repeats(&mut config, &head.settings);
        let mut lake_end = runtime.block_on(head.resumption(&store))?;

        // No feed's id has a colon.
        let changefeed_id = format!("restore:{name}");
        let mut target = Target::open(&sink, &changefeed_id)?;
        let last = target.resumption().filter(|_| !starts_over);
        let resumed = last.as_ref().map(|last| bookmark(&last.position)).transpose()?.flatten();
        let ts = match (resumed.as_ref().and_then(Bookmark::restores_to), target_ts) {
            (Some(planned), _) => planned,
            (None, Some(ts)) if redo.is_none() || ts < head.checkpoint_ts => ts,
            _ => head.checkpoint_ts,
        };
        let is_in_log = last.is_some() && resumed.is_none();

        let mut log = None;
        if let Some(uri) = redo.filter(|_| is_in_log || target_ts.is_none_or(|goal| goal > ts)) {
            let found =
                runtime.block_on(async { Head::read(&redo::open_store(&uri).await?).await })?;
            redo::admit(&found, lake_end.as_ref(), &store)?;
            [ts].into_iter().chain(target_ts).try_for_each(|ts| found.require_reach(ts))?;
            if let Some(path) = runtime.block_on(found.uncounted_file())? {
                tracing::warn!("{path} of the redo log is left out, as no meta record names it");
            }
            lake_end = Some(found.resumption());
            log = Some(found);
        }
        let goal = target_ts.or(log.as_ref().map(|log| log.resolved_ts())).unwrap_or(ts);
        if let Some(last) = &last {
            let fits = match log {
                Some(_) => goal >= last.position.ts.max(ts),
                None => goal == ts && !is_in_log,
            };
            require_same(fits && last.settings == settings_of(&config), last)?;
        }

        let scope = Scope::new(&config.selection)?;
        // An archive's position says how far it has copied, and nothing of a feed.
        let lake_end = lake_end.filter(|_| log.is_some() || !lake::is_archive(&head));
        require_read(lake_end, &scope, log.is_some().then_some(goal).filter(|goal| *goal > ts))?;
        let wanted = Wanted { scope: &scope, target_ts: Some(ts), output: &config.output };
        let mut point = match lake.point(ts, goal, resumed.clone(), &wanted) {
            Err(alone) if ts <= head.checkpoint_ts => match lake.take_in_archive(&uri, &archive) {
                Ok(true) => lake.point(ts, goal, resumed, &wanted),
                Ok(false) => Err(alone),
                Err(error) => Err(error.at(alone.cause())),
            },
            found => found,
        }?;
        if log.is_none() && head.checkpoint_ts < head.resume_ts {
            point.warnings.push(warning(
                "the lake's feed was in the middle of a snapshot, so a table may be missing",
                "let the feed finish it, or add --redo",
            ));
        }
        if log.is_none() && point.tables.is_empty() && point.views.is_empty() {
            return Err(Error::needs_person(
                format!("{store} has no table at ts {} that the filter includes", ts.with_time()),
                "see what it has with `lakefeed inspect`; filter.rules take the names shown there",
            ));
        }
        let unmask = config.mask_keys.current.is_some().then(|| Unmask::new(&config.mask_keys));
        let omissions = notes::omissions(&point, unmask.is_some())?;
        let job = Job {
            source: SourceUri::Lake(uri),
            foreign: Foreign::load(None, None)?,
            config,
            changefeed_id,
            start: Start::Default,
            backfill: Backfill::None,
            target_ts: Some(goal),
            until_caught_up: true,
            schema_file: None,
        };
        let resumes_at = last.map(|last| last.position.ts);
        let mut findings = std::mem::take(&mut point.warnings);
        let plan =
            Self { job, point, goal, resumes_at, omissions, sink, lake, log, unmask, starts_over };
        plan.check_target(&mut target, &mut findings)?;
        require_sound(&mut findings)?;
        for Finding::Warning(warning) | Finding::Problem(warning) in findings {
            tracing::warn!("{warning}");
        }
        Ok(plan)
    }

    /// What must be thawed before it can be carried out, as URIs.
    pub(crate) fn frozen_files(&self) -> Result<Vec<String>> {
        self.lake.frozen_files(&self.point)
    }

    fn check_target(&self, target: &mut Target, findings: &mut Vec<Finding>) -> Result<()> {
        let (transform, tables) = (self.transform()?, self.tables()?);
        findings.extend(transform.check(&tables, None)?.into_iter().map(Finding::Warning));
        transform.map_tables(&tables)?;
        let tables = transform.targets_of(&tables);
        findings.extend(target.check_server(None)?.into_iter().map(Finding::Problem));
        findings.extend(target.check_tables(&tables)?.into_iter().map(Finding::Problem));

        // `existing-tables` speaks of the tables that are restored, and not of their past names.
        let careful = MysqlSink { existing_tables: ExistingTables::Refuse, ..*self.sink.clone() };
        let aliases = self.point.tables.iter().flat_map(|table| &table.aliases);
        let aliases = aliases.flat_map(|alias| transform.targets_of(std::slice::from_ref(alias)));
        let aliases = aliases.filter(|alias| tables.iter().all(|table| table.name != alias.name));
        let aliases = Vec::from_iter(aliases);
        if !aliases.is_empty() {
            let problems =
                Target::open(&careful, &self.job.changefeed_id)?.check_tables(&aliases)?;
            findings.extend(problems.iter().map(|problem| {
                Finding::Problem(Error::needs_person(
                    format!("{}; a table had that name on its way here", problem.cause()),
                    "rename it in the target, or give that name a route too",
                ))
            }));
        }
        Ok(())
    }

    pub(super) fn transform(&self) -> Result<Transform> {
        let config = &self.job.config;
        Transform::new(&config.selection, &config.output, &config.mask_keys)
    }

    /// Gives `read` an outlet that decrypts, if there is a key.
    pub(super) fn unmasking<T>(
        &self,
        outlet: &dyn Outlet,
        read: impl FnOnce(&dyn Outlet) -> T,
    ) -> T {
        match &self.unmask {
            Some(unmask) => read(&unmask.before(outlet)),
            None => read(outlet),
        }
    }

    /// At the point, and decrypted.
    pub(super) fn tables(&self) -> Result<Vec<Arc<TableSchema>>> {
        let clear = |Recovered { schema, .. }: &Recovered| match &self.unmask {
            Some(unmask) => unmask.table(schema),
            None => Ok(schema.clone()),
        };
        self.point.tables.iter().map(clear).collect()
    }

    /// What each of the lake's tables and views is called in the target.
    pub(crate) fn namer(&self) -> Result<impl Fn(&TableName) -> TableName> {
        let router = self.job.config.selection.router()?;
        Ok(move |name: &TableName| router.route(name).name)
    }
}

pub(super) fn settings_of(config: &FeedConfig) -> Settings {
    Settings { selection: config.selection.clone(), output: config.output.clone() }
}

/// Nothing if the restore has gone on to the log.
pub(super) fn bookmark(position: &StoredPosition) -> Result<Option<Bookmark<LakePlace>>> {
    match Place::restore(position)? {
        Some(_) => Ok(None),
        None => Bookmark::restore(position).map(Some),
    }
}

/// The feed's own config file is a natural one to give, and its rules have been applied already.
fn forget_repeats(config: &mut FeedConfig, lake: &Settings) {
    config.redo = None;
    let (ours, theirs) = (&mut config.selection, &lake.selection);
    if !ours.routes.is_empty() && ours.routes == theirs.routes {
        tracing::info!("the lake was written under these routes, so they are not applied again");
        ours.routes.clear();
        if ours.rules == theirs.rules {
            ours.rules = Selection::default().rules;
        }
    }
    if !ours.masks.is_empty() && ours.masks == theirs.masks {
        tracing::info!("the lake was written under these masks, so they are not applied again");
        (ours.masks, ours.mask_key_fingerprint) = (Vec::new(), None);
    }
    if ours.event_filters == theirs.event_filters {
        ours.event_filters.clear();
    }
    if config.output.column_selectors == lake.output.column_selectors {
        config.output.column_selectors.clear();
    }
}

fn require_same(is_same: bool, last: &Resumption) -> Result<()> {
    if is_same {
        return Ok(());
    }
    Err(Error::needs_person(
        format!(
            "the target has an unfinished restore with another time or other settings, at ts {}",
            last.position.ts
        ),
        "finish it with the command that began it; or add --start-over, to drop the tables that \
         it made; or give this one a --name of its own",
    ))
}

/// Tables that await their snapshots are only in the feed's position, and nowhere in its files.
/// So are the gaps around a `goal` that only a redo log reaches.
fn require_read(end: Option<Resumption>, scope: &Scope, goal: Option<CommitTs>) -> Result<()> {
    let Ok(Some(Resumption { position, settings })) = redo::hand_back(end, &"") else {
        return Ok(());
    };
    if Kind::of(&position.state) != Some(Kind::Binlog) {
        return Ok(());
    }
    let (state, router) = (binlog::State::restore(&position)?, settings.selection.router()?);
    for (name, gap) in state.tables().gaps() {
        let name = router.route(name).name;
        if let Some(goal) = goal.filter(|goal| gap.may_cover(*goal) && scope.names(&name)) {
            return Err(Error::needs_person(
                format!(
                    "ts {} cannot be restored: {name} has a gap after ts {}",
                    goal.with_time(),
                    gap.after
                ),
                "run `lakefeed redo apply` on the lake and restore from that alone, which names the \
                 times that can be restored; or leave the table out in filter.rules",
            ));
        }
    }
    let mut unread = Vec::new();
    for (name, exists) in state.tables().unread() {
        match router.route(name).name {
            name if !scope.names(&name) => {}
            name if exists => unread.push(name),
            name => tracing::warn!(
                "{name} is not restored: the feed had met neither its CREATE TABLE nor its rows"
            ),
        }
    }
    let Some(first) = unread.first() else { return Ok(()) };
    let others =
        if unread.len() > 1 { format!(" and {} more", unread.len() - 1) } else { "".into() };
    Err(Error::needs_person(
        format!("{first}{others}: the feed has not finished the snapshot"),
        "let the feed finish, or leave those tables out in filter.rules",
    ))
}
