//! Decodes the rows of a SELECT into the very values that the binlog gives.

use crate::{
    charset::Converter,
    model::{
        ColumnType, Date, DateTime, Error, Op, Result, RowBatch, RowId, TableSchema, Time,
        Timestamp, Value, big_endian,
    },
    mysql::{
        cursor::{Cursor, Malformed, Parsed, ensure},
        json,
        temporal::{UNIT, checked_date, checked_datetime, checked_time},
    },
    sql::quote_name,
};

/// How to read one column's text.
#[derive(Clone, Copy, Debug)]
enum Step {
    Int,
    UInt,
    Year,
    Bit,
    Float,
    Double,
    Decimal,
    Date,
    Time,
    DateTime,
    Timestamp,
    String(Converter),
    Json,
}

/// For rows read under `SET character_set_results = NULL`, in a session whose zone is UTC.
#[derive(Debug)]
pub(crate) struct SelectDecoder {
    select_list: String,
    steps: Vec<Step>,
    names: Vec<String>,
}

impl SelectDecoder {
    pub(crate) fn new(schema: &TableSchema) -> Result<Self> {
        use ColumnType as T;
        if schema.columns.is_empty() {
            return Err(Error::needs_person(
                "the table has no stored column to read",
                "leave it out with filter.rules",
            ));
        }
        let (mut expressions, mut steps, mut names) = (Vec::new(), Vec::new(), Vec::new());
        for column in &schema.columns {
            let name = quote_name(&column.name);
            expressions.push(match column.ty {
                // A bare FLOAT is printed with six digits, and a DOUBLE(M,D) with D places.
                T::Float { .. } | T::Double { .. } => format!("{name}*1e0"),
                T::Enum { .. } | T::Set { .. } => format!("CAST({name} AS UNSIGNED)"),
                _ => name.clone(),
            });
            steps.push(match &column.ty {
                T::Int { unsigned: false, .. } => Step::Int,
                T::Int { .. } | T::Enum { .. } | T::Set { .. } => Step::UInt,
                T::Year => Step::Year,
                T::Bit { .. } => Step::Bit,
                T::Float { .. } => Step::Float,
                T::Double { .. } => Step::Double,
                T::Decimal { .. } => Step::Decimal,
                T::Date => Step::Date,
                T::Time { .. } => Step::Time,
                T::DateTime { .. } => Step::DateTime,
                T::Timestamp { .. } => Step::Timestamp,
                T::Json => Step::Json,
                ty => Step::String(Converter::of_column(ty)),
            });
            names.push(name);
        }
        Ok(Self { select_list: expressions.join(","), steps, names })
    }

    /// What goes between SELECT and FROM.
    pub(crate) fn select_list(&self) -> &str {
        &self.select_list
    }

    /// Appends one insert. After an error the batch may end in half a row, and must be dropped.
    pub(crate) fn decode(
        &self,
        packet: &[u8],
        id: RowId,
        partition: u16,
        batch: &mut RowBatch,
    ) -> Result<()> {
        let mut row = Cursor(packet);
        batch.begin(id, Op::Insert, partition, partition);
        for (step, name) in self.steps.iter().zip(&self.names) {
            value(step, &mut row, batch).map_err(|_| {
                Error::needs_person(
                    format!("the server sent a value that does not fit the type of column {name}"),
                    "run the command again, in case the table was being altered; if this comes \
                     back, run CHECK TABLE",
                )
            })?;
        }
        Ok(())
    }
}

#[inline(always)]
fn value(step: &Step, row: &mut Cursor<'_>, batch: &mut RowBatch) -> Parsed<()> {
    let Some(text) = row.nullable_bytes()? else {
        batch.push(Value::Null);
        return Ok(());
    };
    match *step {
        Step::Int => batch.push(Value::Int(signed(text)?)),
        Step::UInt => batch.push(Value::UInt(unsigned(text)?)),
        Step::Year => batch.push(Value::UInt(match (text.len(), unsigned(text)?) {
            // The old YEAR(2).
            (2, year @ ..70) => 2000 + year,
            (2, year) => 1900 + year,
            (_, year) => year,
        })),
        Step::Bit => batch.push(Value::UInt(big_endian(text))),
        // The double holds the float exactly.
        Step::Float => batch.push(Value::Float(double(text)? as f32)),
        Step::Double => batch.push(Value::Double(double(text)?)),
        Step::Decimal => batch.push(Value::Bytes(decimal(text)?)),
        Step::Date => batch.push(Value::Date(date(text)?)),
        Step::Time => batch.push(Value::Time(time(text)?)),
        Step::DateTime => batch.push(Value::DateTime(datetime(text)?)),
        Step::Timestamp => batch.push(Value::Timestamp(timestamp(datetime(text)?)?)),
        Step::String(converter) => converter.push(text, batch),
        Step::Json => batch.push_written(|out| json::write_sorted(text, out))?,
    }
    Ok(())
}

