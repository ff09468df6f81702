//! The ts of messages in a topic without watermarks.
//!
//! A lane's time never falls and idle lanes take it up, so one message from the future would date
//! all later rows. A replay must give the same ts, so what goes by the wall clock is a [`Choice`].

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    format::decode::Envelope,
    model::{CommitTs, Error, Mark, Result, clock::unix_millis},
    source::{
        Stretch,
        stored::{current, versioned},
    },
};

const DAY_MILLIS: u64 = 86_400_000;
/// How far other machines' clocks may be ahead of this one's.
const LEEWAY_MILLIS: u64 = 300_000;

/// Why a lane's time became that of the mark, and at which offset.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Choice {
    /// The lane had no message there, and its time moved on to that of other lanes.
    IdleAt(i64),
    /// The message there was dated in the future.
    MisdatedAt(i64),
}

impl Choice {
    pub(super) fn of(mark: &Mark) -> Result<Self> {
        current(Deserialize::deserialize(&mark.choice))
    }

    pub(super) fn into_mark(self, serial: u64, ts: CommitTs) -> Result<Mark> {
        let choice = serde_json::to_value(versioned(self)).map_err(Error::internal)?;
        Ok(Mark { serial, ts, choice })
    }
}

pub(super) struct Dating {
    /// No ts up to this one is in the future.
    horizon: CommitTs,
    /// While each message is misdated: the wall clock and the lane's time at the first of them.
    adrift: Option<(u64, CommitTs)>,
}

impl Dating {
    /// What an earlier run has accepted stands, whatever this machine's clock says.
    pub(super) fn new(stretch: &Stretch) -> Self {
        let accepted = if stretch.is_live { stretch.highest_ts } else { Some(CommitTs(u64::MAX)) };
        Self { horizon: accepted.unwrap_or_default(), adrift: None }
    }

    pub(super) fn is_future(&mut self, ts: CommitTs) -> bool {
        if ts > self.horizon {
            self.horizon = self.horizon.max(CommitTs::from_millis(unix_millis() + LEEWAY_MILLIS));
        }
        ts > self.horizon
    }

    /// The ts that follows `last`, and whether the message was misdated. `sent_millis` is its
    /// timestamp in Kafka.
    pub(super) fn date(
        &mut self,
        envelope: &Envelope,
        sent_millis: u64,
        last: CommitTs,
    ) -> (CommitTs, bool) {
        let sent = CommitTs::from_millis(sent_millis);
        // No change is made long after the message that tells of it.
        let is_credible = |ts: &CommitTs| {
            *ts != CommitTs::ZERO
                && (sent_millis == 0 || ts.millis() <= sent_millis.saturating_add(DAY_MILLIS))
        };
        let said = own_ts(envelope).filter(is_credible).unwrap_or(sent);
        if said <= last || !self.is_future(said) {
            self.adrift = None;
            return (said.max(last.next(0)), false);
        }
        if sent_millis != 0 && !self.is_future(sent) {
            return (last.next(sent_millis), true);
        }
        // The present would be as wrong for a backlog, so the lane's own time runs on.
        let now = unix_millis();
        let millis = match *self.adrift.get_or_insert((now, last)) {
            (_, CommitTs::ZERO) => now,
            (since, from) => (from.millis() + now.saturating_sub(since)).min(now),
        };
        (last.next(millis), true)
    }
}

/// When the source made the change, by the message's word.
pub(super) fn own_ts(envelope: &Envelope) -> Option<CommitTs> {
    envelope.commit_ts.or(envelope.millis.map(CommitTs::from_millis))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{format::decode::Content, model::clock::follow_runtime_from};

    const NOW: u64 = 1000 * DAY_MILLIS;

    /// Each time is in milliseconds.
    fn date(dating: &mut Dating, said: u64, sent: u64, last: u64) -> (u64, bool) {
        let envelope = Envelope { commit_ts: None, millis: Some(said), content: Content::Nothing };
        let (ts, is_misdated) = dating.date(&envelope, sent, CommitTs::from_millis(last));
        (ts.millis(), is_misdated)
    }

    #[tokio::test(start_paused = true)]
    async fn a_time_in_the_future_is_not_taken_unless_the_sink_has_it() {
        follow_runtime_from(NOW);
        let after = |accepted| Dating { horizon: CommitTs::from_millis(accepted), adrift: None };
        let (soon, far) = (NOW + LEEWAY_MILLIS, 2 * NOW);
        for (said, sent, last, expected) in [
            (soon, NOW, 5, (soon, false)),
            (soon + 1, NOW - 1, 5, (NOW - 1, true)),
            (far, 9, 5, (9, false)),
            (far, far, 5, (5, true)),
            (far, 0, 5, (5, true)),
            (0, far, 5, (5, true)),
            (far, far, 0, (NOW, true)),
        ] {
            assert_eq!(date(&mut after(0), said, sent, last), expected, "{said} {sent} {last}");
        }
        assert_eq!(date(&mut after(far), far, far, 5), (far, false));

        let dating = &mut after(0);
        date(dating, far, far, 5);
        tokio::time::advance(Duration::from_secs(1)).await;
        assert_eq!(date(dating, far, far, 5), (1005, true));
    }

    #[test]
    fn an_idle_mark_keeps_its_stored_form() {
        let mark = Choice::IdleAt(3).into_mark(1, CommitTs(2)).unwrap();
        assert_eq!(mark.choice.to_string(), r#"{"format-version":1,"idle-at":3}"#);
        assert!(Choice::of(&mark).unwrap() == Choice::IdleAt(3));
    }
}
