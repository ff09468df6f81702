//! Values that do not reach a target as the source stores them. Rows travel as Unicode and as JSON
//! text, which have no words for these.

use std::collections::BTreeSet;

use crate::{
    model::{ColumnType, TableSchema, some_of},
    sql::quote_name,
};

/// These have bytes with no character, or two codes for one.
const INEXACT_CHARSETS: &str = "armscii8 big5 cp1250 cp1251 cp1256 cp1257 cp932 dec8 eucjpms euckr \
    gb2312 gbk geostd8 greek hebrew hp8 macce macroman sjis swe7 tis620 ujis";
const COLUMNS_SHOWN: usize = 5;

/// One clause for each kind of loss that these tables are open to, naming the columns.
pub(crate) fn losses<'a>(tables: impl Iterator<Item = &'a TableSchema>) -> Vec<String> {
    let (mut json, mut text) = (BTreeSet::new(), BTreeSet::new());
    for table in tables {
        for column in &table.columns {
            let kind = match column.ty {
                ColumnType::Json => &mut json,
                ColumnType::Char { charset, .. }
                | ColumnType::VarChar { charset, .. }
                | ColumnType::Text { charset, .. }
                    if INEXACT_CHARSETS.split(' ').any(|name| name == charset.name()) =>
                {
                    &mut text
                }
                _ => continue,
            };
            kind.insert(format!("{}.{}", table.name, quote_name(&column.name)));
        }
    }
    let kinds = [
        (json, "the type of a date, time or binary value inside JSON, which becomes a string"),
        (text, "a code that is no character, which becomes `?`, or is the second for one"),
    ];
    let met = kinds.into_iter().filter(|(columns, _)| !columns.is_empty());
    met.map(|(columns, what)| format!("{what}, in {}", some_of(columns, COLUMNS_SHOWN))).collect()
}
