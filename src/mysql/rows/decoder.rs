//! Decodes rows events by a plan that is made once for each table version.

use super::{
    RowsEvent, RowsKind, TableMap, check,
    event::{Layout, Present, bit},
    malformed, mariadb,
    storage::{Extent, Storage},
};
use crate::{
    charset::Converter,
    model::{
        ColumnType, CommitTs, Error, Op, READ_AFRESH, Result, RowBatch, RowId, TableSchema, Value,
    },
    mysql::{
        cursor::{Cursor, Malformed, Parsed, ensure},
        decimal::write_decimal,
        json, temporal,
        version::Dialect,
    },
};

/// How to read one logged column. Widths are in bytes.
#[derive(Clone, Copy, Debug)]
enum Step {
    Skip(Extent),
    Int {
        width: u8,
    },
    UInt {
        width: u8,
    },
    /// An ENUM's index or a SET's mask.
    Members {
        width: u8,
        max: u64,
    },
    Bit {
        width: u8,
    },
    Year,
    Float,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Date,
    Time {
        fraction: u8,
    },
    DateTime {
        fraction: u8,
    },
    Timestamp {
        fraction: u8,
    },
    OldTime {
        fraction: u8,
    },
    OldDateTime {
        fraction: u8,
    },
    OldTimestamp {
        fraction: u8,
    },
    String {
        prefix: u8,
        converter: Converter,
    },
    Compressed {
        prefix: u8,
        converter: Converter,
    },
    /// BINARY, whose trailing zeros are not logged.
    Padded {
        prefix: u8,
        length: u16,
    },
    /// `nth` counts the JSON columns before it.
    Json {
        nth: usize,
    },
    Spelled(fn(&[u8], &mut Vec<u8>) -> Parsed<()>),
}

impl Step {
    /// `storage` has been checked against `ty`.
    fn plan(storage: Storage, ty: &ColumnType, json_before: usize) -> Self {
        use {ColumnType as T, Storage as S};
        let (Extent::Fixed(width) | Extent::Prefixed(width)) = storage.extent();
        match (storage, ty) {
            (S::Int { .. }, T::Int { unsigned: true, .. }) => Self::UInt { width },
            (S::Int { .. }, _) => Self::Int { width },
            (_, T::Enum { members }) => Self::Members { width, max: members.len() as u64 },
            (_, T::Set { members }) => {
                Self::Members { width, max: ((1_u128 << members.len().min(64)) - 1) as u64 }
            }
            (S::Bit { .. }, _) => Self::Bit { width },
            (S::Year, _) => Self::Year,
            (S::Float, _) => Self::Float,
            (S::Double, _) => Self::Double,
            (S::Decimal { precision, scale }, _) => Self::Decimal { precision, scale },
            (S::Date, _) => Self::Date,
            (S::Time { fraction }, _) => Self::Time { fraction },
            (S::DateTime { fraction }, _) => Self::DateTime { fraction },
            (S::Timestamp { fraction }, _) => Self::Timestamp { fraction },
            (S::OldTime { fraction }, _) => Self::OldTime { fraction },
            (S::OldDateTime { fraction }, _) => Self::OldDateTime { fraction },
            (S::OldTimestamp { fraction }, _) => Self::OldTimestamp { fraction },
            (S::Char { bytes }, T::Binary { .. }) => Self::Padded { prefix: width, length: bytes },
            (_, T::Json) => Self::Json { nth: json_before },
            (_, T::Uuid) => Self::Spelled(mariadb::write_uuid),
            (_, T::Inet4) => Self::Spelled(mariadb::write_inet4),
            (_, T::Inet6) => Self::Spelled(mariadb::write_inet6),
            _ if storage.is_compressed() => {
                Self::Compressed { prefix: width, converter: Converter::of_column(ty) }
            }
            _ => Self::String { prefix: width, converter: Converter::of_column(ty) },
        }
    }
}

/// What one image leaves for the next.
#[derive(Default)]
struct Context<'a> {
    /// Set for the new image of a partial update: which JSON columns hold changes.
    partial: &'a [u8],
    /// Each JSON column's last document. Empty unless the event is an update.
    documents: Vec<Option<&'a [u8]>>,
    scratch: Vec<u8>,
}

