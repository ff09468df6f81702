//! The identities of a file's rows, run-length coded. They tie each line to its transaction even
//! when the file has no commit ts in it.
//!
//! A run is four LEB128 numbers: its ts less the previous run's, its first seq, the step between
//! its seqs, and its length. The runs are then written in base64.

use crate::model::{CommitTs, RowId};

#[derive(Debug, Default)]
pub(crate) struct RowIds {
    coded: Vec<u8>,
    previous_ts: CommitTs,
    run: Option<Run>,
}

#[derive(Debug)]
struct Run {
    first: RowId,
    step: u64,
    length: u64,
}

impl RowIds {
    /// Identities must rise.
    #[inline]
    pub(crate) fn push(&mut self, id: RowId) {
        match &mut self.run {
            Some(run) if run.first.ts == id.ts && run.length == 1 => {
                (run.step, run.length) = (id.seq - run.first.seq, 2);
            }
            Some(run)
                if run.first.ts == id.ts && id.seq == run.first.seq + run.step * run.length =>
            {
                run.length += 1;
            }
            _ => {
                self.end_run();
                self.run = Some(Run { first: id, step: 0, length: 1 });
            }
        }
    }

    pub(crate) fn finish(mut self) -> String {
        self.end_run();
        base64_simd::STANDARD.encode_to_string(&self.coded)
    }

    fn end_run(&mut self) {
        let Some(Run { first, step, length }) = self.run.take() else { return };
        for mut number in [first.ts.0 - self.previous_ts.0, first.seq, step, length] {
            while number >= 0x80 {
                self.coded.push(number as u8 | 0x80);
                number >>= 7;
            }
            self.coded.push(number as u8);
        }
        self.previous_ts = first.ts;
    }
}

/// The identities that [`RowIds::finish`] coded, in order. Nothing if the text is damaged.
pub(crate) fn expand_row_ids(text: &str) -> Option<impl Iterator<Item = RowId> + Send + use<>> {
    let bytes = base64_simd::STANDARD.decode_to_vec(text).ok()?;
    let numbers: Vec<u64> = bytes
        .split_inclusive(|byte| *byte < 0x80)
        .map(|number| number.iter().rev().fold(0, |n, byte| n << 7 | u64::from(byte & 0x7f)))
        .collect();
    let (runs, []) = numbers.as_chunks::<4>() else { return None };
    let mut ts = 0u64;
    let runs: Vec<[u64; 4]> = runs.to_vec();
    Some(runs.into_iter().flat_map(move |[later_by, first, step, length]| {
        ts = ts.saturating_add(later_by);
        let ts = CommitTs(ts);
        (0..length).map(move |n| RowId { ts, seq: first.saturating_add(n.saturating_mul(step)) })
    }))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn every_identity_can_be_recovered(ids in prop::collection::btree_set((0..4u64, 0..40u64), 0..99)) {
            let ids: Vec<_> = ids.into_iter().map(|(ts, seq)| RowId { ts: CommitTs(ts << 50), seq }).collect();
            let mut coded = RowIds::default();
            ids.iter().for_each(|id| coded.push(*id));
            prop_assert_eq!(expand_row_ids(&coded.finish()).unwrap().collect::<Vec<_>>(), ids);
        }
    }
}
