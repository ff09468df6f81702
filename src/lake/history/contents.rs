//! What a lake holds, as `lakefeed inspect` shows it. No data file is read or listed.

use std::collections::HashMap;

use serde::Serialize;

use super::{
    History, Version,
    gaps::{GapContents, MoveContents},
};
use crate::{
    lake::{
        Totals,
        journal::in_place,
        records::record::{Cause, Settings},
        request::Request,
        retention::{BaseImage, tiers::Tier},
    },
    model::{CommitTs, Result, Skipped, TableName},
    store::Store,
};

#[derive(Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Contents {
    pub(crate) changefeed_id: String,
    pub(crate) checkpoint_ts: CommitTs,
    /// The source's own account of where the feed resumes.
    pub(crate) position: serde_json::Value,
    pub(crate) settings: Settings,
    /// The ts after which the feed moved to another server, each time that it did.
    pub(crate) failovers: Vec<CommitTs>,
    /// Each time that it went on from a place that did not follow its position.
    pub(crate) moves: Vec<MoveContents>,
    pub(crate) gaps: Vec<GapContents>,
    pub(crate) skipped: Vec<Skipped>,
    /// Those that wait for the feed.
    pub(crate) requests: Vec<Request>,
    /// Where the lake remembers its archive to be.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) archive: Option<String>,
    pub(crate) tables: Vec<TableContents>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct TableContents {
    #[serde(flatten)]
    pub(crate) name: TableName,
    #[serde(flatten)]
    pub(crate) totals: Totals,
    pub(crate) versions: Vec<VersionContents>,
    /// What has moved to the archive. The other totals leave it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) archived: Option<ArchivedDays>,
    /// The latest date to have expired. The totals leave out all that has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) last_expired: Option<String>,
    /// Why the lake does not give its current rows, if some days have expired.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) incomplete: Option<String>,
    /// Oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) base_images: Vec<ImageContents>,
}

#[derive(Debug, Serialize)]
pub(crate) struct ArchivedDays {
    pub(crate) first: String,
    pub(crate) last: String,
    #[serde(flatten)]
    pub(crate) totals: Totals,
}

#[derive(Debug, Serialize)]
pub(crate) struct ImageContents {
    pub(crate) ts: CommitTs,
    /// Only the archive has it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) archived: bool,
    #[serde(flatten)]
    pub(crate) totals: Totals,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct VersionContents {
    pub(crate) version: CommitTs,
    pub(crate) query: String,
    pub(crate) snapshot: bool,
    #[serde(flatten)]
    pub(crate) totals: Totals,
}

impl ImageContents {
    fn of(image: &BaseImage) -> Self {
        let archived = image.files.iter().any(|file| file.path.starts_with(Store::ARCHIVED));
        Self { ts: image.ts, archived, totals: image.totals() }
    }
}

impl ArchivedDays {
    fn of(history: &History, versions: &[Version]) -> Option<Self> {
        let days = || versions.iter().flat_map(|version| history.days_in(version, Tier::Archived));
        let (first, last) = (days().map(|day| day.0).min()?, days().map(|day| day.0).max()?);
        let totals = days().map(|(_, day)| day.totals).sum();
        Some(Self { first: first.to_owned(), last: last.to_owned(), totals })
    }
}

/// By table and version.
async fn merged_files(
    store: &Store,
    history: &History,
) -> Result<HashMap<(TableName, CommitTs), Vec<Totals>>> {
    let mut all = HashMap::<_, Vec<_>>::new();
    for merge in history.retention.merges.values() {
        for file in merge.read(store).await?.files.into_values().flatten() {
            if history.retention.holds_itself(&file.table, &file.date) {
                all.entry((file.table.clone(), file.version)).or_default().push(Totals::of(&file));
            }
        }
    }
    Ok(all)
}

impl Contents {
    pub(crate) async fn read(store: &Store) -> Result<Self> {
        let mut history = History::read(store).await?;
        let head = history.head.clone();
        if !head.is_settled {
            let published = in_place(store, &head.newest).await?;
            published.into_iter().try_for_each(|entry| history.add(entry, &head.settings))?;
        }
        let merged = merged_files(store, &history).await?;
        let totals = |version: &Version| {
            let merged = merged.get(&(version.table.schema.name.clone(), version.table.since));
            let published = history.days_in(version, Tier::Published).map(|(_, day)| day.totals);
            published.chain(merged.into_iter().flatten().copied()).sum()
        };
        let describe = |version: &Version| VersionContents {
            version: version.table.since,
            query: version.query.clone(),
            snapshot: version.cause == Cause::Snapshot,
            totals: totals(version),
        };
        let tables = history.tables.iter().filter_map(|(name, table)| {
            let shown = table.versions.iter().filter(|version| version.has_schema_file);
            let versions: Vec<_> = shown.map(describe).collect();
            let totals = versions.iter().map(|version| version.totals).sum();
            let last_expired = history.retention.last_expired(name).map(str::to_owned);
            let gap = (last_expired.is_some() && !table.is_gone)
                .then(|| history.lineage(name, CommitTs(u64::MAX)).err());
            let images = history.retention.bases.iter().filter(|base| base.table == *name);
            (!versions.is_empty()).then(|| TableContents {
                name: name.clone(),
                totals,
                versions,
                archived: ArchivedDays::of(&history, &table.versions),
                last_expired,
                incomplete: gap.flatten().map(|gap| gap.to_string()),
                base_images: images.map(ImageContents::of).collect(),
            })
        });
        let (moves, mut failovers) = (history.moves(), history.failovers.clone());
        // A move is on record as a failover too, if it gave up files.
        failovers.retain(|after| moves.iter().all(|moved| moved.after != *after));
        Ok(Self {
            changefeed_id: head.changefeed_id,
            checkpoint_ts: head.checkpoint_ts,
            position: head.position,
            settings: Settings::clone(&head.settings),
            failovers,
            moves,
            gaps: history.gaps(),
            skipped: history.skipped().cloned().collect(),
            requests: Request::all_in(store).await?,
            archive: history.retention.archive.as_ref().map(|link| link.uri.clone()),
            tables: tables.collect(),
        })
    }
}
