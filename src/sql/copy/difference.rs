//! The ALTER TABLE that turns one definition into another.

use super::reshape::Definition;
use crate::{
    model::DdlKind,
    sql::{
        quote::quote_name,
        session::same_name,
        table::{Field, IndexKind, KeySource, Renames, Table, foreign_key_sql},
    },
};

type Clauses = Vec<(DdlKind, String)>;

impl Definition {
    /// Meant to run in this table's database. It has no clause if nothing differs, which a server
    /// accepts. Exported columns are matched by their ids.
    pub(crate) fn altered_from(&self, before: &Self) -> (DdlKind, String) {
        let (mut drops, mut adds) = (Clauses::new(), Clauses::new());
        let renamed = before.table.fields.iter().filter_map(|old| {
            let new = self.table.fields.iter().find(|new| is_same(old, new))?;
            (old.name != new.name).then(|| (old.name.clone(), new.name.clone()))
        });
        let renames = Renames(renamed.collect());
        self.compare_constraints(before, &mut drops, &mut adds);
        self.compare_indexes(&before.table, &renames, &mut drops, &mut adds);
        let mut clauses = [drops, self.column_clauses(&before.table), adds].concat();
        clauses.extend(self.table_clauses(before));

        let kind = if let [(only, _)] = clauses[..] { only } else { DdlKind::MultipleChanges };
        let name = match before.name.database == self.name.database {
            true => quote_name(&before.name.table),
            false => before.name.to_string(),
        };
        let clauses = Vec::from_iter(clauses.into_iter().map(|(_, sql)| sql)).join(", ");
        let partitioning = match &self.table.partitioning {
            now if *now == before.table.partitioning => String::new(),
            Some(partitioning) => format!(" {partitioning}"),
            None => " REMOVE PARTITIONING".to_owned(),
        };
        (kind, format!("ALTER TABLE {name} {clauses}{partitioning}").trim_end().to_owned())
    }

    /// A server places columns in the order of the clauses, so each can follow the one before.
    fn column_clauses(&self, before: &Table) -> Clauses {
        let declared = |field: &&Field| !field.is_implicit();
        let fields = Vec::from_iter(self.table.fields.iter().filter(declared));
        let (mut unplaced, dropped): (Vec<_>, Vec<_>) = (before.fields.iter().filter(declared))
            .partition(|old| fields.iter().any(|new| is_same(old, new)));
        let drop =
            |old: &Field| (DdlKind::DropColumn, format!("DROP COLUMN {}", quote_name(&old.name)));
        let mut clauses = Clauses::from_iter(dropped.into_iter().map(drop));
        // With no default of the table's, a column spells its charset out.
        let spell = |field| Table::default().field_sql(field, self.mariadb);
        for (at, new) in fields.iter().enumerate() {
            let place = match at.checked_sub(1) {
                Some(previous) => format!("AFTER {}", quote_name(&fields[previous].name)),
                None => "FIRST".to_owned(),
            };
            let Some(was_at) = unplaced.iter().position(|old| is_same(old, new)) else {
                clauses.push((DdlKind::AddColumn, format!("ADD COLUMN {} {place}", spell(new))));
                continue;
            };
            let old = unplaced.remove(was_at);
            if was_at > 0 || spell(old) != spell(new) {
                let sql = format!("CHANGE COLUMN {} {} {place}", quote_name(&old.name), spell(new));
                clauses.push((DdlKind::ModifyColumn, sql));
            }
        }
        clauses
    }

