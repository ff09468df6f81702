//! What a lake holds, and the protocol by which files enter it exactly once.
//!
//! Files are announced in a lane's commit log, then published, then pointed to. A commit is
//! written only when the one before it is fully published, so after a crash only the last commit
//! can have files missing. `docs/lake.md` describes the stored formats.

pub(crate) mod current;
mod history;
mod journal;
#[cfg_attr(not(feature = "kafka"), allow(dead_code))]
mod lanes;
mod layout;
mod placed;
mod records;
mod request;
mod retention;
mod upkeep;
mod writer;

pub(crate) use history::contents::{Contents, TableContents};
pub(crate) use history::lineage::{Carried, Lineage, Step};
pub(crate) use history::needs::Need;
pub(crate) use history::{Day, History, TableHistory, Version};
pub(crate) use journal::{Head, Journal};
#[cfg_attr(not(feature = "kafka"), allow(unused_imports))]
pub(crate) use lanes::{Partition, Pointer, Pointers, Roster, agree_on_version};
pub(crate) use layout::{
    Layout, is_bookkeeping, merged_days, number_of, numbered, open_lane_store, open_store,
};
pub(crate) use placed::Placed;
pub(crate) use records::log::Log;
pub(crate) use records::manifest::Published;
pub(crate) use records::record::{
    Cause, DataEntry, Entry, Failover, SchemaEntry, SchemaFileEntry, Settings, Shape,
};
pub(crate) use records::resume::Resume;
pub(crate) use records::row_ids::{RowIds, expand_row_ids};
pub(crate) use records::state::{Extent, LaneState, Reach};
pub(crate) use records::totals::Totals;
pub(crate) use request::Request;
pub(crate) use retention::tiers::{Condition, Handover, Merge, Tier, examine, output_of};
pub(crate) use retention::{BaseFile, BaseImage, Retention};
pub(crate) use upkeep::archive::{Archive, is_archive, with_archive};
pub(crate) use upkeep::merging::Merger;
pub(crate) use upkeep::write_off::{or_write_off, write_off};
pub(crate) use writer::id::WriterId;
pub(crate) use writer::lane::{Draft, Lane};
pub(crate) use writer::probe::probe;
pub(crate) use writer::publish::Payloads;
pub(crate) use writer::resumption::Resumption;
