//! Something worked out once for each schema, and kept only while that schema is in use.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
};

use super::{TableSchema, lock};

pub(crate) struct VersionCache<T>(Mutex<Entries<T>>);

struct Entries<T> {
    /// By the schema's address, which the weak reference keeps from being used again.
    by_address: HashMap<usize, (Weak<TableSchema>, Arc<T>)>,
    /// The size at which dead entries are next removed. Doubling keeps the cost linear.
    sweep_at: usize,
}

impl<T> VersionCache<T> {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(Entries { by_address: HashMap::new(), sweep_at: 0 }))
    }

    pub(crate) fn get(&self, schema: &Arc<TableSchema>, build: impl FnOnce() -> T) -> Arc<T> {
        let mut entries = lock(&self.0);
        if entries.by_address.len() > entries.sweep_at {
            entries.by_address.retain(|_, (schema, _)| schema.strong_count() > 0);
            entries.sweep_at = 2 * entries.by_address.len();
        }
        let entry = entries.by_address.entry(Arc::as_ptr(schema).addr());
        entry.or_insert_with(|| (Arc::downgrade(schema), Arc::new(build()))).1.clone()
    }
}