#[derive(Debug)]
pub(crate) struct RowDecoder {
    /// Each with the number of its logged column.
    steps: Vec<(usize, Step)>,
    layout: Layout,
    /// For each logged column, its name if it is exported.
    names: Vec<Option<String>>,
    dialect: Dialect,
}

impl RowDecoder {
    /// Fails, with a clause that names the column and both sides, if the map contradicts the schema.
    pub(crate) fn new(map: &TableMap, schema: &TableSchema) -> Result<Self, String> {
        let storages = check::storages(map, schema)?;
        let (mut steps, mut names, mut json_before) = (Vec::new(), Vec::new(), 0);
        for (&storage, slot) in storages.iter().zip(&schema.logged) {
            let column = slot.map(|slot| &schema.columns[slot]);
            let step = match column {
                Some(column) => Step::plan(storage, &column.ty, json_before),
                None => Step::Skip(storage.extent()),
            };
            steps.push((steps.len(), step));
            names.push(column.map(|column| column.name.clone()));
            json_before += usize::from(matches!(storage, Storage::Json { .. }));
        }
        Ok(Self { steps, layout: Layout::new(storages.into_iter()), names, dialect: map.dialect })
    }

    /// Walks the event without decoding it. Refuses images that lack an exported column.
    pub(crate) fn count_rows(&self, kind: RowsKind, body: &[u8]) -> Result<u64> {
        self.layout.count_rows(self.open(kind, body)?).map_err(|_| malformed("a rows event"))
    }

    /// Appends the event's changes, numbered from `first_row`. After an error the batch may end in
    /// half a row, and must be dropped.
    pub(crate) fn decode(
        &self,
        kind: RowsKind,
        body: &[u8],
        ts: CommitTs,
        first_row: u64,
        batch: &mut RowBatch,
    ) -> Result<()> {
        let mut event = self.open(kind, body)?;
        let (op, mut context, mut row) = (kind.op(), Context::default(), first_row);
        if op == Op::Update {
            context.documents.resize(self.layout.json_columns, None);
        }
        while !event.rows.is_empty() {
            let left = event.rows.0.len();
            batch.begin(RowId::nth(ts, row), op, event.partition, event.old_partition);
            context.partial = &[];
            context.documents.fill(None);
            self.image(&mut event.rows, event.first, &mut context, batch)?;
            if let Some(second) = event.second {
                let partial = event.partial_bits(self.layout.json_columns);
                context.partial = partial.map_err(|_| malformed("a rows event"))?;
                self.image(&mut event.rows, second, &mut context, batch)?;
            }
            ensure(event.rows.0.len() < left).map_err(|_| malformed("a rows event"))?;
            row += 1;
        }
        Ok(())
    }

