//! Names the version of a table whose messages give only its columns. The first lane to meet those
//! columns names it for all, with a create-only put.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    lake::{layout, records::record},
    model::{Attachment, CommitTs, Result, TableName},
    store::{Created, Store},
};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
struct Agreement {
    #[serde(flatten)]
    table: TableName,
    /// Whatever tells this version from the table's others.
    shape: String,
    version: CommitTs,
}

/// The first version of that `shape` after `last`, which is the lane's own so far. If there is none,
/// one begins at `version` or just after. No other shape of the table has it.
pub(crate) async fn agree_on_version(
    store: &Store,
    table: &TableName,
    shape: &str,
    last: CommitTs,
    mut version: CommitTs,
) -> Result<CommitTs> {
    let stem = layout::versions(&Attachment::new(table.to_string().into()).hash);
    // Columns that come back begin a version of their own, so a shape's are numbered, and rise.
    let path = |nth: u64| format!("{stem}-shape-{shape}-{nth}");
    let read = async |nth: u64| -> Result<Option<CommitTs>> {
        let Some(bytes) = store.get(&path(nth)).await? else { return Ok(None) };
        Ok(Some(record::decode::<Agreement>(store, &path(nth), &bytes)?.version))
    };
    // All before `nth` are behind the lane. The stride doubles while that holds, and else halves.
    let (mut nth, mut stride) = (0, 1);
    loop {
        match read(nth + stride - 1).await? {
            Some(found) if found <= last => (nth, stride) = (nth + stride, stride * 2),
            _ if stride > 1 => stride /= 2,
            Some(found) => return Ok(found),
            None => {
                let shape = format!("{shape}-{nth}");
                let bytes = record::encode(&Agreement { table: table.clone(), shape, version })?;
                let by_version = format!("{stem}-{version}");
                if store.create(&by_version, bytes.clone().into()).await? == Created::Taken {
                    version = version.next(0);
                } else if store.create(&path(nth), bytes.into()).await? == Created::Ours {
                    return Ok(version);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{generated::assert_schema_current, model::Versioned};

    #[test]
    fn the_published_schema_matches_the_record() {
        assert_schema_current::<Versioned<Agreement>>("version-agreement");
    }

    #[tokio::test]
    async fn lanes_share_the_versions_of_a_shape_and_none_goes_back() {
        let store = Store::over(std::sync::Arc::new(object_store::memory::InMemory::new()));
        let table = TableName::new("d", "t");
        let agree = async |shape: &str, last: u64, proposed: u64| {
            let (last, proposed) = (CommitTs(last), CommitTs(proposed));
            agree_on_version(&store, &table, shape, last, proposed).await.unwrap().0
        };
        for (shape, proposed, agreed) in [("a", 5, 5), ("a", 3, 5), ("b", 5, 6), ("b", 9, 6)] {
            assert_eq!(agree(shape, 0, proposed).await, agreed);
        }
        // One lane makes them by turns, and a later one finds them.
        for lateness in [0, 1000] {
            for next in 7..100 {
                let shape = ["b", "a"][next as usize % 2];
                assert_eq!(agree(shape, next - 1, next + lateness).await, next);
            }
        }
    }
}
