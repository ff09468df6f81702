//! Checks a lake against its own manifests: every file is there, unaltered, and no other is.

use std::{collections::HashSet, fmt};

use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_128;

use crate::{
    lake::{
        Archive, Cause, Condition, DataEntry, Entry, History, Journal, Layout, Placed, Retention,
        Tier, examine, is_bookkeeping,
    },
    model::{CommitTs, Result, TableName, hash_of},
    store::Store,
};

#[derive(Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Audit {
    pub(crate) intact: bool,
    checkpoint_ts: CommitTs,
    files: u64,
    /// Those of them that must be thawed to be read, so that only their sizes were checked.
    frozen: u64,
    missing: Vec<String>,
    altered: Vec<String>,
    extra: Vec<String>,
}

struct Expected {
    path: String,
    hash: String,
    bytes: u64,
    /// The table and the date under which it moves or expires, and the ts of its last row.
    day: Option<(TableName, String, CommitTs)>,
}

/// With the archive, if the store has that. Safe beside a feed, a clean or a compaction.
pub(crate) async fn audit(store: &Store, at_once: usize) -> Result<Audit> {
    let mut audit = audit_alone(&store.without_archive(), at_once).await?;
    if let Some((_, archive)) = store.archive() {
        // Fails unless it has the days that the lake has let go.
        History::read(store).await?;
        let past = audit_alone(archive, at_once).await?;
        let whole = |paths: Vec<String>| paths.into_iter().map(|path| archive.uri_of(&path));
        audit.missing.extend(whole(past.missing));
        audit.altered.extend(whole(past.altered));
        audit.extra.extend(whole(past.extra));
        audit.frozen += past.frozen;
        audit.files += past.files;
        audit.intact &= past.intact;
    }
    Ok(audit)
}

async fn audit_alone(store: &Store, at_once: usize) -> Result<Audit> {
    // Before the journal, which names every file before it appears.
    let mut listed = Vec::new();
    store.walk(|path, _| listed.extend((!is_bookkeeping(path)).then(|| path.to_owned()))).await?;
    let (retention, mut placed) = (Retention::read(store).await?, Placed::whole(store).await?);
    let mut auditor = Auditor {
        audit: Audit { checkpoint_ts: placed.head().checkpoint_ts, ..Audit::default() },
        known: HashSet::new(),
        stated: HashSet::new(),
        absent: Vec::new(),
        store,
        at_once,
    };

    let history = History::read(store).await?;
    let is_owned = |entry: &Entry| !matches!(entry, Entry::Data(file) if history.disowns(file));
    let mut journal = Journal::whole(store).await?;
    while let Some((commit, settings)) = journal.next().await? {
        let layout = Layout::new(&settings.output);
        let owned = commit.entries.iter().filter(|entry| is_owned(entry));
        owned.for_each(|entry| auditor.know_entry(entry, &layout));
    }
    let newest = Layout::new(&journal.head.settings.output);
    journal.head.newest.iter().for_each(|entry| auditor.know_entry(entry, &newest));
    while let Some((commit, _)) = placed.next().await? {
        let mut entries = commit.entries;
        entries.retain(|entry| is_owned(entry) && !auditor.has_given_way(entry));
        let expected = entries.into_iter().filter_map(Expected::of);
        auditor.check(expected.filter(|file| file.tier(&retention).is_some())).await?;
    }
    let base_files = retention.bases.iter().flat_map(|base| &base.files);
    auditor
        .check(base_files.map(|file| Expected {
            path: file.path.clone(),
            hash: file.hash.clone(),
            bytes: file.bytes,
            day: None,
        }))
        .await?;

    let (Auditor { mut audit, known, absent, .. }, now) = (auditor, Retention::read(store).await?);
    let mut archived = HashSet::new();
    if let Some(through) = now.schemas_archived.max(now.archive.as_ref().map(|link| link.through)) {
        archived.extend(History::read(store).await?.past_schema_files(CommitTs::ZERO, through));
    }
    let is_base_of = |retention: &Retention, path: &str| {
        retention.bases.iter().flat_map(|base| &base.files).any(|file| file.path == path)
    };
    let has_gone_since = |file: &Expected| {
        file.tier(&now) != file.tier(&retention)
            || archived.contains(&file.path)
            || is_base_of(&retention, &file.path) && !is_base_of(&now, &file.path)
    };
    audit.missing =
        absent.into_iter().filter(|file| !has_gone_since(file)).map(|file| file.path).collect();
    // An archive's files are uploaded before they are named.
    if !Archive::is_being_extended(&journal.head) {
        audit.extra =
            listed.into_iter().filter(|path| !known.contains(&xxh3_128(path.as_bytes()))).collect();
    }
    audit.extra.sort();
    audit.intact =
        [&audit.missing, &audit.altered, &audit.extra].iter().all(|paths| paths.is_empty());
    Ok(audit)
}

