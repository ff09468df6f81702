//! Each table's versions, and the days that they have files for. Its size follows those, not the
//! number of files.

mod carry;
pub(super) mod contents;
mod gaps;
pub(super) mod lineage;
mod loss;
pub(super) mod needs;
mod version;

use std::{collections::BTreeMap, sync::Arc};

use super::{
    journal::{Head, Journal},
    layout::Layout,
    records::{
        manifest::Published,
        record::{Cause, DataEntry, Entry, SchemaEntry, Settings},
    },
    retention::{
        Retention,
        tiers::{Tier, compressed},
    },
};
use crate::{
    config::{Output, StoreUri, TableFilter},
    model::{CommitTs, DdlKind, Notice, Result, TableName, TableSchema},
    store::Store,
};
use loss::Loss;
use version::View;
pub(crate) use version::{Day, TableHistory, Version};

#[derive(Debug)]
pub(crate) struct History {
    pub(crate) head: Head,
    /// Under every name that a table has had. Views are not among them.
    pub(crate) tables: BTreeMap<TableName, TableHistory>,
    /// Each definition that a view has had, oldest first.
    pub(crate) views: BTreeMap<TableName, Vec<View>>,
    pub(crate) retention: Retention,
    /// Where the archive is, if its days have been taken in.
    pub(crate) archive: Option<StoreUri>,
    /// The ts after which the feed moved to another server, each time that it did.
    pub(crate) failovers: Vec<CommitTs>,
    /// Between these two, no ts is a state of any server. The last window may still be open.
    pub(crate) failover_windows: Vec<(CommitTs, Option<CommitTs>)>,
    /// What the feed has said of gaps and skipped transactions, oldest first.
    pub(crate) notices: Vec<Notice>,
    /// The manifests that have been written off, oldest first.
    pub(crate) losses: Vec<Loss>,
    /// Each change of settings, with the last checkpoint on record before it.
    pub(crate) settings: Vec<(CommitTs, Arc<Settings>)>,
    /// Of a statement, or of a row that is no snapshot's.
    highest_change: CommitTs,
    /// The first data file whose version is not on record, which means that a manifest is lost.
    pub(crate) stray_file: Option<String>,
    /// The settings of the last commit taken in, their filters, and the highest ts met under any.
    latest: Option<(Arc<Settings>, Vec<TableFilter>)>,
    latest_ts: CommitTs,
    /// It may lack what is later than this, and than all that has expired.
    horizon: CommitTs,
}

impl Settings {
    /// `filters` are their own. They are for the source's names, which routes hide from a lake.
    fn leaves_out(&self, table: &TableSchema, filters: &[TableFilter]) -> bool {
        self.selection.routes.is_empty()
            && (!filters.iter().all(|filter| filter.includes(&table.name))
                || self.selection.skips_keyless() && table.handle_key.is_empty())
    }
}

impl History {
    /// With the days of the archive, if the store has that.
    pub(crate) async fn read(store: &Store) -> Result<Self> {
        let mut history = Self::read_through(store, CommitTs(u64::MAX)).await?;
        history.span(store).await.map(|()| history)
    }

    /// Without an archive, and little further than `horizon`, which is all that expiry needs.
    pub(crate) async fn read_through(store: &Store, horizon: CommitTs) -> Result<Self> {
        let journal = Journal::whole(store).await?;
        let (head, retention) = (journal.head.clone(), Retention::default());
        let mut history = Self {
            head,
            tables: BTreeMap::new(),
            retention,
            archive: None,
            views: BTreeMap::new(),
            failovers: Vec::new(),
            notices: Vec::new(),
            losses: Vec::new(),
            failover_windows: Vec::new(),
            highest_change: CommitTs::ZERO,
            settings: Vec::new(),
            stray_file: None,
            latest: None,
            latest_ts: CommitTs::ZERO,
            horizon,
        };
        history.take_in(store, journal).await?;
        if horizon < history.retention.expired_ts() {
            history.refresh(store).await?;
        }
        Ok(history)
    }

    /// Takes in what has been published, expired or compacted since it was read.
    pub(crate) async fn refresh(&mut self, store: &Store) -> Result<()> {
        match Journal::after(store, &self.head).await? {
            Some(journal) => self.take_in(store, journal).await,
            None => Ok(()),
        }
    }

