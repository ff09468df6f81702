//! The ALTER TABLE that takes one blueprint to another.
//!
//! The source's own statement is best, as only it says what happens to rows. But it may name other
//! tables or columns than the copy has, or mean something else on another server. So it is used
//! only if it leads to the wanted columns there, and otherwise one is made from the difference.

use super::{Blueprint, Definition, blueprint::is_alike};
use crate::{
    model::{DdlKind, TableName},
    sql::{
        lexer::Lexer,
        parse::parse,
        session::{Session, same_name},
        statement::{Action, Alter, Partner, Statement},
        table::{Clause, ColumnTweak, Context, DefaultValue, Field, Index, Part, Renames, Table},
    },
};

/// Statements are for a session in the database that the table is in before them.
#[derive(Debug, Default)]
pub(crate) struct Migration {
    /// Each does the whole job, the first best. None if there is nothing to do.
    pub(crate) alternatives: Vec<String>,
    /// Another table whose rows it takes.
    pub(crate) partner: Option<TableName>,
    /// It may move values between columns and leave the definition as it was.
    pub(crate) shuffles_columns: bool,
    pub(crate) drops_and_adds_columns: bool,
    /// New columns that each server fills by its own clock, counter or expression.
    pub(crate) computed_columns: Vec<String>,
}

impl Blueprint {
    /// `query` is the source's statement, or empty. With `trusts_query` it is used wherever it
    /// leads, for a table whose earlier definition is not known.
    pub(crate) fn migration(
        &self,
        wanted: &Self,
        query: &str,
        trusts_query: bool,
    ) -> Result<Migration, String> {
        let query = with_subject(query, &self.name);
        let session = Session::for_definitions(Some(&self.name.database));
        let action = match parse(&query, &session, self.dialect) {
            Statement::Ddl(ddl) => Some(*ddl.action),
            _ => None,
        };
        let (is_on_this_table, alter) = match action {
            Some(Action::AlterTable { name, alter, .. }) => {
                let ends_as = alter.rename_to.as_ref().unwrap_or(&name);
                (name == self.name && *ends_as == wanted.name, alter)
            }
            _ => (false, Alter::default()),
        };
        let partner = match &alter.partner {
            Some((Partner::MadeFromPartition, _)) => {
                return Err("a partition cannot be made into a table there".to_owned());
            }
            partner => partner.as_ref().map(|(_, partner)| partner.clone()),
        };
        let removes_rows =
            |kind: &_| matches!(kind, DdlKind::DropPartition | DdlKind::TruncatePartition);
        if partner.is_some() || alter.kinds.iter().any(removes_rows) {
            return Ok(Migration { alternatives: vec![query], partner, ..Migration::default() });
        }

        let cx = Context {
            name: &self.name,
            database_encoding: None,
            session: &session,
            dialect: self.dialect,
        };
        let leads_there = || {
            let altered = self.table.altered(&alter.alteration, &cx);
            alter.error.is_none()
                && altered.is_ok_and(|(table, _)| {
                    table.stores_like(&wanted.table) && table.indexes_like(&wanted.table)
                })
        };
        let mut migration = self.difference(wanted, &alter.alteration.clauses);
        if is_on_this_table && trusts_query {
            migration.alternatives = vec![query];
        } else if is_on_this_table && leads_there() {
            migration.alternatives.insert(0, query);
        }
        Ok(migration)
    }

    /// The statement that makes room for `wanted`'s rows and takes nothing away, if one is needed.
    pub(crate) fn widening_for(&self, wanted: &Self) -> Option<String> {
        let mut wider = self.clone();
        let fields = &mut wider.table.fields;
        for field in wanted.table.fields.iter().filter(|field| field.generated.is_none()) {
            match fields.iter_mut().find(|there| same_name(&there.name, &field.name)) {
                Some(there) if is_alike(&field.ty, &there.ty) => there.nullable |= field.nullable,
                Some(there) => *there = field.clone(),
                // Rows of the version before may still be on their way.
                None => {
                    let nullable = field.nullable || field.default.is_none();
                    fields.push(Field { nullable, ..field.clone() });
                }
            }
        }
        self.difference(&wider, &[]).alternatives.pop()
    }

    /// The same table under another name.
    pub(crate) fn renamed(&self, name: &TableName) -> Self {
        let mut table = self.table.clone();
        table.rename(&self.name, name, self.dialect.mariadb);
        Self { name: name.clone(), table, dialect: self.dialect }
    }

