//! Applies the clauses of one statement, in the server's order rather than the written one.
//!
//! Old columns are dropped, replaced or renamed first, all by their old names. New and moved
//! columns are placed next, by the new names. Indexes and constraints come last.

use super::{
    Alteration, Clause, ColumnSpec, ColumnTweak, Field, Generated, Guard, IndexKind, Part, Place,
    Table, definition::DefaultValue, expression::Renames,
};
use crate::{
    model::{ColumnType, TableName},
    sql::{
        collation::{Encoding, EncodingSpec},
        quote::quote_name,
        session::{Dialect, Session, same_name},
    },
};

/// Everything outside a table that a change to it depends on.
pub(in crate::sql) struct Context<'a> {
    pub(in crate::sql) name: &'a TableName,
    pub(in crate::sql) database_encoding: Option<&'a Encoding>,
    pub(in crate::sql) session: &'a Session,
    pub(in crate::sql) dialect: Dialect,
}

/// What became of the old columns.
#[derive(Default)]
pub(super) struct ColumnFates {
    pub(super) dropped: Vec<String>,
    pub(super) renames: Renames,
    /// In table order, each column's old name (its own, if it is new) and its name.
    origins: Vec<(String, String)>,
}

impl ColumnFates {
    fn unchanged(table: &Table) -> Self {
        let origins = table.fields.iter().map(|field| (field.name.clone(), field.name.clone()));
        Self { origins: origins.collect(), ..Self::default() }
    }

    /// The column that takes an old one's place in indexes. The server goes by names, so a
    /// column that is dropped and added again in one statement stays in its indexes.
    pub(super) fn heir_of(&self, old: &str) -> Option<&str> {
        self.origins
            .iter()
            .find(|(origin, _)| same_name(origin, old))
            .map(|(_, name)| name.as_str())
    }
}

pub(super) fn missing(what: &str, name: &str) -> String {
    format!("the tracked definition has no {what} {}", quote_name(name))
}

impl Table {
    pub(in crate::sql) fn create(alteration: &Alteration, cx: &Context) -> Result<Self, String> {
        let empty = Self { encoding: cx.database_encoding.cloned(), ..Self::default() };
        Ok(empty.altered(alteration, cx)?.0)
    }

    /// What CREATE TABLE .. LIKE makes of this table.
    pub(in crate::sql) fn copy(&self, cx: &Context) -> Result<Self, String> {
        let mut copy = self.clone();
        copy.change_indexes(self, &[], &ColumnFates::unchanged(self), cx)?;
        copy.foreign_keys.clear();
        copy.adopt_ids(&Self::default());
        for option in ["AUTO_INCREMENT", "DATA DIRECTORY", "INDEX DIRECTORY"] {
            copy.options.remove(option);
        }
        if !cx.dialect.mariadb {
            copy.checks.sort_by_key(|check| check.name.to_lowercase());
            copy.checks.iter_mut().for_each(|check| check.name.clear());
            copy.name_checks(&[], cx);
        }
        Ok(copy)
    }

    pub(in crate::sql) fn altered(
        &self,
        alteration: &Alteration,
        cx: &Context,
    ) -> Result<(Self, Renames), String> {
        let mut table = self.clone();
        let clauses = self.clauses_that_fit(&alteration.clauses);
        if clauses.is_empty() && alteration.has_only_clauses() {
            return Ok((table, Renames::default()));
        }
        table.set_options(alteration, cx);
        let converted = alteration.convert_to.as_ref().map(|to| self.resolve_encoding(to, cx));
        if let Some(converted) = converted.as_ref().filter(|_| alteration.encoding.is_empty()) {
            table.encoding.clone_from(converted);
        }
        let converted = converted
            .map(|to| to.ok_or("the default charset of its database is unknown"))
            .transpose()?;

        let fates = table.change_columns(&clauses, converted.as_ref(), cx)?;
        table.set_versioning(alteration.versioning);
        table.check_column_names()?;
        table.number_new_fields();
        table.give_implicit_timestamp_defaults(&clauses, cx);
        table.change_constraints(self, &clauses, &fates, cx)?;
        table.change_indexes(self, &clauses, &fates, cx)?;
        table.change_partitions(&clauses, &fates.renames, cx.dialect);
        table.forbid_nulls_in_primary_key();
        Ok((table, fates.renames))
    }