    async fn take_in(&mut self, store: &Store, mut journal: Journal) -> Result<()> {
        let horizon = self.horizon.max(self.retention.expired_ts());
        while let Some((commit, settings)) = journal.next().await? {
            // The journal of several lanes can be resumed only from its end.
            if commit.checkpoint_ts > horizon && !settings.output.lanes {
                self.head = Head { next_number: commit.number, ..journal.head };
                return self.refresh_retention(store).await;
            }
            self.adopt(&settings)?;
            self.latest_ts = self.latest_ts.max(commit.checkpoint_ts);
            self.note_failover(&commit);
            commit.entries.into_iter().try_for_each(|entry| self.add(entry, &settings))?;
            // Should the next read fail, a retry must not count this commit again.
            self.head.next_number = commit.number + 1;
        }
        self.adopt(&journal.head.settings)?;
        self.head = journal.head;
        self.refresh_retention(store).await
    }

    /// The archive's days stay taken in, unless they have changed. Its images do not.
    pub(crate) async fn refresh_retention(&mut self, store: &Store) -> Result<()> {
        let mut retention = Retention::read(store).await?;
        if retention.archive == self.retention.archive {
            retention.archived = self.retention.archived.take();
        }
        // An archive is given images long before the days that lead up to them.
        if retention.is_archive {
            retention.bases.retain(|image| image.ts <= self.head.checkpoint_ts);
        }
        self.retention = retention;
        Ok(())
    }

    /// Notes the tables that new settings leave out.
    fn adopt(&mut self, settings: &Arc<Settings>) -> Result<()> {
        if self.latest.as_ref().is_some_and(|(latest, _)| Arc::ptr_eq(latest, settings)) {
            return Ok(());
        }
        let filters = settings.selection.table_filters()?;
        let living = self.tables.values_mut().filter(|table| !table.is_gone);
        for version in living.filter_map(|table| table.versions.last_mut()) {
            if settings.leaves_out(&version.table.schema, &filters) {
                version.left_out_after.get_or_insert(self.latest_ts);
            }
        }
        if self.settings.last().is_none_or(|(_, last)| last != settings) {
            self.settings.push((self.latest_ts, settings.clone()));
        }
        self.latest = Some((settings.clone(), filters));
        Ok(())
    }

    /// A failover opens no window, and records no end, if nothing was published beyond it.
    fn note_failover(&mut self, commit: &Published) {
        self.failovers.extend(commit.failover_after);
        let windows = &mut self.failover_windows;
        let opens = commit.failover_after.is_some_and(|after| after < self.highest_change);
        if (opens || commit.failover_ended) && windows.last().is_none_or(|last| last.1.is_some()) {
            windows.extend(self.failovers.last().map(|after| (*after, None)));
        }
        if let Some((_, end)) = windows.last_mut().filter(|_| commit.failover_ended) {
            *end = Some(commit.resume_ts);
        }
    }

    /// The schema files of the versions that ended in that span, and have no day left.
    pub(crate) fn past_schema_files(&self, after: CommitTs, through: CommitTs) -> Vec<String> {
        let versions = self.tables.values().flat_map(|table| &table.versions);
        let ended = versions.filter(|v| v.end().is_some_and(|end| after < end && end <= through));
        let past = ended.filter(|version| self.held(version).next().is_none());
        past.filter_map(|version| version.schema_path.clone()).collect()
    }

