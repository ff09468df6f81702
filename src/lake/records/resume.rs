//! A source's position as a numbered record holds it, with its large parts stored beside it.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::record;
use crate::{
    lake::layout::numbered,
    model::{Attachment, CommitTs, Result, StoredPosition},
    store::Store,
};

/// Everything before this position is published.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Resume {
    pub(crate) ts: CommitTs,
    pub(crate) marks: u64,
    /// Only the source reads this.
    pub(crate) source: serde_json::Value,
    /// Paths of the source's attachments, each ending in its hash.
    pub(crate) attachments: Vec<String>,
}

impl Resume {
    /// For the record `number`, which follows the one that holds `last`. Attachments are named by
    /// the record that first needed them. A name that has fallen out of use therefore never comes
    /// back, and even a fenced writer can delete it safely.
    pub(crate) async fn store(
        store: &Store,
        directory: &str,
        number: u64,
        position: StoredPosition,
        last: Option<&Self>,
    ) -> Result<Self> {
        let stored = last.iter().flat_map(|last| &last.attachments);
        let stored: HashMap<&str, &String> = stored.map(|path| (hash_in(path), path)).collect();
        let mut attachments = Vec::new();
        for Attachment { hash, bytes } in position.attachments {
            attachments.push(match stored.get(hash.as_str()) {
                Some(path) => (*path).clone(),
                None => {
                    let path = format!("{}-{hash}", numbered(directory, number));
                    record::create_once(store, &path, bytes).await?;
                    path
                }
            });
        }
        Ok(Self { ts: position.ts, marks: position.marks, source: position.state, attachments })
    }

    pub(crate) async fn load(&self, store: &Store) -> Result<StoredPosition> {
        let mut attachments = Vec::new();
        for path in &self.attachments {
            let attachment = Attachment::new(record::required(store, path).await?);
            if attachment.hash != hash_in(path) {
                return Err(record::damaged(store, path, "has been altered"));
            }
            attachments.push(attachment);
        }
        let Self { ts, marks, .. } = *self;
        Ok(StoredPosition { ts, marks, state: self.source.clone(), attachments })
    }
}

fn hash_in(attachment_path: &str) -> &str {
    attachment_path.rsplit('-').next().unwrap_or_default()
}