impl Expected {
    fn of(entry: Entry) -> Option<Self> {
        match entry {
            Entry::Data(DataEntry { path, hash, bytes, table, date, last, .. }) => {
                Some(Self { path, hash, bytes, day: Some((table, date, last.ts)) })
            }
            Entry::Schema(schema) => schema.file.map(|file| Self {
                path: file.path,
                bytes: file.content.len() as u64,
                hash: hash_of(file.content),
                day: None,
            }),
            Entry::Marker(_) => None,
        }
    }

    fn tier(&self, retention: &Retention) -> Option<Tier> {
        let Some((table, date, last)) = &self.day else { return Some(Tier::Published) };
        retention.tier(table, date, *last)
    }
}

struct Auditor<'a> {
    store: &'a Store,
    at_once: usize,
    audit: Audit,
    /// The hashes of the paths that may be there.
    known: HashSet<u128>,
    /// Those of the schema files that hold a statement.
    stated: HashSet<u128>,
    absent: Vec<Expected>,
}

impl Auditor<'_> {
    fn know_entry(&mut self, entry: &Entry, layout: &Layout) {
        let companion = match entry {
            Entry::Data(data) => layout.companion_of(&data.path),
            _ => None,
        };
        let paths = entry.path().into_iter().chain(companion.as_deref());
        self.known.extend(paths.map(|path| xxh3_128(path.as_bytes())));
        self.stated.extend(schema_file_of(entry, Cause::Statement));
    }

    /// A lane that has not seen a version's statement leaves the schema file to one that has.
    fn has_given_way(&self, entry: &Entry) -> bool {
        schema_file_of(entry, Cause::Rows).is_some_and(|path| self.stated.contains(&path))
    }

    async fn check(&mut self, files: impl Iterator<Item = Expected>) -> Result<()> {
        let store = self.store;
        let fetch = async |file: Expected| {
            let condition = examine(store, &file.path, &file.hash, file.bytes).await?;
            Result::<_>::Ok((file, condition))
        };
        let mut fetched = stream::iter(files).map(fetch).buffered(self.at_once);
        while let Some((file, condition)) = fetched.try_next().await? {
            self.audit.files += 1;
            match condition {
                Condition::Missing => self.absent.push(file),
                Condition::Altered => self.audit.altered.push(file.path),
                Condition::Frozen => self.audit.frozen += 1,
                Condition::Intact => {}
            }
        }
        Ok(())
    }
}

/// The hash of its path.
fn schema_file_of(entry: &Entry, cause: Cause) -> Option<u128> {
    let has_cause = matches!(entry, Entry::Schema(schema) if schema.cause == cause);
    entry.path().filter(|_| has_cause).map(|path| xxh3_128(path.as_bytes()))
}

impl fmt::Display for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let findings =
            [("missing", &self.missing), ("altered", &self.altered), ("extra", &self.extra)];
        for (kind, paths) in findings {
            paths.iter().try_for_each(|path| writeln!(f, "{kind}: {}", path.escape_debug()))?;
        }
        if self.frozen > 0 {
            writeln!(f, "Frozen files, of which only the size was checked: {}.", self.frozen)?;
        }
        if self.intact {
            return write!(f, "The lake is intact. Files checked: {}.", self.files);
        }
        let counts = findings.map(|(kind, paths)| format!("{} {kind}", paths.len())).join(", ");
        write!(
            f,
            "The lake is not as it was published. Files checked: {}; {counts}. Put missing and \
             altered files back from a backup or an earlier object version, and move extra ones out.",
            self.files
        )
    }
}