    /// Leaves out the clauses that IF EXISTS or IF NOT EXISTS turn off. MariaDB decides that
    /// from the table as it was and from the clauses before, whatever else the statement does.
    fn clauses_that_fit<'a>(&self, clauses: &'a [Clause]) -> Vec<&'a Clause> {
        let mut kept: Vec<&Clause> = Vec::new();
        for clause in clauses {
            let fits = match clause {
                Clause::Column { spec, replaces, guard: Guard::IfItFits, .. } => match replaces {
                    Some(old) => self.field(old).is_some(),
                    None => {
                        let name = &spec.field.name;
                        self.field(name).is_none()
                            && !kept.iter().any(|earlier| earlier.declares(name))
                    }
                },
                Clause::TweakColumn { name, guard: Guard::IfItFits, .. } => {
                    self.field(name).is_some()
                }
                Clause::RenameIndex { from: name, guard: Guard::IfItFits, .. }
                | Clause::HideIndex { name, guard: Guard::IfItFits, .. } => {
                    self.index(name).is_some()
                }
                Clause::AddIndex(index, Guard::IfItFits) => self.lacks_index(index, &kept),
                Clause::AddForeignKey { key, index_name, guard: Guard::IfItFits } => {
                    let name = if key.name.is_empty() { index_name } else { &key.name };
                    !self.has(Part::ForeignKey, name)
                }
                Clause::AddCheck(check, Guard::IfItFits) => !self.has(Part::Check, &check.name),
                Clause::AddPeriod(period, Guard::IfItFits) => !self.has(Part::Period, &period.name),
                Clause::Drop(part, name, Guard::IfItFits) => {
                    self.has(*part, name) && !kept.iter().any(|earlier| earlier.drops(*part, name))
                }
                _ => true,
            };
            if fits {
                kept.push(clause);
            }
        }
        kept
    }

    pub(in crate::sql) fn has(&self, part: Part, name: &str) -> bool {
        match part {
            Part::Column => self.field(name).is_some(),
            Part::Index => self.index(name).is_some(),
            Part::ForeignKey => self.foreign_keys.iter().any(|key| same_name(&key.name, name)),
            Part::Check => self.checks.iter().any(|check| same_name(&check.name, name)),
            Part::Constraint => self.constraint_kind(name).is_some(),
            Part::Period => self.period.iter().any(|period| same_name(&period.name, name)),
        }
    }

    fn resolve_encoding(&self, spec: &EncodingSpec, cx: &Context) -> Option<Encoding> {
        spec.resolve(self.encoding.as_ref(), cx.database_encoding, cx.session, cx.dialect)
    }

    fn set_options(&mut self, alteration: &Alteration, cx: &Context) {
        self.encoding = self.resolve_encoding(&alteration.encoding, cx);
        for (name, value) in &alteration.options {
            match value {
                Some(value) => self.options.insert(name.clone(), value.clone()),
                None => self.options.remove(name),
            };
        }
    }

    fn change_columns(
        &mut self,
        clauses: &[&Clause],
        converted: Option<&Encoding>,
        cx: &Context,
    ) -> Result<ColumnFates, String> {
        let encoding = self.encoding.clone();
        let resolve = |spec: &ColumnSpec| spec.resolve(encoding.as_ref(), converted, cx);
        let mut pending: Vec<Option<&Clause>> = clauses.iter().copied().map(Some).collect();
        let mut fates = ColumnFates::default();
        // By the position of their clause, the ids of columns that it replaces and moves.
        let mut moved = vec![0; clauses.len()];

        for mut field in std::mem::take(&mut self.fields) {
            let old_name = field.name.clone();
            let mut take = |wanted: fn(&Clause) -> Option<&str>| {
                let is_wanted =
                    |clause: &Clause| wanted(clause).is_some_and(|n| same_name(n, &old_name));
                let at = pending.iter().position(|clause| clause.is_some_and(is_wanted))?;
                Some((at, pending[at].take()?))
            };
            if take(Clause::dropped_column).is_some() {
                fates.dropped.push(old_name);
                continue;
            }
            if let Some((at, Clause::Column { spec, .. })) = take(Clause::replaced_column) {
                let old_type = field.ty;
                field = Field { id: field.id, ..resolve(spec)? };
                if converted.is_some()
                    && cx.dialect.is_mysql_from(80000)
                    && spec.text_length.is_none()
                {
                    field.size_after(&old_type, &spec.field.ty);
                }
                moved[at] = field.id;
            } else {
                if let Some(converted) = converted {
                    field.convert(converted, cx)?;
                }
                while let Some((_, Clause::TweakColumn { tweak, .. })) =
                    take(Clause::tweaked_column)
                {
                    field.tweak(tweak, cx);
                }
            }
            if field.name != old_name {
                fates.renames.0.push((old_name, field.name.clone()));
            }
            self.fields.push(field);
        }
        let kept = self.fields.iter_mut().filter(|field| !moved.contains(&field.id));
        for expression in kept.flat_map(Field::expressions_mut) {
            expression.follow(&fates.renames, cx.dialect);
        }

        for (at, clause) in clauses.iter().enumerate() {
            let Clause::Column { spec, replaces, place, .. } = clause else { continue };
            let field = match replaces {
                None => resolve(spec)?,
                Some(_) if moved[at] != 0 && place.is_none() => continue,
                Some(old) => {
                    // MariaDB can modify a column that the same statement adds.
                    let is_replaced = |field: &Field| {
                        field.id == moved[at] && (field.id != 0 || same_name(&field.name, old))
                    };
                    let from = self.fields.iter().position(is_replaced);
                    let field = self.fields.remove(from.ok_or_else(|| missing("column", old))?);
                    if field.id == 0 { resolve(spec)? } else { field }
                }
            };
            let to = match place {
                None => self.fields.len(),
                Some(Place::First) => 0,
                Some(Place::After(name)) => self.position_of(name)? + 1,
            };
            self.fields.insert(to, field);
        }

        for clause in pending.into_iter().flatten() {
            match clause {
                Clause::Drop(Part::Column, name, _) => return Err(missing("column", name)),
                Clause::TweakColumn { name, tweak, .. } => {
                    let at = self.position_of(name)?;
                    self.fields[at].tweak(tweak, cx);
                }
                _ => {}
            }
        }
        fates.origins = Vec::from_iter(self.fields.iter().map(|field| {
            let renamed =
                fates.renames.0.iter().find(|(_, new)| field.id != 0 && *new == field.name);
            (renamed.map_or(&field.name, |(old, _)| old).clone(), field.name.clone())
        }));
        Ok(fates)
    }

    fn position_of(&self, column: &str) -> Result<usize, String> {
        let at = self.fields.iter().position(|field| same_name(&field.name, column));
        at.ok_or_else(|| missing("column", column))
    }

    fn check_column_names(&self) -> Result<(), String> {
        const MAX_COLUMNS: usize = 4096;
        if !(1..=MAX_COLUMNS).contains(&self.fields.len()) {
            return Err(format!("a table has from 1 to {MAX_COLUMNS} columns"));
        }
        let mut seen = std::collections::HashSet::new();
        match self.fields.iter().find(|field| !seen.insert(field.name.to_lowercase())) {
            Some(twice) => Err(format!("it would have two columns {}", quote_name(&twice.name))),
            None => Ok(()),
        }
    }

    fn set_versioning(&mut self, versioning: Option<bool>) {
        match versioning {
            Some(true) if !self.is_system_versioned() => {
                let bounds = [
                    ("row_start", Generated::RowStart { implicit: true }),
                    ("row_end", Generated::RowEnd { implicit: true }),
                ];
                self.fields.extend(bounds.map(|(name, generated)| Field {
                    generated: Some(generated),
                    nullable: false,
                    invisible: true,
                    ..Field::new(name.to_owned(), ColumnType::Timestamp { fraction: 6 })
                }));
            }
            Some(false) => self.fields.retain(|field| !field.is_implicit()),
            _ => {}
        }
        // The server keeps its own columns last.
        self.fields.sort_by_key(Field::is_implicit);
    }

    fn forbid_nulls_in_primary_key(&mut self) {
        let primary = self.indexes.iter().filter(|index| index.kind == IndexKind::Primary);
        let key = primary.flat_map(|index| &index.parts).filter_map(|part| part.column());
        let period = self.period.iter().flat_map(|period| [&*period.start, &*period.end]);
        for name in key.chain(period) {
            let fields = self.fields.iter_mut().filter(|field| same_name(&field.name, name));
            fields.for_each(|field| field.nullable = false);
        }
    }
}

