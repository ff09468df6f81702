//! Manifests: what trimmed records published, kept for as long as the data.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::record::{Commit, Entry, Record};
use crate::model::CommitTs;

/// What the records from one base up to the next published. It is named after the first of them.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(in crate::lake) struct Manifest {
    /// The manifest before it, so that the loss of one is noticed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::lake) follows: Option<ManifestLink>,
    pub(in crate::lake) commits: Vec<Published>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(in crate::lake) struct ManifestLink {
    pub(in crate::lake) number: u64,
    /// The latest date level among its files. Expiry may remove it once that has expired.
    pub(in crate::lake) last_date: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Published {
    /// That of its record in the log.
    pub(crate) number: u64,
    /// The hash that names the settings with which the entries were written.
    pub(crate) settings: String,
    pub(crate) resume_ts: CommitTs,
    /// Earlier commits hold everything up to this ts.
    pub(crate) checkpoint_ts: CommitTs,
    pub(crate) entries: Vec<Entry>,
    /// A failover began: no later ts is a restore point until one has `failover-ended`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) failover_after: Option<CommitTs>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) failover_ended: bool,
    /// The next commit has other settings. So all settings are on record, even with no entries.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) settings_ended: bool,
}

impl Published {
    pub(in crate::lake) fn says_anything(&self) -> bool {
        !self.entries.is_empty()
            || self.failover_after.is_some()
            || self.failover_ended
            || self.settings_ended
    }
}

impl Manifest {
    /// `records` may end in the next base, which is left out but can withdraw entries.
    pub(in crate::lake) fn of<'a>(
        records: impl IntoIterator<Item = &'a Record>,
        before: u64,
    ) -> Self {
        let commits: Vec<(u64, &Commit)> =
            records.into_iter().filter_map(|r| Some((r.number, r.commit.as_ref()?))).collect();
        let follows = commits.first().and_then(|(_, base)| base.manifest.clone());
        let mut manifest = Self { follows, commits: Vec::new() };
        for (at, (number, commit)) in
            commits.iter().enumerate().take_while(|(_, (n, _))| *n < before)
        {
            let next = commits.get(at + 1).map(|(_, next)| *next);
            let entries: Vec<_> =
                kept_entries(commit, next).cloned().filter_map(lasting_part).collect();
            manifest.commits.push(Published {
                number: *number,
                settings: commit.settings.clone(),
                resume_ts: commit.resume.ts,
                checkpoint_ts: commit.checkpoint_ts,
                entries,
                failover_after: commit.failover.as_ref().map(|failover| failover.after),
                failover_ended: commit.failover_ended,
                settings_ended: next.is_some_and(|next| next.settings != commit.settings),
            });
        }
        manifest.commits.retain(Published::says_anything);
        manifest
    }

    /// What the next manifest follows, if this one is named `number`. An empty one is not stored.
    pub(in crate::lake) fn into_link(self, number: u64) -> Option<ManifestLink> {
        if self.commits.is_empty() {
            return self.follows;
        }
        let entries = self.commits.into_iter().flat_map(|commit| commit.entries);
        let dates = entries.filter_map(|entry| match entry {
            Entry::Data(data) => Some(data.date),
            _ => None,
        });
        Some(ManifestLink { number, last_date: dates.max().unwrap_or_default() })
    }
}

/// The entries of `commit` that the commit after it did not withdraw.
pub(in crate::lake) fn kept_entries<'a>(
    commit: &'a Commit,
    next: Option<&'a Commit>,
) -> impl Iterator<Item = &'a Entry> {
    let withdrawn = next.and_then(|next| next.failover.as_ref()).map_or(&[][..], |f| &f.withdrawn);
    let entries = commit.announced.iter().enumerate();
    entries.filter(|(at, _)| withdrawn.binary_search(at).is_err()).map(|(_, entry)| entry)
}

/// Without what only recovery needs.
fn lasting_part(mut entry: Entry) -> Option<Entry> {
    match &mut entry {
        Entry::Schema(schema) => schema.origin = None,
        Entry::Data(data) => (data.origin, data.staged_at, data.day_ends) = (None, None, None),
        Entry::Marker(_) => return None,
    }
    Some(entry)
}
