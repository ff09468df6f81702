//! Every lane puts a version's schema file. One whose partition is younger than the version has not
//! seen the statement that began it, and writes the file without that.

use bytes::Bytes;
use serde_json::{Map, Value};

use crate::{
    lake::SchemaFileEntry,
    model::Result,
    store::{Created, Store},
};

/// For a path that holds other bytes. The file with the statement stays, whichever came first. It
/// replaces the other only while its own lane keeps `metadata` from passing the version.
pub(in crate::lake) async fn share_schema_file(
    store: &Store,
    file: &SchemaFileEntry,
) -> Result<Created> {
    let content = Bytes::from(file.content.clone());
    let ours = content.clone();
    let is_lesser = move |found: &[u8]| lacks_only_the_statement(found, &ours);
    store.raise(&file.path, content.clone(), is_lesser).await?;
    let found = store.get(&file.path).await?.unwrap_or_default();
    let agrees = found == content || lacks_only_the_statement(&content, &found);
    Ok(if agrees { Created::Ours } else { Created::Taken })
}

fn lacks_only_the_statement(bare: &[u8], full: &[u8]) -> bool {
    let [Ok(bare), Ok(mut full)] = [bare, full].map(serde_json::from_slice::<Map<_, _>>) else {
        return false;
    };
    let differs = bare != full;
    full.extend([("Query".to_owned(), Value::from("")), ("Type".to_owned(), Value::from(0))]);
    differs && bare == full
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_statement_stays_and_any_other_difference_is_refused() {
        let store = Store::over(std::sync::Arc::new(object_store::memory::InMemory::new()));
        let bare = r#"{"Table":"t","Query":"","Type":0}"#;
        let full = r#"{"Table":"t","Query":"TRUNCATE t","Type":11}"#;
        for (number, (first, second, agrees, left)) in [
            (bare, full, true, full),
            (full, bare, true, full),
            (full, r#"{"Table":"t","Query":"DROP TABLE t","Type":4}"#, false, full),
            (
                r#"{"Table":"u","Query":"","Type":0}"#,
                full,
                false,
                r#"{"Table":"u","Query":"","Type":0}"#,
            ),
            ("[]", bare, false, "[]"),
        ]
        .into_iter()
        .enumerate()
        {
            let file = SchemaFileEntry { path: number.to_string(), content: second.to_owned() };
            assert!(store.create(&file.path, first.into()).await.unwrap() == Created::Ours);
            assert_eq!(share_schema_file(&store, &file).await.unwrap() == Created::Ours, agrees);
            assert_eq!(store.get(&file.path).await.unwrap().unwrap(), left);
        }
    }
}
