//! Whether a sink and a log fit together without a gap, and switching the log off.

use std::fmt::Display;

use super::{Head, Place};
use crate::{
    lake::Resumption,
    model::{Error, Result, StoredPosition, hash_of},
};

const FROM_A_COPY: &str = "apply the log to the feed's own sink or a recent copy of it. To rebuild \
    a server, run `lakefeed restore --storage LAKE --redo LOG`. `consistent.retention` keeps the \
    log for older copies. A new feed needs an empty `consistent.storage`";

pub(super) const GIVE_UP: &str = "For a feed to give the log up, with a gap, run `lakefeed \
    rebind` with the flags of `run` and no [consistent]";

/// Tells a position from any other.
pub(super) fn fingerprint(position: &StoredPosition) -> String {
    hash_of(format!("{} {}", position.ts, position.state))
}

/// The place in the log from which `sink`, which left off at `last`, goes on.
pub(crate) fn admit(head: &Head, last: Option<&Resumption>, sink: &dyn Display) -> Result<Place> {
    let (state, range) = (&head.state, head.range());
    let start = Place::after(head, state.start);
    let Some(Resumption { position, .. }) = last else {
        // The feed died between beginning the log and its first word to the sink.
        if state.checkpoint_ts.is_none() && state.adopted.is_none() {
            return Ok(start);
        }
        let cause = format!("{sink} is empty, and a log holds only changes: {range}");
        return Err(Error::needs_person(cause, FROM_A_COPY));
    };
    if state.adopted.as_ref().is_some_and(|adopted| *adopted == fingerprint(position)) {
        return Ok(start);
    }
    let ts = position.ts;
    let older = || {
        let cause = format!("{sink} is older than the log: it ends at ts {ts}, and {range}");
        Error::needs_person(cause, FROM_A_COPY).or_else(GIVE_UP)
    };
    match Place::restore(position)?.filter(|place| place.at.log == state.log) {
        Some(place) if place.floor().file < state.start.file => Err(older()),
        Some(place) if place.at.cursor > state.last_run().end || ts > head.resolved_ts() => {
            Err(Error::needs_person(
                format!("{sink} is ahead of the log: it ends at ts {ts}, and {range}"),
                "this is an old copy of the log, or it has lost its newest meta record: give the \
                 current one",
            )
            .or_else(GIVE_UP))
        }
        // From here on the sink may hold more than lies before the source's position.
        Some(place) => Ok(Place { upstream: None, ..place }),
        None if ts < head.start_ts() => Err(older()),
        None => Err(Error::needs_person(
            format!("{sink} was not fed from this log: it ends at ts {ts}, and {range}"),
            "give the log that it was fed from. To switch a log on, also a second time, give \
             `consistent.storage` an empty prefix",
        )
        .or_else(GIVE_UP)),
    }
}

/// A sink's position as the feed's own source understands it.
pub(crate) fn hand_back(
    last: Option<Resumption>,
    sink: &dyn Display,
) -> Result<Option<Resumption>> {
    let Some(last) = last else { return Ok(None) };
    let Some(place) = Place::restore(&last.position)? else { return Ok(Some(last)) };
    place.upstream.map(|position| Some(Resumption { position, ..last })).ok_or_else(|| {
        Error::needs_person(
            format!(
                "{sink} is fed from a redo log that this feed does not have, and stopped before \
                 that log's end, so only the log knows where the source goes on"
            ),
            "set [consistent] as it was. To switch the log off or move it, first run `lakefeed \
             redo apply`, or stop the feed cleanly",
        )
        .or_else(GIVE_UP)
    })
}
