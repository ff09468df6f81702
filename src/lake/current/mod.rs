//! A table's rows at one commit ts. Its [`files`] are read, [`reshape`]d to its newest columns and
//! reduced in a [`fold`], which spills.

pub(super) mod entry_list;
mod files;
mod fold;
mod reshape;

pub(crate) use files::Files;
pub(crate) use fold::{Fold, Limits, Tally};

use super::Lineage;
use crate::model::{CommitTs, DdlKind, Op, Result, RowBatch, RowId};
use reshape::Reshape;

pub(crate) async fn fold_table(
    files: &Files<'_>,
    lineage: &Lineage<'_>,
    ts: CommitTs,
    limits: &Limits,
) -> Result<Fold> {
    let (steps, folded) = (&lineage.steps, lineage.base.map_or(CommitTs::ZERO, |base| base.ts));
    let (mut first, mut earlier) = (0, None::<Fold>);
    loop {
        // One fold serves as many steps as identify rows in the same way.
        let same_key =
            steps[first..].windows(2).take_while(|two| reshape::keeps_key(&two[0], &two[1]));
        let last = first + same_key.count();
        let mut fold = Fold::new(steps[last].version.table.clone(), limits.clone());
        fold.counted = lineage.base.and_then(|base| base.highest_id).unwrap_or(0);
        if let Some(earlier) = earlier {
            fold.counted = earlier.counted;
            let (reshape, mut rows) =
                (Reshape::new(&steps[first - 1..=last])?, earlier.into_rows()?);
            while let Some(batch) = rows.next_batch(CommitTs::ZERO)? {
                apply(&mut fold, &reshape.apply(batch)?)?;
            }
        }
        for at in first..=last {
            let (reshape, version) = (Reshape::new(&steps[at..=last])?, steps[at].version);
            if at > 0 && version.kind == DdlKind::SetAutoIncrement {
                fold.counted = 0;
            }
            if let Some(base) = lineage.base.filter(|_| at == 0) {
                let mut take = |batch| apply(&mut fold, &reshape.apply(batch)?);
                files.read_base(base, &version.table, &mut take).await?;
            }
            let mut take = |mut batch: RowBatch| {
                batch.retain(|_, change| folded < change.id.ts && change.id.ts <= ts);
                apply(&mut fold, &reshape.apply(batch)?)
            };
            files.read_changes(version, &mut take).await?;
        }
        if last + 1 == steps.len() {
            return Ok(fold);
        }
        (first, earlier) = (last + 1, Some(fold));
    }
}

fn apply(fold: &mut Fold, batch: &RowBatch) -> Result<()> {
    for change in batch.changes() {
        let id: RowId = change.id;
        if let Some(old) = batch.old_row(change) {
            fold.add(id, old, false)?;
        }
        match change.op {
            Op::Insert => fold.add(id, batch.row(change), true)?,
            Op::Update => fold.add(id.insert_half(), batch.row(change), true)?,
            Op::Delete => {}
        }
    }
    Ok(())
}
