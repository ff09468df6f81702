//! Reads topics that have no watermarks: Canal's, Debezium's, and TiCDC's without its extension.
//!
//! Each message is a transaction. Its ts comes from its own time and rises within a lane, so order
//! holds only within a partition. Until a message says what kind a topic is, it counts as this one.

use std::{
    mem,
    time::{Duration, Instant},
};

use super::{
    dating::{Choice, Dating, own_ts},
    message::OwnedMessage,
    own::is_own,
    place::TopicKind,
    run::Run,
    tables::Tables,
};
use crate::{
    config::MessageProtocol,
    format::decode::{Content, Envelope},
    lake::Pointer,
    model::{CommitTs, Item, Mark, Result, RowId},
};

struct Reader<'a, 'b> {
    run: &'a mut Run<'b>,
    tables: Tables,
    dating: Dating,
    has_warned: bool,
    /// That of each input's next message.
    envelopes: Vec<Option<Envelope>>,
    message: OwnedMessage,
    /// When the lane last compared its time with the others', and what it told them.
    compared: (Instant, CommitTs),
}

/// Returns early, with the kind noted, if the topic turns out to be of another.
pub(super) fn read(run: &mut Run<'_>) -> Result<()> {
    let (tables, envelopes) = (Tables::default(), run.inputs.iter().map(|_| None).collect());
    let (message, compared) = (OwnedMessage::default(), (Instant::now(), CommitTs::ZERO));
    let (dating, has_warned) = (Dating::new(run.stretch), false);
    let mut reader = Reader { run, tables, dating, has_warned, envelopes, message, compared };
    while !reader.run.should_stop() {
        let next = reader.next_input()?;
        if !matches!(reader.run.place.kind, None | Some(TopicKind::Plain)) {
            return Ok(());
        }
        let goes_on = match next {
            Ok(input) => reader.take(input)?,
            Err(lacking) => reader.wait_for(lacking)?,
        };
        if !goes_on {
            break;
        }
    }
    // Idle lanes reach a target only by the time of one that has.
    reader.tell_other_lanes()?;
    reader.run.settle()
}