    /// The days of a version that have not expired.
    pub(crate) fn held<'a>(
        &'a self,
        version: &'a Version,
    ) -> impl Iterator<Item = (&'a str, &'a Day)> {
        let days = version.days.iter().map(|(date, day)| (date.as_str(), day));
        days.filter(|(date, _)| self.retention.holds(&version.table.schema.name, date))
    }

    pub(crate) fn days_in<'a>(
        &'a self,
        version: &'a Version,
        tier: Tier,
    ) -> impl Iterator<Item = (&'a str, &'a Day)> {
        let name = &version.table.schema.name;
        self.held(version)
            .filter(move |(date, day)| self.retention.tier(name, date, day.last_ts) == Some(tier))
    }

    /// How a version's files are written there.
    pub(crate) fn output_in(&self, version: &Version, tier: Tier) -> Output {
        match tier == Tier::Published && !self.retention.is_archive {
            true => version.output().clone(),
            false => compressed(version.output()),
        }
    }

    /// An archived day's paths are within the archive.
    pub(crate) fn layout_in(&self, version: &Version, tier: Tier) -> Layout {
        Layout::new(&self.output_in(version, tier)).in_tier(tier)
    }

    pub(super) fn add(&mut self, entry: Entry, settings: &Arc<Settings>) -> Result<()> {
        match entry {
            Entry::Schema(schema) => match schema.notice()? {
                Some(notice) => self.add_notice(notice, schema.version),
                None => {
                    let name = schema.table_name();
                    self.add_version(schema, settings);
                    name.inspect(|name| self.doubt_newest(name));
                }
            },
            Entry::Data(data) if self.disowns(&data) => {}
            Entry::Data(data) => self.add_file(data, settings),
            Entry::Marker(_) => {}
        }
        Ok(())
    }

    fn add_file(&mut self, data: DataEntry, settings: &Arc<Settings>) {
        if data.last.ts > data.version {
            self.highest_change = self.highest_change.max(data.last.ts);
        }
        let versions = self.tables.get_mut(&data.table).into_iter().flat_map(|t| &mut t.versions);
        let Some(version) = versions.rev().find(|v| v.table.since == data.version) else {
            self.stray_file.get_or_insert(data.path);
            return;
        };
        version.settings = settings.clone();
        let file = Day::of(&data);
        version.days.entry(data.date).or_default().add(file);
    }

    /// Ends what `next` replaces, renames or drops.
    fn end_versions(&mut self, next: &SchemaEntry, kind: DdlKind) {
        let names: Vec<_> = match next.table_name() {
            Some(name) => next.renamed_from.iter().cloned().chain([name]).collect(),
            None if kind == DdlKind::DropDatabase => (self.tables.keys().chain(self.views.keys()))
                .filter(|name| name.database == next.database)
                .cloned()
                .collect(),
            None => Vec::new(),
        };
        for name in &names {
            let table = self.tables.get_mut(name).and_then(|table| table.versions.last_mut());
            if let Some(last) = table.filter(|last| last.table.since < next.version) {
                last.ended.get_or_insert(next.version);
            }
            if let Some(last) = self.views.get_mut(name).and_then(|views| views.last_mut()) {
                last.ended.get_or_insert(next.version);
            }
        }
    }

    fn add_version(&mut self, schema: SchemaEntry, settings: &Arc<Settings>) {
        let kind = DdlKind::of_code(schema.ddl_type);
        // Each lane says so when it first has rows of a version.
        let known = schema.table_name().and_then(|name| self.tables.get(&name));
        let mut known = known.into_iter().flat_map(|table| table.versions.iter().rev());
        if settings.output.lanes
            && schema.cause == Cause::Rows
            && known.any(|known| known.table.since == schema.version && known.has_schema_file)
        {
            return;
        }
        // A view that is exported with the snapshots has no origin, which would end a failover.
        if schema.cause == Cause::Statement && kind != DdlKind::CreateView {
            self.highest_change = self.highest_change.max(schema.version);
        }
        self.end_versions(&schema, kind);
        let Some(table) = schema.table_version() else {
            for (name, table) in &mut self.tables {
                if kind == DdlKind::DropDatabase
                    && name.database == schema.database
                    && !table.is_gone
                {
                    (table.is_gone, table.database_dropped) = (true, Some(schema.version));
                }
            }
            return;
        };
        if let Some(old) = schema.renamed_from.as_ref().and_then(|old| self.tables.get_mut(old)) {
            old.is_gone = true;
        }
        if table.schema.columns.is_empty() {
            if !matches!(kind, DdlKind::DropView | DdlKind::DropTable) {
                let views = self.views.entry(table.schema.name.clone()).or_default();
                views.push(View { definition: table, ended: None });
            }
            return;
        }
        let is_left_out = self
            .latest
            .as_ref()
            .is_some_and(|(_, filters)| settings.leaves_out(&table.schema, filters));
        let history = self.tables.entry(table.schema.name.clone()).or_default();
        history.is_gone = kind == DdlKind::DropTable;
        let schema_path = schema.file.as_ref().map(|file| file.path.clone());
        match history.versions.last_mut().filter(|last| last.table.since == table.since) {
            Some(hidden) => (hidden.has_schema_file, hidden.schema_path) = (true, schema_path),
            None => history.versions.push(Version {
                table,
                ended: None,
                cause: schema.cause,
                kind,
                query: schema.query,
                renamed_from: schema.renamed_from,
                is_cut_over: schema.cut_over,
                is_lenient: schema.lenient,
                left_out_after: is_left_out.then_some(schema.version),
                gap_after: None,
                has_schema_file: schema.file.is_some(),
                schema_path,
                settings: settings.clone(),
                days: BTreeMap::new(),
            }),
        }
    }
}
