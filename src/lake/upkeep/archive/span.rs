//! Reads a lake and its archive as one. The lake's own records say what happened to each table,
//! and the archive adds the days and base images that the lake has let go.

use super::{outline, progress::Progress};
use crate::{
    config::{ArchiveChoice, StoreUri},
    lake::{History, Journal, Retention, open_store},
    model::{Error, Result},
    store::Store,
};

const NAME_IT: &str = "give the archive, with any keys that it needs, as --archive-uri; or give \
                       --archive-uri '' to do without";

/// The lake's store, from which a [`History`] and a journal take in the archive too, if the lake
/// has one. `uri` is the lake's.
pub(crate) async fn with_archive(
    lake: &Store,
    uri: &StoreUri,
    choice: &ArchiveChoice,
) -> Result<Store> {
    let retention = Retention::read(lake).await?;
    let (link, uri) = match (&retention.archive, choice) {
        (None, ArchiveChoice::Given(_)) => {
            let cause = format!("--archive-uri is given, and {lake} has no archive");
            return Err(Error::usage(
                cause,
                "leave it out; to read an archive, give it as the lake",
            ));
        }
        (None, _) | (_, ArchiveChoice::Declined) => return Ok(lake.clone()),
        (Some(link), ArchiveChoice::Given(given)) => (link, Some(given.clone())),
        (Some(link), ArchiveChoice::Remembered) => (link, uri.beside(&link.uri)?),
    };
    let problem = |problem: &str| {
        Error::needs_person(
            format!("the archive of {lake} is {}, and {problem}", link.uri),
            NAME_IT,
        )
    };
    let uri = uri.ok_or_else(|| problem("another endpoint or account is reached only if named"))?;
    let opened = async {
        let archive = open_store(&uri).await?;
        Result::<_>::Ok((Journal::open(&archive, u64::MAX).await?, archive))
    };
    let (journal, archive) = opened.await.map_err(|error| match error.is_transient() {
        true => error,
        false => problem(error.cause()),
    })?;
    let head = journal.ok_or_else(|| problem(&format!("{archive} holds none")))?.head;
    let own =
        Progress::of(&head).filter(|found| Some(&found.lake_id) == retention.lake_id.as_ref());
    let own =
        own.ok_or_else(|| problem(&format!("{archive} holds another lake or its archive")))?;
    if own.through < link.through {
        return Err(problem(&format!("{archive} is an old copy, without its latest days")));
    }
    Ok(lake.clone().with_archive(uri, archive))
}

impl History {
    /// Whether the archive has changed since it was taken in, or never was.
    #[cfg(feature = "glue")]
    pub(crate) fn lacks_archive(&self) -> bool {
        self.retention.archive.is_some() && self.retention.archived.is_none()
    }

    /// Takes in the archive that `store` has, if any.
    pub(crate) async fn span(&mut self, store: &Store) -> Result<()> {
        let Some((uri, archive)) = store.archive() else { return Ok(()) };
        let mut past = outline::read_days(archive).await?;
        // With the images that are later than the archive's own checkpoint.
        let retention = Retention::read(archive).await?;
        for (name, table) in &mut self.tables {
            for version in &mut table.versions {
                let mut days =
                    past.remove(&(name.clone(), version.table.since)).unwrap_or_default();
                days.retain(|date, _| !self.retention.holds_itself(name, date));
                let is_lacking = |date: &&String| {
                    !self.retention.holds_itself(name, date)
                        && retention.holds(name, date)
                        && !days.contains_key(*date)
                };
                if let Some(date) = version.days.keys().find(is_lacking) {
                    return Err(Error::needs_person(
                        format!("{archive} has no record of the files of {name} for {date}"),
                        "put its manifests back from a backup, or give --archive-uri '' to do \
                         without it",
                    ));
                }
                version.days.extend(days);
            }
        }
        self.retention.span(retention);
        self.archive = Some(uri.clone());
        Ok(())
    }
}

impl Retention {
    /// Of an image that both have, the lake's is read.
    fn span(&mut self, mut archive: Self) {
        let mut images = std::mem::take(&mut archive.bases);
        images.retain(|image| !self.bases.iter().any(|own| own.is(image)));
        for file in images.iter_mut().flat_map(|image| &mut image.files) {
            file.path.insert_str(0, Store::ARCHIVED);
        }
        self.bases.extend(images);
        self.bases.sort_by_key(|image| image.ts);
        self.archived = Some(archive.into());
    }
}
