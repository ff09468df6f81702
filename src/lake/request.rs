//! What `lakefeed resnapshot` leaves for a feed. The feed removes it once it has committed to it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{layout::PRIVATE, records::record};
use crate::{
    model::{Error, Result},
    store::Store,
};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Request {
    /// Unix milliseconds and random digits. It is also the request's name.
    pub(crate) id: String,
    /// Table rules, for names at the source or at the sink. Absent for all tables, which are then
    /// read from the binlog's present end.
    pub(crate) tables: Option<Vec<String>>,
}

fn directory() -> String {
    format!("{PRIVATE}/requests")
}

impl Request {
    pub(crate) fn new(tables: Option<Vec<String>>) -> Self {
        let millis = jiff::Timestamp::now().as_millisecond();
        Self { id: format!("{millis:013}-{:016x}", fastrand::u64(..)), tables }
    }

    pub(crate) async fn leave_in(&self, store: &Store) -> Result<()> {
        record::create_once(store, &format!("{}/{}", directory(), self.id), record::encode(self)?)
            .await
    }

    /// Oldest first.
    pub(crate) async fn all_in(store: &Store) -> Result<Vec<Self>> {
        let mut requests = Vec::new();
        for name in store.list(&directory()).await? {
            let path = format!("{}/{name}", directory());
            let Some(bytes) = store.get(&path).await? else { continue };
            let request: Self = record::decode(store, &path, &bytes).map_err(|error| {
                Error::needs_person(error.cause(), "remove it, and run `lakefeed resnapshot` again")
            })?;
            requests.push(Self { id: name, ..request });
        }
        Ok(requests)
    }

    pub(crate) async fn remove_from(store: &Store, id: &str) -> Result<()> {
        store.delete(&format!("{}/{id}", directory())).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{generated::assert_schema_current, model::Versioned};

    #[test]
    fn the_published_schema_matches_the_record() {
        assert_schema_current::<Versioned<Request>>("request");
    }
}
