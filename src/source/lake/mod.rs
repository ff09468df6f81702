//! A lake that lakefeed wrote, as a source. It gives the items that the lake was written from.
//!
//! [`replay`] takes files and statements from the lake's journal, and [`merge`] puts the files'
//! rows back into commit order. [`restarts`] says where tables begin whose first days have expired.
//! For a restore, [`point`] picks what adds up to the tables at a time that [`reach`] allows.

mod archived;
mod losses;
mod mending;
mod merge;
mod point;
mod reach;
mod replay;
mod restarts;

use std::{sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

use super::{
    Finding, Kind,
    stored::{Bookmark, Place, Reader, Sender, SpoolLimits, Wanted, old_rows_warning},
    warning,
};
use crate::{
    config::{FeedConfig, Format, Output},
    lake::{Head, History, Journal, Placed, Version, or_write_off},
    model::{CommitTs, Error, Result, TableName, TableSchema, TableVersion},
    store::Store,
};
pub(crate) use point::{Point, Recovered};
use replay::Replay;
use restarts::Restarts;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// An idle lake costs one listing in this time.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// A writer that died within a commit makes each look cost a reading of its log.
const LONGEST_PAUSE_AT_DEAD_WRITER: Duration = Duration::from_secs(30);

pub(crate) struct LakeSource {
    store: Store,
    runtime: Handle,
    /// As it was when the source was opened.
    history: Box<History>,
    spool: SpoolLimits,
    read_ahead_bytes: u64,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct LakePlace {
    /// The first version of a table that the feed met. It tells the lake, its copies and its
    /// archive from other lakes.
    landmark: Option<Arc<(TableName, CommitTs)>>,
    restarts: Arc<Restarts>,
    /// In a restore: the ts for which `restarts` was planned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    restores_to: Option<CommitTs>,
}

impl Place for LakePlace {
    const KIND: Kind = Kind::Lake;
}

impl LakeSource {
    /// Nothing if lakefeed has not written to the store.
    pub(crate) fn open(
        store: &Store,
        config: &FeedConfig,
        runtime: &Handle,
    ) -> Result<Option<Self>> {
        runtime.block_on(async {
            if Journal::open(store, u64::MAX).await?.is_none() {
                return Ok(None);
            }
            let history = Box::new(History::read(store).await?);
            Ok(Some(Self {
                store: store.clone(),
                runtime: runtime.clone(),
                history,
                spool: SpoolLimits::new(config),
                read_ahead_bytes: config.memory_quota / 32,
            }))
        })
    }

    async fn journal(&self, after: Option<&Head>, start: &Bookmark<LakePlace>) -> Result<Placed> {
        let Some(head) = after else {
            let first = self.days_to_read(start).map(|(_, date, _)| date).min();
            return Placed::since(&self.store, first).await;
        };
        let journal = Journal::after(&self.store, head).await?.ok_or_else(|| {
            Error::needs_person(
                format!("{} has lost its commit log", self.store),
                "put _lakefeed/ back from a backup or an earlier object version",
            )
        })?;
        Ok(Placed::as_published(&self.store, journal))
    }

    fn check_identity(&self, place: &LakePlace) -> Result<()> {
        let Some((name, since)) = place.landmark.as_deref() else { return Ok(()) };
        let mut versions = self.history.tables.get(name).into_iter().flat_map(|t| &t.versions);
        if *since > self.history.head.checkpoint_ts || versions.any(|v| v.table.since == *since) {
            return Ok(());
        }
        Err(Error::needs_person(
            format!("{} is not the lake that this feed has been reading", self.store),
            "give --source-uri that lake, a copy of it or its archive; or write to an empty prefix",
        ))
    }

    /// Finds a lost manifest before any position passes its rows: files count up with no gaps.
    fn check_records(&self, versions: &[&Version]) -> Result<()> {
        let gap = versions.iter().find_map(|version| {
            let date = self.history.day_with_gap(version)?;
            let TableVersion { schema, since } = &version.table;
            Some(format!("lack files of {} in version {since} {date}", schema.name))
        });
        let stray =
            self.history.stray_file.as_ref().map(|path| format!("lack what came before {path}"));
        stray.or(gap).map_or(Ok(()), |problem| {
            Err(or_write_off(self.damaged(problem.trim_end()), &self.history.head))
        })
    }

    fn damaged(&self, problem: &str) -> Error {
        Error::needs_person(
            format!("the records of {} {problem}", self.store),
            "unless those files have just expired, put back the manifest that is missing from \
             _lakefeed/lanes/0/manifests/; only lakefeed may change a lake",
        )
    }

    /// What the files cannot say, each once.
    fn losses(versions: &[&Version], sink: &Output) -> Vec<Finding> {
        let any = |test: fn(&Version) -> bool| {
            versions.iter().find(|version| test(version)).map(|v| &v.table.schema.name)
        };
        let lacks_old_rows = any(|version| !version.output().has_old_rows());
        let lacks_old_keys = any(|version| !version.output().keeps_old_keys());
        let has_thin_deletes = any(
            |version| matches!(&version.output().format, Format::CanalJson(canal) if canal.delete_only_handle_key),
        );
        let repeats_hours = any(|version| {
            let TableVersion { schema, since } = &version.table;
            schema.columns.iter().any(|column| version.output().can_confuse(&column.ty, *since))
        });
        let has_hole = any(|version| version.left_out_after.is_some());
        let findings = [
            lacks_old_rows.and_then(|_| old_rows_warning(sink)),
            lacks_old_keys.map(|table| {
                warning(
                    format!("{table}: an update that changed a key does not say what the key was, so the sink will seem to hold both rows"),
                    "write the source without output-raw-change-event, or with output-old-value",
                )
            }),
            has_hole.map(|table| {
                warning(
                    format!("{table}: the source's feed left it out for a time, which the sink will not know"),
                    "unless it has had a snapshot since, leave it out in filter.rules",
                )
            }),
            has_thin_deletes.map(|table| {
                warning(
                    format!("{table}: deleted rows hold only their key, and get NULL elsewhere"),
                    "write the source without delete-only-output-handle-key-columns",
                )
            }),
            repeats_hours.map(|table| {
                warning(
                    format!(
                        "{table}: a TIMESTAMP in an hour that the source's time zone repeats is \
                         read as the earlier instant"
                    ),
                    "write the source with --tz UTC, or as Parquet",
                )
            }),
        ];
        findings.into_iter().flatten().collect()
    }
}

impl Reader for LakeSource {
    type Place = LakePlace;

    fn begin(&self, after: Option<CommitTs>, wanted: &Wanted<'_>) -> Result<Bookmark<LakePlace>> {
        let restarts = match after {
            None => Restarts::plan(&self.history, wanted),
            Some(_) => Restarts::default(),
        };
        let place = LakePlace { landmark: None, restarts: restarts.into(), restores_to: None };
        Ok(Bookmark::new(after.unwrap_or_else(|| self.start_past_losses(wanted)), place))
    }

    fn check(&self, state: &Bookmark<LakePlace>, wanted: &Wanted<'_>) -> Result<Vec<Finding>> {
        self.check_identity(&state.place)?;
        if state.restores_to().is_none() {
            self.check_losses(state.ts, wanted)?;
        }
        let mut findings = state.place.restarts.check(&self.history, state.ts, wanted)?;
        let versions = self.history.tables.values().flat_map(|table| &table.versions);
        let is_to_come = |version: &&Version| {
            wanted.scope.names(&version.table.schema.name)
                && version.days.values().any(|day| day.last_ts > state.ts)
        };
        let versions = Vec::from_iter(versions.filter(is_to_come));
        self.check_records(&versions)?;
        findings.extend(Self::losses(&versions, wanted.output));
        let checkpoint = self.history.head.checkpoint_ts;
        if checkpoint < state.ts {
            findings.push(warning(
                format!("{} ends at ts {checkpoint}, before this feed's position", self.store),
                "nothing is read until it has passed that; check that it is not an old copy",
            ));
        }
        Ok(findings)
    }

    fn tables(&self) -> Vec<Arc<TableSchema>> {
        let tables = self.history.tables.values().filter(|table| !table.is_gone);
        tables.filter_map(|table| Some(table.versions.last()?.table.schema.clone())).collect()
    }

    fn read(&self, sender: &mut Sender<'_, LakePlace>) -> Result<()> {
        let mut replay = Replay::new(self, sender)?;
        let (mut read, mut pause) = (None::<Head>, FIRST_PAUSE);
        loop {
            let mut longest = LONGEST_PAUSE;
            let from = read.as_ref().map_or(0, |head| head.next_number);
            if from == 0 || self.runtime.block_on(Journal::has_news(&self.store, read.as_ref()))? {
                let mut journal =
                    self.runtime.block_on(self.journal(read.as_ref(), &sender.state))?;
                match journal.head().next_number == from {
                    true => longest = LONGEST_PAUSE_AT_DEAD_WRITER,
                    false => pause = FIRST_PAUSE,
                }
                if !replay.send(&mut journal, sender)? {
                    return Ok(());
                }
                read = Some(journal.head().clone());
            }
            if !sender.wait(pause)? {
                return Ok(());
            }
            pause = (pause * 2).min(longest);
        }
    }
}
