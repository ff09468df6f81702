//! The columns of a message's table. DDL gives them where the files have it. Otherwise the
//! messages do, and a table begins a new version whenever they change.

use std::{collections::HashMap, sync::Arc};

use jiff::tz::TimeZone;

use crate::{
    format::{
        decode::{CanalMessage, CanalRows},
        mysql_type,
    },
    model::{ColumnType, CommitTs, Op, RowBatch, RowId, TableName, TableSchema, TableVersion},
    source::stored::{Definitions, Described},
    sql::{quote_name, same_name},
};

/// The most digits that Parquet's readers take as a number, and that MySQL has.
const DECIMAL_DIGITS: [usize; 2] = [38, 65];

/// By column name.
type Types = HashMap<String, String>;

/// Only saves work: what comes of a message never depends on it.
pub(super) struct Decoders<'a> {
    supplied: &'a Definitions,
    zone: &'a TimeZone,
    by_table: HashMap<TableName, Decoder>,
}

struct Decoder {
    defined: Arc<TableSchema>,
    exported: Arc<TableSchema>,
    rows: CanalRows,
    /// The last `mysqlType` that fitted. TiCDC orders it anew for every row.
    fitted: Option<(String, Types)>,
}

impl<'a> Decoders<'a> {
    pub(super) fn new(supplied: &'a Definitions, zone: &'a TimeZone) -> Self {
        Self { supplied, zone, by_table: HashMap::new() }
    }

    /// The message's rows, with no version or identities yet. Defines the table anew if it must.
    pub(super) fn decode(
        &mut self,
        name: &TableName,
        message: &CanalMessage<'_>,
        definitions: &mut Definitions,
    ) -> Result<RowBatch, String> {
        let known = definitions.table(name);
        let mut problem = "it has no `mysqlType`, and nothing else defines its table".to_owned();
        if let Some(known) = &known
            && self.fits(known, message)?
        {
            match self.rows(known, message) {
                Ok(batch) => return Ok(batch),
                Err(found) => problem = found,
            }
        } else if let Some(supplied) = self.supplied.table(name)
            && self.fits(&supplied, message)?
            && let Some(adopted) = definitions.adopt(&supplied)
        {
            return self.rows(&adopted, message);
        }
        let types = types_of(message)?.ok_or(problem)?;
        let first = message.data.iter().flatten().next().ok_or("it has no `data`")?;
        // Or a damaged message would pass for a table that has lost a column.
        let absent = types.keys().filter(|name| first.0.iter().all(|(column, _)| column != *name));
        if let Some(name) =
            absent.min().filter(|_| matches!(message.op(), Some(Op::Insert | Op::Update)))
        {
            return Err(format!("it lacks {}", quote_name(name)));
        }
        let key: Vec<_> = message.pk_names.iter().flatten().map(String::as_str).collect();
        let columns = first.0.iter().map(|(column, _)| {
            let ty = types.get(&column[..]).cloned();
            let ty = ty.ok_or_else(|| format!("its `mysqlType` lacks {}", quote_name(column)))?;
            let said = Described { name: column, ty, nullable: !key.contains(&&column[..]) };
            let was = known.iter().flat_map(|known| &known.columns).find(|c| c.name == *column);
            let was = was.map(|column| &column.ty).filter(|ty| said.agrees_with(ty));
            Ok(Described { ty: completed(&said, was, message), ..said })
        });
        let defined =
            definitions.define(name, &columns.collect::<Result<Vec<_>, String>>()?, &key)?;
        self.rows(&defined, message)
    }

    fn decoder(&mut self, defined: &Arc<TableSchema>) -> &mut Decoder {
        let new = || {
            let exported = Arc::new(Definitions::as_written(defined));
            let rows = CanalRows::new(&exported, self.zone.clone());
            Decoder { defined: defined.clone(), exported, rows, fitted: None }
        };
        let decoder = self.by_table.entry(defined.name.clone()).or_insert_with(new);
        if !Arc::ptr_eq(&decoder.defined, defined) {
            *decoder = new();
        }
        decoder
    }

