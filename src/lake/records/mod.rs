//! What a lane stores under `_lakefeed/`: the numbered [`record`]s of its [`log`], and the
//! [`manifest`]s that take their place when it is trimmed.

pub(super) mod log;
pub(super) mod manifest;
pub(super) mod record;
pub(super) mod resume;
pub(super) mod row_ids;
pub(super) mod series;
pub(super) mod state;
pub(super) mod totals;
