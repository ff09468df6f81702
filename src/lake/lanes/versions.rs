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

/// The same table and `shape` always give the same version, which no other shape of it has.
pub(crate) async fn agree_on_version(
    store: &Store,
    table: &TableName,
    shape: &str,
    mut version: CommitTs,
) -> Result<CommitTs> {
    let stem = layout::versions(&Attachment::new(table.to_string().into()).hash);
    let by_shape = format!("{stem}-shape-{shape}");
    loop {
        if let Some(bytes) = store.get(&by_shape).await? {
            return Ok(record::decode::<Agreement>(store, &by_shape, &bytes)?.version);
        }
        let agreement = Agreement { table: table.clone(), shape: shape.to_owned(), version };
        let bytes = record::encode(&agreement)?;
        if store.create(&format!("{stem}-{version}"), bytes.clone().into()).await? == Created::Taken
        {
            version = version.next(0);
        } else if store.create(&by_shape, bytes.into()).await? == Created::Ours {
            return Ok(version);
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
    async fn a_shape_keeps_its_version_and_no_two_share_one() {
        let store = Store::over(std::sync::Arc::new(object_store::memory::InMemory::new()));
        let table = TableName::new("d", "t");
        for (shape, proposed, agreed) in [("a", 5, 5), ("a", 3, 5), ("b", 5, 6), ("b", 9, 6)] {
            let version = agree_on_version(&store, &table, shape, CommitTs(proposed)).await;
            assert_eq!(version.unwrap(), CommitTs(agreed));
        }
    }
}