    /// A delete may describe only its key.
    fn fits(
        &mut self,
        schema: &Arc<TableSchema>,
        message: &CanalMessage<'_>,
    ) -> Result<bool, String> {
        let (Some(text), fitted) = (message.mysql_type, &mut self.decoder(schema).fitted) else {
            return Ok(true);
        };
        if fitted.as_ref().is_some_and(|(fitted, _)| fitted == text.get()) {
            return Ok(true);
        }
        let Some(types) = types_of(message)? else { return Ok(true) };
        let agrees = |(name, ty): (&String, &String)| {
            let said = Described { name, ty: ty.clone(), nullable: true };
            let known = schema.columns.iter().find(|c| same_name(&c.name, name));
            known.is_some_and(|known| said.agrees_with(&known.ty))
        };
        let all_agree =
            fitted.as_ref().is_some_and(|(_, fitted)| *fitted == types) || types.iter().all(agrees);
        let is_whole = types.len() == schema.columns.len();
        if all_agree && is_whole {
            *fitted = Some((text.get().to_owned(), types));
        }
        Ok(all_agree && (is_whole || message.op() == Some(Op::Delete)))
    }

    fn rows(
        &mut self,
        schema: &Arc<TableSchema>,
        message: &CanalMessage<'_>,
    ) -> Result<RowBatch, String> {
        let Decoder { exported, rows, .. } = self.decoder(schema);
        let mut batch =
            RowBatch::new(TableVersion { schema: exported.clone(), since: CommitTs::ZERO });
        rows.push(message, || Ok(RowId::default()), &mut batch).map(|()| batch)
    }
}

fn types_of(message: &CanalMessage<'_>) -> Result<Option<Types>, String> {
    let parsed = message.mysql_type.map(|text| serde_json::from_str(text.get())).transpose();
    parsed.map_err(|_| "its `mysqlType` is not a type for each column".to_owned())
}

/// A bare type keeps what was known of it, and gets the digits that the values show.
fn completed(
    said: &Described<'_>,
    known: Option<&ColumnType>,
    message: &CanalMessage<'_>,
) -> String {
    let Some(name) = said.bare_name() else { return said.ty.clone() };
    let images = message.data.iter().flatten().chain(message.old.iter().flatten().flatten());
    let values = images.flat_map(|image| &image.0).filter(|(column, _)| column == said.name);
    let (whole, fraction) =
        values.filter_map(|(_, value)| value.as_deref()).fold((0, 0), |most, text| {
            let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
            (most.0.max(whole.trim_start_matches(['-', '0']).len()), most.1.max(fraction.len()))
        });
    let (had_whole, had_fraction) = match known {
        Some(&ColumnType::Decimal { precision, scale, .. }) => {
            (precision.saturating_sub(scale), scale)
        }
        Some(
            &(ColumnType::Time { fraction }
            | ColumnType::DateTime { fraction }
            | ColumnType::Timestamp { fraction }),
        ) => (u8::MAX, fraction),
        _ => (u8::MAX, u8::MAX),
    };
    let flags = said.ty.split_once(' ').unwrap_or_default().1;
    match (known, &name[..]) {
        (Some(known), _) if whole <= had_whole.into() && fraction <= had_fraction.into() => {
            mysql_type(known, true)
        }
        (_, "decimal") => {
            let scale = fraction.max(known.map_or(0, |_| had_fraction.into()));
            let was_wide = matches!(known, Some(ColumnType::Decimal { precision: 39.., .. }));
            let precision =
                DECIMAL_DIGITS[usize::from(was_wide || whole + scale > DECIMAL_DIGITS[0])];
            format!("decimal({precision},{}) {flags}", scale.min(30))
        }
        (_, "time" | "datetime" | "timestamp") => format!("{name}({})", fraction.min(6)),
        (Some(known), _) => mysql_type(known, true),
        _ => said.ty.clone(),
    }
}
