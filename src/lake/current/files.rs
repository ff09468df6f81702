//! The data files that some lineages need, found in one pass over the journal.

use std::collections::HashMap;

use bytes::Bytes;

use super::{
    entry_list::{EntryList, Link},
    fold::Limits,
};
use crate::{
    format::{decode, parquet},
    lake::{BaseImage, Entry, Lineage, Placed, Version, expand_row_ids, output_of},
    model::{Attachment, CommitTs, Error, Result, RowBatch, TableName, TableVersion},
    store::Store,
};

type Each<'a> = dyn FnMut(RowBatch) -> Result<()> + 'a;

/// Each version's are read newest first: a fold takes changes in any order.
pub(crate) struct Files<'a> {
    store: &'a Store,
    list: EntryList<'a>,
    newest: HashMap<(TableName, CommitTs), Link>,
}

impl<'a> Files<'a> {
    pub(crate) async fn of<'l>(
        store: &'a Store,
        lineages: impl Iterator<Item = &'l Lineage<'l>>,
        through: CommitTs,
        limits: &'a Limits,
    ) -> Result<Self> {
        let (mut folded_through, mut dates) = (HashMap::new(), Vec::new());
        for Lineage { base, steps } in lineages {
            let folded = base.map_or(CommitTs::ZERO, |base| base.ts);
            folded_through.extend(steps.iter().map(|step| (key(&step.version.table), folded)));
            dates.extend(steps.iter().filter_map(|step| step.version.first_date_after(folded)));
        }
        let (mut list, mut newest) = (EntryList::new(limits)?, HashMap::new());
        let mut journal = Placed::since(store, dates.into_iter().min()).await?;
        while !folded_through.is_empty()
            && let Some((commit, _)) = journal.next().await?
        {
            for entry in commit.entries {
                let Entry::Data(data) = entry else { continue };
                let key = (data.table.clone(), data.version);
                let is_needed =
                    |folded: &CommitTs| *folded < data.last.ts && data.first.ts <= through;
                if folded_through.get(&key).is_some_and(is_needed) {
                    list.push(newest.entry(key).or_default(), &data)?;
                }
            }
        }
        Ok(Self { store, list, newest })
    }

    pub(super) async fn read_changes(&self, version: &Version, each: &mut Each<'_>) -> Result<()> {
        let mut link = self.newest.get(&key(&version.table)).copied().flatten();
        while let Some(data) = self.list.pop(&mut link)? {
            let file = self.fetch(&data.path, &data.hash).await?;
            let mut ids = expand_row_ids(&data.row_ids).ok_or_else(|| self.altered(&data.path))?;
            let output = output_of(&data.path, version.output());
            decode::read_file(file, &output, &version.table, &mut ids, each)
                .map_err(|error| error.at(&data.path))?;
        }
        Ok(())
    }

    pub(super) async fn read_base(
        &self,
        base: &BaseImage,
        table: &TableVersion,
        each: &mut Each<'_>,
    ) -> Result<()> {
        for part in &base.files {
            let file = self.fetch(&part.path, &part.hash).await?;
            parquet::read_parquet(file, table, each).map_err(|error| error.at(&part.path))?;
        }
        Ok(())
    }

    async fn fetch(&self, path: &str, hash: &str) -> Result<Bytes> {
        let found = self.store.get(path).await?.map(Attachment::new);
        found
            .filter(|file| file.hash == hash)
            .map(|file| file.bytes)
            .ok_or_else(|| self.altered(path))
    }

    fn altered(&self, path: &str) -> Error {
        let (store, path) = self.store.locate(path);
        Error::needs_person(
            format!("{path} in {store} is missing, or is not as it was published"),
            "if it has just expired or been merged, run the command again; else put it back from a \
             backup or an earlier object version",
        )
    }
}

fn key(table: &TableVersion) -> (TableName, CommitTs) {
    (table.schema.name.clone(), table.since)
}
