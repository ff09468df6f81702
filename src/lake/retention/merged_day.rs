//! The record of the files that stand in for those which a feed published under one date.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::tiers::Merge;
use crate::{
    lake::{DataEntry, records::record},
    model::{Attachment, Error, Result},
    store::Store,
};

/// The files into which one date has been merged. Those of each directory are in order.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub(in crate::lake) struct MergedDay {
    /// By the hash that names the settings under which their rows were published.
    pub(in crate::lake) files: BTreeMap<String, Vec<DataEntry>>,
}

impl Merge {
    pub(in crate::lake) async fn read(&self, store: &Store) -> Result<MergedDay> {
        let Some(found) = store.get(&self.record).await?.map(Attachment::new) else {
            return Err(Error::needs_person(
                format!("{} in {store} is missing", self.record),
                "if its day has just expired, run the command again; else put it back from a \
                 backup or an earlier object version",
            ));
        };
        if !self.record.ends_with(&found.hash) {
            return Err(record::damaged(store, &self.record, "has been altered"));
        }
        record::decode(store, &self.record, &found.bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{generated::assert_schema_current, model::Versioned};

    #[test]
    fn the_published_schema_matches_the_record() {
        assert_schema_current::<Versioned<MergedDay>>("merged-day");
    }
}
