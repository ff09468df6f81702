//! A lake of several lanes, one for each Kafka partition, which any number of workers write.
//!
//! The [`roster`] numbers them. Each has a commit log and a checkpoint of its own, and the
//! [`pointer`] raises `metadata` to the lowest of those. Readers get the logs [`merged`] into one
//! journal. Where messages name no version of their table, lanes agree on one through [`versions`].
//! All write the same [`schema_files`].

mod merged;
mod pointer;
mod roster;
mod schema_files;
mod versions;

pub(super) use merged::Merged;
pub(crate) use pointer::{Pointer, Pointers};
pub(crate) use roster::{Partition, Roster};
pub(super) use schema_files::share_schema_file;
pub(crate) use versions::agree_on_version;