#[inline(always)]
fn unsigned(digits: &[u8]) -> Parsed<u64> {
    ensure(!digits.is_empty())?;
    let add = |number: u64, byte: &u8| {
        let digit = Some(byte.wrapping_sub(b'0')).filter(|&digit| digit < 10)?;
        number.checked_mul(10)?.checked_add(digit.into())
    };
    digits.iter().try_fold(0, add).ok_or(Malformed)
}

#[inline(always)]
fn signed(text: &[u8]) -> Parsed<i64> {
    match text {
        [b'-', digits @ ..] => 0_i64.checked_sub_unsigned(unsigned(digits)?),
        digits => unsigned(digits)?.try_into().ok(),
    }
    .ok_or(Malformed)
}

fn double(text: &[u8]) -> Parsed<f64> {
    let number = str::from_utf8(text).ok().and_then(|text| text.parse::<f64>().ok());
    number.filter(|number| number.is_finite()).ok_or(Malformed)
}

/// Without the zeros of ZEROFILL.
#[inline]
fn decimal(mut text: &[u8]) -> Parsed<&[u8]> {
    while let [b'0', b'0'..=b'9', ..] = text {
        text = &text[1..];
    }
    ensure(!text.is_empty() && text.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'-' | b'.')))?;
    Ok(text)
}

#[inline(always)]
fn date(text: &[u8]) -> Parsed<Date> {
    let [_, _, _, _, b'-', _, _, b'-', _, _] = text else { return Err(Malformed) };
    checked_date(unsigned(&text[..4])?, unsigned(&text[5..7])?, unsigned(&text[8..])?)
}

/// Hours of `hour_digits` digits, minutes, seconds, and perhaps a fraction.
#[inline(always)]
fn clock(text: &[u8], hour_digits: usize) -> Parsed<[u64; 4]> {
    let (hours, rest) = text.split_at_checked(hour_digits).ok_or(Malformed)?;
    let micros = match rest {
        [b':', _, _, b':', _, _] => 0,
        [b':', _, _, b':', _, _, b'.', digits @ ..] => {
            u64::from(*UNIT.get(digits.len()).ok_or(Malformed)?) * unsigned(digits)?
        }
        _ => return Err(Malformed),
    };
    Ok([unsigned(hours)?, unsigned(&rest[1..3])?, unsigned(&rest[4..6])?, micros])
}

fn time(text: &[u8]) -> Parsed<Time> {
    let magnitude = text.strip_prefix(b"-").unwrap_or(text);
    let hour_digits = magnitude.iter().position(|&byte| byte == b':').ok_or(Malformed)?;
    checked_time(magnitude.len() < text.len(), clock(magnitude, hour_digits)?)
}

#[inline]
fn datetime(text: &[u8]) -> Parsed<DateTime> {
    let Some((day, [b' ', time @ ..])) = text.split_at_checked(10) else { return Err(Malformed) };
    checked_datetime(date(day)?, clock(time, 2)?)
}

#[inline]
fn timestamp(utc: DateTime) -> Parsed<Timestamp> {
    const EPOCH: jiff::civil::Date = jiff::civil::date(1970, 1, 1);
    let Date { year, month, day } = utc.date;
    let midnight = match year {
        0 => 0,
        _ => jiff::civil::Date::new(year as i16, month as i8, day as i8)
            .map_err(|_| Malformed)?
            .duration_since(EPOCH)
            .as_secs(),
    };
    let seconds = (i64::from(utc.hour) * 60 + i64::from(utc.minute)) * 60 + i64::from(utc.second);
    let seconds = (midnight + seconds).try_into().map_err(|_| Malformed)?;
    Ok(Timestamp { seconds, micros: utc.micros })
}