    #[inline]
    fn open<'a>(&self, kind: RowsKind, body: &'a [u8]) -> Result<RowsEvent<'a>> {
        let event =
            RowsEvent::parse(kind, body).ok().filter(|event| event.width == self.steps.len());
        let event = event.ok_or_else(|| malformed("a rows event"))?;
        for present in [Some(event.first), event.second].iter().flatten().filter(|p| !p.all) {
            let mut absent =
                self.names.iter().enumerate().filter(|(index, _)| !present.has(*index));
            if let Some(name) = absent.find_map(|(_, name)| name.as_ref()) {
                return Err(Error::needs_person(
                    format!("a row was logged without its column `{name}`"),
                    "set binlog_row_image=FULL on the server and in every session that writes \
                     this table",
                )
                .or_else(READ_AFRESH));
            }
        }
        Ok(event)
    }

    fn image<'a>(
        &self,
        rows: &mut Cursor<'a>,
        present: Present<'_>,
        context: &mut Context<'a>,
        batch: &mut RowBatch,
    ) -> Result<()> {
        // A copy that can stay in registers.
        let mut row = *rows;
        let nulls = present.nulls(&mut row).map_err(|_| malformed("a rows event"))?;
        let thin;
        let steps = if present.all {
            &self.steps
        } else {
            let all = self.steps.iter().filter(|(column, _)| present.has(*column));
            thin = all.copied().collect();
            &thin
        };
        for (eight, &nulls) in steps.chunks(8).zip(nulls) {
            let mut nulls = nulls;
            for (column, step) in eight {
                if nulls & 1 == 0 {
                    self.value(step, &mut row, context, batch)
                        .map_err(|_| self.bad_value(*column))?;
                } else if !matches!(step, Step::Skip(_)) {
                    batch.push(Value::Null);
                }
                nulls >>= 1;
            }
        }
        *rows = row;
        Ok(())
    }

    #[cold]
    fn bad_value(&self, column: usize) -> Error {
        match &self.names[column] {
            Some(name) => malformed(format_args!("a value of column `{name}`")),
            None => malformed("a rows event"),
        }
    }

    /// Each arm pushes for itself, so that the compiler need not look at the value's kind again.
    #[inline(always)]
    fn value<'a>(
        &self,
        step: &Step,
        row: &mut Cursor<'a>,
        context: &mut Context<'a>,
        batch: &mut RowBatch,
    ) -> Parsed<()> {
        match *step {
            Step::Skip(extent) => _ = extent.take(row)?,
            Step::Int { width } => batch.push(Value::Int(row.int(width)?)),
            Step::UInt { width } => batch.push(Value::UInt(row.uint(width)?)),
            Step::Members { width, max } => {
                let number = row.uint(width)?;
                ensure(number <= max)?;
                batch.push(Value::UInt(number));
            }
            Step::Bit { width } => batch.push(Value::UInt(row.uint_be(width)?)),
            Step::Year => batch.push(Value::UInt(match row.u8()? {
                0 => 0,
                since => 1900 + u64::from(since),
            })),
            Step::Float => {
                let number = f32::from_bits(row.u32()?);
                ensure(number.is_finite())?;
                batch.push(Value::Float(number));
            }
            Step::Double => {
                let number = f64::from_bits(row.u64()?);
                ensure(number.is_finite())?;
                batch.push(Value::Double(number));
            }
            Step::Decimal { precision, scale } => {
                batch.push_written(
                    #[inline(always)]
                    |out| write_decimal(row, precision, scale, out),
                )?;
            }
            Step::Date => batch.push(Value::Date(temporal::date(row)?)),
            Step::Time { fraction } => {
                batch.push(Value::Time(aside(row, temporal::time, fraction)?))
            }
            Step::DateTime { fraction } => {
                batch.push(Value::DateTime(temporal::datetime(row, fraction)?));
            }
            Step::Timestamp { fraction } => {
                batch.push(Value::Timestamp(temporal::timestamp(row, fraction)?));
            }
            Step::OldTime { fraction } => {
                batch.push(Value::Time(aside(row, temporal::old_time, fraction)?));
            }
            Step::OldDateTime { fraction } => {
                batch.push(Value::DateTime(aside(row, temporal::old_datetime, fraction)?));
            }
            Step::OldTimestamp { fraction } => {
                batch.push(Value::Timestamp(aside(row, temporal::old_timestamp, fraction)?));
            }
            Step::String { prefix, converter } => converter.push(row.prefixed(prefix)?, batch),
            Step::Compressed { prefix, converter } => {
                let plain = mariadb::uncompress(row.prefixed(prefix)?, &mut context.scratch)?;
                converter.push(plain, batch);
            }
            Step::Padded { prefix, length } => {
                let stored = row.prefixed(prefix)?;
                batch.push_written(|out| {
                    out.extend_from_slice(stored);
                    let padding = usize::from(length).checked_sub(stored.len()).ok_or(Malformed);
                    padding.map(|padding| out.resize(out.len() + padding, 0))
                })?;
            }
            Step::Json { nth } => {
                let stored = row.prefixed(4)?;
                let old = context.documents.get_mut(nth).and_then(|old| old.replace(stored));
                if bit(context.partial, nth) {
                    let old = old.ok_or(Malformed)?;
                    batch.push_written(|out| json::write_changed(old, stored, out))?;
                } else if old == Some(stored) {
                    batch.push_unchanged();
                } else {
                    batch.push_written(|out| json::write_document(stored, self.dialect, out))?;
                }
            }
            Step::Spelled(write) => {
                let stored = row.prefixed(1)?;
                batch.push_written(|out| write(stored, out))?;
            }
        }
        Ok(())
    }
}

/// Reads through a copy, since a cursor that a call has seen can no longer stay in registers.
#[inline(always)]
fn aside<T>(
    row: &mut Cursor<'_>,
    read: fn(&mut Cursor<'_>, u8) -> Parsed<T>,
    fraction: u8,
) -> Parsed<T> {
    let mut copy = *row;
    let value = read(&mut copy, fraction);
    *row = copy;
    value
}