    /// Columns are matched by name, except as `asked` renames or drops them.
    fn difference(&self, wanted: &Self, asked: &[Clause]) -> Migration {
        let renames = renames_in(asked);
        let (mut old, mut new) = (self.definition(), wanted.definition());
        let (mut has_dropped, mut added) = (false, Vec::new());
        // A definition matches columns by their ids.
        new.table.fields.iter_mut().for_each(|field| field.id = 0);
        let mut ids = 1..;
        for (field, id) in old.table.fields.iter_mut().zip(&mut ids) {
            let is_dropped = asked.iter().any(|clause| clause.drops(Part::Column, &field.name));
            let mut name = field.name.clone();
            renames.apply(&mut name);
            let is_heir = |heir: &&mut Field| !is_dropped && same_name(&heir.name, &name);
            field.id = id;
            match new.table.fields.iter_mut().find(is_heir) {
                Some(heir) => heir.id = id,
                None => has_dropped = true,
            }
        }
        for (field, id) in new.table.fields.iter_mut().filter(|field| field.id == 0).zip(ids) {
            field.id = id;
            added.push(field.clone());
        }

        let is_computed = |field: &&Field| {
            field.auto_increment
                || matches!(field.default, Some(DefaultValue::Now | DefaultValue::Expression(_)))
        };
        let (statement, no_change) = (new.altered_from(&old).1, old.altered_from(&old).1);
        Migration {
            alternatives: Vec::from_iter((statement != no_change).then_some(statement)),
            partner: None,
            shuffles_columns: !renames.is_empty() && old.table.stores_like(&new.table),
            drops_and_adds_columns: has_dropped && !added.is_empty(),
            computed_columns: added.iter().filter(is_computed).map(|f| f.name.clone()).collect(),
        }
    }

    fn definition(&self) -> Definition {
        Definition {
            name: self.name.clone(),
            table: self.table.clone(),
            mariadb: self.dialect.mariadb,
        }
    }
}

impl Table {
    /// A server drops the index that it made for a foreign key once another can serve. To the
    /// copy, that index was declared like any other.
    fn indexes_like(&self, other: &Self) -> bool {
        let is_in_other = |index: &Index| {
            other
                .index(&index.name)
                .is_some_and(|it| (it.kind, &it.parts) == (index.kind, &index.parts))
        };
        self.indexes.len() == other.indexes.len() && self.indexes.iter().all(is_in_other)
    }

    fn stores_like(&self, other: &Self) -> bool {
        let shape = |field: &Field| Field {
            id: 0,
            check: None,
            attributes: Default::default(),
            ..field.clone()
        };
        self.has_engine("InnoDB")
            && self.fields.iter().map(shape).eq(other.fields.iter().map(shape))
    }
}

fn renames_in(clauses: &[Clause]) -> Renames {
    let renames = clauses.iter().filter_map(|clause| match clause {
        Clause::Column { spec, replaces: Some(old), .. } => Some((old, &spec.field.name)),
        Clause::TweakColumn { name, tweak: ColumnTweak::Rename(new), .. } => Some((name, new)),
        _ => None,
    });
    let renames = renames.filter(|(old, new)| !same_name(old, new));
    Renames(renames.map(|(old, new)| (old.clone(), new.clone())).collect())
}

/// Makes an ALTER TABLE one of `table`. Any other statement stays as it is.
fn with_subject(query: &str, table: &TableName) -> String {
    const HEAD: [&str; 7] = ["ALTER", "ONLINE", "OFFLINE", "IGNORE", "TABLE", "IF", "EXISTS"];
    let tokens = Vec::from_iter(Lexer::new(query).flatten().take(HEAD.len() + 3));
    let Some(at) = tokens.iter().position(|token| token.is("TABLE")) else {
        return query.to_owned();
    };
    let is_alter =
        tokens[0].is("ALTER") && tokens[..at].iter().all(|t| HEAD.iter().any(|w| t.is(w)));
    let at = if tokens.get(at + 1).is_some_and(|token| token.is("IF")) { at + 3 } else { at + 1 };
    let last = if tokens.get(at + 1).is_some_and(|token| token.is(".")) { at + 2 } else { at };
    match tokens.get(at).zip(tokens.get(last)).filter(|_| is_alter) {
        Some((first, last)) => {
            format!("{}{table}{}", &query[..first.offset], &query[last.offset + last.raw.len()..])
        }
        None => query.to_owned(),
    }
}
