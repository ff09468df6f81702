//! Looks after a lake, beside a running feed or without one. Nothing here writes to the lake's
//! commit log, which would fence the feed.

pub(crate) mod clean;
pub(crate) mod compaction;
mod timetable;

#[cfg(feature = "server")]
pub(crate) use timetable::next_runs;
pub(crate) use timetable::{announce, run_on_schedule};
