//! What changes a lake's past. None of it writes to a feed's log, so it runs beside the feed.

pub(super) mod archive;
pub(super) mod merging;
pub(super) mod thinning;
pub(super) mod write_off;