impl<'b> Reader<'_, 'b> {
    /// The input with the earliest message, or else one to wait for.
    fn next_input(&mut self) -> Result<Result<usize, usize>> {
        let (mut next, mut lacking) = (None, None);
        for input in 0..self.envelopes.len() {
            self.fill(input)?;
            match &self.envelopes[input] {
                Some(found) => {
                    let ts = own_ts(found).filter(|ts| !self.dating.is_future(*ts));
                    next = next.into_iter().chain([(ts, input)]).min();
                }
                None if !self.run.inputs[input].is_at_end() => lacking = Some(input),
                None => {}
            }
        }
        Ok(next.filter(|_| lacking.is_none()).map(|(_, input)| input).ok_or(lacking.unwrap_or(0)))
    }

    fn fill(&mut self, input: usize) -> Result<()> {
        let protocol = self.run.source.uri.protocol;
        while self.envelopes[input].is_none() && !self.run.should_stop() {
            let Some(message) = self.run.inputs[input].fill(Duration::ZERO)? else { break };
            let is_canal = protocol == MessageProtocol::CanalJson;
            if self.run.place.kind.is_none() && is_canal && is_own(message) {
                self.run.place.kind = Some(TopicKind::Own);
                break;
            }
            match message.value().map(|value| Envelope::read(protocol, value)) {
                Some(Ok(envelope)) => {
                    let has_ts = envelope.commit_ts.is_some()
                        || matches!(envelope.content, Content::Watermark(_));
                    self.envelopes[input] = Some(envelope);
                    if self.run.place.kind.is_none() && is_canal && has_ts {
                        self.run.place.kind = Some(TopicKind::Watermarked);
                    }
                    break;
                }
                Some(Err(problem)) => self.run.rejects.take(message, &problem)?,
                None => self.run.count_tombstone(),
            }
            self.run.take(input, &mut self.message);
        }
        Ok(())
    }

    /// False if the message is beyond the target.
    fn take(&mut self, input: usize) -> Result<bool> {
        let Some(envelope) = self.envelopes[input].take() else { return Ok(true) };
        let offset = self.run.inputs[input].next_offset();
        if !self.replay_idle(offset)? {
            return Ok(false);
        }
        if !self.is_change(input, &envelope) {
            self.run.take(input, &mut self.message);
            self.run.place.kind = Some(TopicKind::Plain);
            return Ok(true);
        }
        let Some(message) = self.run.inputs[input].fill(Duration::ZERO)? else { return Ok(true) };
        let last = self.run.place.clock.max(self.run.place.floor);
        let (dated, is_misdated) = self.dating.date(&envelope, message.millis, last);
        let replayed = self.next_mark()?.filter(|(_, it)| *it == Choice::MisdatedAt(offset));
        let ts = replayed.map_or(dated, |(mark, _)| mark.ts);
        if ts > self.run.target() {
            self.run.place.clock = self.run.target();
            return Ok(false);
        }
        if self.run.is_full() || matches!(envelope.content, Content::Statement { .. }) {
            self.run.settle()?;
            self.compare_when_due(false)?;
        }
        match replayed {
            Some((mark, _)) => self.pass(mark),
            None if is_misdated => self.note_misdated(input, offset, ts)?,
            None => {}
        }
        self.run.take(input, &mut self.message);
        let message = self.message.get();
        (self.run.place.kind, self.run.place.clock) = (Some(TopicKind::Plain), ts);
        match envelope.content {
            Content::Statement { database, query } => {
                self.run.place.clock =
                    self.tables.statement(self.run, ts, (&database, &query), message)?;
            }
            Content::Rows { table, fingerprint, .. } => {
                self.tables.rows(self.run, (&table, fingerprint), RowId::nth(ts, 0), message)?;
            }
            Content::Nothing | Content::Watermark(_) => {}
        }
        Ok(true)
    }

    /// A heartbeat's time says nothing of the changes after it. TiCDC and lakefeed, which give a
    /// commit ts, send Debezium's statements to each partition, and a server must run only one.
    fn is_change(&self, input: usize, envelope: &Envelope) -> bool {
        match envelope.content {
            Content::Rows { .. } => true,
            Content::Statement { .. } => {
                envelope.commit_ts.is_none()
                    || self.run.source.seat.lane.is_some()
                    || self.run.place.inputs[input].partition.partition == 0
            }
            Content::Nothing | Content::Watermark(_) => false,
        }
    }

    fn note_misdated(&mut self, input: usize, offset: i64, ts: CommitTs) -> Result<()> {
        if !mem::replace(&mut self.has_warned, true) {
            tracing::warn!(
                "{}, offset {offset} is dated in the future, and gets the ts {}; check the clocks \
                 of the source and the producer. Others like it are not logged",
                self.run.place.inputs[input].partition,
                ts.with_time()
            );
        }
        // Only a lake has rows beyond its position.
        match self.run.source.seat.lane {
            Some(_) => self.choose(Choice::MisdatedAt(offset), ts),
            None => Ok(()),
        }
    }

    fn wait_for(&mut self, input: usize) -> Result<bool> {
        if self.run.inputs[input].is_at_end() {
            self.run.pass_markers();
            if !self.replay_idle(i64::MAX)? {
                return Ok(false);
            }
            self.compare_when_due(true)?;
        }
        self.run.settle()?;
        self.run.wait_for(input)
    }

    /// The first that an earlier run made beyond here.
    fn next_mark(&self) -> Result<Option<(&'b Mark, Choice)>> {
        let marks = &self.run.stretch.marks;
        let next = marks.get(marks.partition_point(|mark| mark.serial <= self.run.place.marks));
        next.map(|mark| Ok((mark, Choice::of(mark)?))).transpose()
    }

    /// Moves time on as earlier runs did before that offset. False if that is beyond the target.
    fn replay_idle(&mut self, offset: i64) -> Result<bool> {
        while let Some((mark, Choice::IdleAt(idle_at))) = self.next_mark()?
            && idle_at <= offset
        {
            if mark.ts > self.run.target() {
                return Ok(false);
            }
            self.pass(mark);
        }
        Ok(true)
    }

    fn choose(&mut self, choice: Choice, ts: CommitTs) -> Result<()> {
        let mark = choice.into_mark(self.run.place.marks + 1, ts)?;
        self.pass(&mark);
        self.run.send(Item::Mark(mark))
    }

    fn pass(&mut self, mark: &Mark) {
        let place = &mut self.run.place;
        (place.marks, place.clock, place.kind) = (mark.serial, mark.ts, Some(TopicKind::Plain));
    }

    /// Tells other lanes how far this one has come. If it is idle, it takes the furthest one's time,
    /// or else the lake's checkpoint would wait for its next message.
    fn compare_when_due(&mut self, is_idle: bool) -> Result<()> {
        let source = self.run.source;
        let is_last = is_idle && self.run.inputs[0].has_ended();
        let is_due = is_last || self.compared.0.elapsed() >= source.flush_interval / 2;
        if !is_due || !self.run.stretch.is_live {
            return Ok(());
        }
        self.compared.0 = Instant::now();
        let Some(lane) = &source.seat.lane else { return self.run.require_all_partitions() };
        self.tell_other_lanes()?;
        if !is_idle {
            return Ok(());
        }
        let ts =
            source.runtime.block_on(Pointer::Furthest.read(&lane.store))?.min(self.run.target());
        if ts <= self.run.place.clock {
            return Ok(());
        }
        self.compared.1 = ts;
        self.choose(Choice::IdleAt(self.run.place.inputs[0].offset), ts)
    }

    fn tell_other_lanes(&mut self) -> Result<()> {
        let (source, clock) = (self.run.source, self.run.place.clock);
        if let Some(lane) = source.seat.lane.as_ref().filter(|_| clock > self.compared.1) {
            source.runtime.block_on(Pointer::Furthest.raise(&lane.store, clock))?;
            self.compared.1 = clock;
        }
        Ok(())
    }
}