impl Field {
    fn tweak(&mut self, tweak: &ColumnTweak, cx: &Context) {
        match tweak {
            ColumnTweak::Rename(name) => self.name.clone_from(name),
            ColumnTweak::Default(_) if self.generated.is_some() => {}
            ColumnTweak::Default(literal) => {
                // MariaDB holds the two as one attribute.
                self.on_update_now &=
                    !(cx.dialect.mariadb && self.default == Some(DefaultValue::Now));
                self.default = literal.as_default_of(self, cx);
            }
            ColumnTweak::Invisible(invisible) => self.invisible = *invisible,
        }
    }
}

impl Clause {
    pub(in crate::sql) fn drops(&self, part: Part, name: &str) -> bool {
        matches!(self, Self::Drop(dropped, named, _) if *dropped == part && same_name(named, name))
    }

    pub(super) fn declares(&self, column: &str) -> bool {
        matches!(self, Self::Column { spec, .. } if same_name(&spec.field.name, column))
    }

    fn dropped_column(&self) -> Option<&str> {
        if let Self::Drop(Part::Column, name, _) = self { Some(name) } else { None }
    }

    fn replaced_column(&self) -> Option<&str> {
        if let Self::Column { replaces, .. } = self { replaces.as_deref() } else { None }
    }

    fn tweaked_column(&self) -> Option<&str> {
        if let Self::TweakColumn { name, .. } = self { Some(name) } else { None }
    }
}
