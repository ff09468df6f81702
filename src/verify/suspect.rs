//! A key under which the two ends held different rows when they were read.

use std::cmp::Ordering;

use super::{
    pair::Pair,
    report::{Difference, Kind},
    sql::{literals, with_values},
};
use crate::{format::decode::row_codec, lake::current::Tally, model::Result};

/// Reports cut a longer literal short.
const MAX_SHOWN_CHARS: usize = 200;

/// Rows are encoded by a [`super::pair::Picker`], each with how many copies of it there are.
pub(super) struct Suspect {
    pub(super) pair: usize,
    pub(super) key: Vec<u8>,
    pub(super) only_in_source: Vec<(Vec<u8>, u64)>,
    pub(super) only_in_target: Vec<(Vec<u8>, u64)>,
}

impl Suspect {
    /// From a tally in which the source's rows count up and the target's down.
    pub(super) fn each_in(
        tally: Tally,
        (index, pair): (usize, &Pair<'_>),
        each: &mut dyn FnMut(Self) -> Result<()>,
    ) -> Result<()> {
        let mut open: Option<Self> = None;
        tally.for_each(|row, copies| {
            let mut key = Vec::new();
            with_values(pair, &row, pair.shape.schema.columns.len(), |values| {
                values[..pair.key_length]
                    .iter()
                    .for_each(|value| row_codec::write(&mut key, *value));
            })?;
            open.take_if(|open| open.key != key).map(&mut *each).transpose()?;
            let (only_in_source, only_in_target) = Default::default();
            let open =
                open.get_or_insert(Self { pair: index, key, only_in_source, only_in_target });
            match copies.cmp(&0) {
                Ordering::Greater => open.only_in_source.push((row, copies.unsigned_abs())),
                _ => open.only_in_target.push((row, copies.unsigned_abs())),
            }
            Ok(())
        })?;
        open.map_or(Ok(()), each)
    }

    pub(super) fn bytes(&self) -> usize {
        const OVERHEAD: usize = 400;
        let rows = self.only_in_source.iter().chain(&self.only_in_target);
        OVERHEAD + 2 * self.key.len() + rows.map(|(row, _)| row.len()).sum::<usize>()
    }

    /// With the number of rows that it stands for.
    pub(super) fn kind(&self) -> (Kind, u64) {
        let copies = |rows: &[(Vec<u8>, u64)]| rows.iter().map(|(_, copies)| copies).sum();
        match (copies(&self.only_in_source), copies(&self.only_in_target)) {
            (missing, 0) => (Kind::Missing, missing),
            (0, extra) => (Kind::Extra, extra),
            _ => (Kind::Changed, 1),
        }
    }

    pub(super) fn describe(&self, pair: &Pair<'_>) -> Result<Difference> {
        let columns = &pair.shape.schema.columns;
        let key = literals(pair, &self.key, pair.key_length)?.into_iter().zip(columns).map(
            |(text, column)| {
                let shown = match text.char_indices().nth(MAX_SHOWN_CHARS) {
                    Some((at, _)) => format!("{}…", &text[..at]),
                    None => text,
                };
                (column.name.clone(), shown.into())
            },
        );
        let mut differing = Vec::new();
        if let (Some((ours, _)), Some((theirs, _))) =
            (self.only_in_source.first(), self.only_in_target.first())
        {
            let (ours, theirs) =
                (literals(pair, ours, columns.len())?, literals(pair, theirs, columns.len())?);
            let unequal = ours.iter().zip(&theirs).zip(columns).filter(|((a, b), _)| a != b);
            differing.extend(unequal.map(|(_, column)| column.name.clone()));
        }
        Ok(Difference { kind: self.kind().0, key: key.collect(), columns: differing })
    }
}
