//! Gives up manifests that are lost or damaged, when a person says so.
//!
//! Each is replaced by one that holds a single notice. So every reader of the journal meets the
//! [loss](crate::lake::history::loss) where it happened, and the feed, which alone writes to the log, can run on.

use super::archive::is_archive;
use crate::{
    lake::{
        history::History,
        journal::{Head, Journal},
        layout::{LanePaths, PRIVATE, number_of, numbered},
        records::{
            log::Log,
            manifest::{Manifest, ManifestLink, Published},
            record::{self, Cause, Entry, SchemaEntry, begins_manifest, last_commit},
        },
        retention::Retention,
    },
    model::{Attachment, CommitTs, Error, Event, Notice, Result},
    store::Store,
};

const WRITE_OFF: &str = "With no copy of it, run `lakefeed resnapshot --storage SINK-URI \
     --all --accept-lost-manifests`, which leaves a gap, and let the feed run";

/// Names the way out in an error about a manifest. Neither an archive nor the workers' lake has
/// one, as no feed can read their tables again.
pub(crate) fn or_write_off(error: Error, head: &Head) -> Error {
    if is_archive(head) || head.settings.output.lanes { error } else { error.or_else(WRITE_OFF) }
}

/// Returns the paths of the manifests that now record a loss. It can be cut off and repeated.
pub(crate) async fn write_off(store: &Store) -> Result<Vec<String>> {
    let head = Journal::whole(store).await?.head;
    let paths = LanePaths::main();
    let (_, records) = Log::read(store, &paths).await?;
    let settings = last_commit(&records).map(|commit| commit.settings.clone()).unwrap_or_default();
    let start = Published { settings, ..Published::default() };
    let mut walk = Walk {
        store,
        directory: &paths.manifests,
        now: head.resume_ts,
        link: None,
        last: start.clone(),
        written: Vec::new(),
    };
    for number in store.list(&paths.manifests).await?.iter().filter_map(|name| number_of(name)) {
        walk.visit(number).await?;
    }
    let base = records.iter().find(|record| begins_manifest(record));
    walk.require(base.and_then(|base| base.commit.as_ref()?.manifest.as_ref())).await?;
    // One that seemed to have expired, or that still parses, shows only in what it leaves out.
    if History::read(store).await?.lacks_records() {
        (walk.link, walk.last) = (None, start);
        walk.replace(1).await?;
    }
    Ok(walk.written)
}

/// Goes through the manifests in order.
struct Walk<'a> {
    store: &'a Store,
    directory: &'a str,
    now: CommitTs,
    /// To the last manifest passed.
    link: Option<ManifestLink>,
    /// The last commit passed, without its entries.
    last: Published,
    written: Vec<String>,
}

impl Walk<'_> {
    async fn visit(&mut self, number: u64) -> Result<()> {
        let path = numbered(self.directory, number);
        let Some(bytes) = self.store.get(&path).await? else { return Ok(()) };
        match record::decode::<Manifest>(self.store, &path, &bytes) {
            Ok(manifest) => {
                self.require(manifest.follows.as_ref()).await?;
                if let Some(commit) = manifest.commits.last() {
                    let (settings, checkpoint_ts) = (commit.settings.clone(), commit.checkpoint_ts);
                    self.last = Published { settings, checkpoint_ts, ..Published::default() };
                }
                self.link = manifest.into_link(number);
                Ok(())
            }
            Err(error) if record::is_of_another_format(&bytes) => Err(error),
            Err(_) => {
                let Attachment { hash, bytes } = Attachment::new(bytes);
                let kept = format!("{}-{hash}", numbered(&format!("{PRIVATE}/damaged"), number));
                record::create_once(self.store, &kept, bytes).await?;
                self.replace(number).await
            }
        }
    }

    /// Replaces the manifest that a link names, unless it has been passed or may have expired.
    async fn require(&mut self, link: Option<&ManifestLink>) -> Result<()> {
        let passed = self.link.as_ref().map_or(0, |link| link.number);
        let Some(link) = link.filter(|link| link.number > passed) else { return Ok(()) };
        let is_there = self.store.size(&numbered(self.directory, link.number)).await?.is_some();
        if is_there || Retention::read(self.store).await?.has_reached(&link.last_date) {
            return Ok(());
        }
        self.replace(link.number).await
    }

    /// Puts the notice under that number, ahead of any commits that can be read there.
    async fn replace(&mut self, number: u64) -> Result<()> {
        let (store, path) = (self.store, numbered(self.directory, number));
        let whole_ts = self.last.checkpoint_ts;
        // It may have had the only trace of expired files, whose absence would then go unnoticed.
        let has_expired = Retention::read(store).await?.expired_ts() > whole_ts;
        let after = if has_expired { CommitTs::ZERO } else { whole_ts };
        let mut notice = Notice::new(Event::LostManifest, after, Vec::new());
        notice.written_off = Some(self.now);
        let entries = vec![Entry::Schema(entry_of(&notice, whole_ts.next(0))?)];

        let before = store.get(&path).await?;
        let found = before.as_ref().and_then(|bytes| record::decode(store, &path, bytes).ok());
        let mut manifest: Manifest = found.unwrap_or_default();
        manifest.follows = self.link.clone();
        match manifest.commits.first_mut().filter(|first| first.number == number) {
            Some(first) => first.entries.extend(entries),
            None => {
                let commit =
                    Published { number, resume_ts: whole_ts, entries, ..self.last.clone() };
                manifest.commits.insert(0, commit);
            }
        }
        let bytes = record::encode(&manifest)?;
        store.raise(&path, bytes.clone(), move |found| before.as_deref() == Some(found)).await?;
        if store.get(&path).await? != Some(bytes) {
            let cause = format!("{path} in {store} changed while it was written off");
            return Err(Error::transient(cause, "run the command again"));
        }
        self.link = manifest.into_link(number);
        self.written.push(path);
        Ok(())
    }
}

/// An archive that has come to `through` may be past the place of a notice that it never got. So
/// the notice moves to where it goes on, for as long as that may be so.
pub(super) fn repeat_after(commit: &mut Published, through: CommitTs) -> Result<()> {
    for entry in &mut commit.entries {
        if let Entry::Schema(schema) = entry
            && let Some(mut notice) = schema.notice()?
            && notice.written_off.is_some_and(|ts| through <= ts)
        {
            notice.after = notice.after.max(through);
            *schema = entry_of(&notice, schema.version.max(through.next(0)))?;
        }
    }
    Ok(())
}

fn entry_of(notice: &Notice, ts: CommitTs) -> Result<SchemaEntry> {
    Ok(SchemaEntry::new(notice.to_statement(ts)?, Cause::Statement))
}