    fn compare_indexes(
        &self,
        before: &Table,
        renames: &Renames,
        drops: &mut Clauses,
        adds: &mut Clauses,
    ) {
        let mut old = before.indexes.clone();
        for part in old.iter_mut().flat_map(|index| &mut index.parts) {
            if let KeySource::Column(name) = &mut part.source {
                renames.apply(name);
            }
        }
        let spell = |index| self.table.index_sql(index);
        let (had, has) = (
            Vec::from_iter(old.iter().map(spell)),
            Vec::from_iter(self.table.indexes.iter().map(spell)),
        );
        for (index, _) in old.iter().zip(&had).filter(|(_, sql)| !has.contains(sql)) {
            drops.push(match index.kind {
                IndexKind::Primary => (DdlKind::DropPrimaryKey, "DROP PRIMARY KEY".to_owned()),
                _ => (DdlKind::DropIndex, format!("DROP INDEX {}", quote_name(&index.name))),
            });
        }
        for (index, sql) in
            self.table.indexes.iter().zip(&has).filter(|(_, sql)| !had.contains(sql))
        {
            let is_primary = index.kind == IndexKind::Primary;
            let kind = if is_primary { DdlKind::AddPrimaryKey } else { DdlKind::AddIndex };
            adds.push((kind, format!("ADD {sql}")));
        }
    }

    /// Foreign keys go by their names alone: the server itself follows a parent that changes.
    fn compare_constraints(&self, before: &Self, drops: &mut Clauses, adds: &mut Clauses) {
        let (new, mut old) = (&self.table, before.table.clone());
        old.rename(&before.name, &self.name, self.mariadb);
        let has_key =
            |table: &Table, name| table.foreign_keys.iter().any(|k| same_name(&k.name, name));
        for (key, as_named) in old.foreign_keys.iter().zip(&before.table.foreign_keys) {
            let sql = format!("DROP FOREIGN KEY {}", quote_name(&as_named.name));
            drops.extend((!has_key(new, &key.name)).then_some((DdlKind::DropForeignKey, sql)));
        }
        for key in new.foreign_keys.iter().filter(|key| !has_key(&old, &key.name)) {
            adds.push((
                DdlKind::AddForeignKey,
                format!("ADD {}", foreign_key_sql(key, &self.name)),
            ));
        }
        for (check, as_named) in old.checks.iter().zip(&before.table.checks) {
            let sql = format!("DROP CONSTRAINT {}", quote_name(&as_named.name));
            drops.extend((!new.checks.contains(check)).then_some((DdlKind::MultipleChanges, sql)));
        }
        for check in new.checks.iter().filter(|check| !old.checks.contains(check)) {
            adds.push((DdlKind::MultipleChanges, format!("ADD {}", check.sql())));
        }
    }

    fn table_clauses(&self, before: &Self) -> Clauses {
        let (old, new) = (&before.table, &self.table);
        let changed =
            new.options.iter().filter(|(name, value)| old.options.get(*name) != Some(value));
        let mut others =
            Vec::from_iter(changed.map(|(name, value)| Table::option_sql(name, value)));
        if old.options.contains_key("COMMENT") && !new.options.contains_key("COMMENT") {
            others.push("COMMENT=''".to_owned());
        }
        let encoding = new.encoding.iter().filter(|_| new.encoding != old.encoding);
        others.extend(encoding.map(|encoding| format!("DEFAULT {encoding}")));
        if old.period != new.period {
            others.extend(
                old.period.iter().map(|p| format!("DROP PERIOD FOR {}", quote_name(&p.name))),
            );
            others.extend(new.period.iter().map(|period| format!("ADD {}", period.sql())));
        }
        match (old.is_system_versioned(), new.is_system_versioned()) {
            (false, true) => others.push("ADD SYSTEM VERSIONING".to_owned()),
            (true, false) => others.push("DROP SYSTEM VERSIONING".to_owned()),
            _ => {}
        }
        let mut clauses =
            Clauses::from_iter(others.into_iter().map(|sql| (DdlKind::MultipleChanges, sql)));
        if before.name != self.name {
            clauses.push((DdlKind::RenameTable, format!("RENAME TO {}", self.name)));
        }
        clauses
    }
}

fn is_same(old: &Field, new: &Field) -> bool {
    old.id == new.id && (old.id != 0 || same_name(&old.name, &new.name))
}
