//! What the catalog holds, and the ways to ask and to tell it other than by DDL.

use std::sync::Arc;

use imbl::OrdMap;

use crate::{
    model::{ColumnType, TableName, TableSchema},
    sql::{
        collation::Encoding,
        parse::parse,
        quote::quote_name,
        session::{Dialect, Session},
        statement::{Action, Statement, TableBody, View},
        table::{Clause, Context, DoubtfulMember, Table},
    },
};

/// Cloning it takes constant time, and clones share whatever has not changed.
#[derive(Clone, Debug)]
pub(crate) struct Catalog(Arc<State>);

#[derive(Clone, Debug, PartialEq)]
pub(super) struct State {
    pub(super) dialect: Dialect,
    /// With their defaults, where known.
    pub(super) databases: OrdMap<String, Option<Encoding>>,
    pub(super) entries: OrdMap<TableName, Entry>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Entry {
    Table(Arc<Table>, Arc<TableSchema>),
    View(Arc<View>),
    /// It may exist. Holds its last known definition, if any, for the sake of its column ids.
    Unknown(Option<Arc<Table>>),
}

/// Whether two catalogs hold the same definitions.
impl PartialEq for Catalog {
    fn eq(&self, other: &Self) -> bool {
        self.same_as(other) || self.0 == other.0
    }
}

impl Catalog {
    pub(crate) fn new(dialect: Dialect) -> Self {
        Self(Arc::new(State { dialect, databases: OrdMap::new(), entries: OrdMap::new() }))
    }

    pub(super) fn state(&self) -> &State {
        &self.0
    }

    pub(super) fn state_mut(&mut self) -> &mut State {
        Arc::make_mut(&mut self.0)
    }

    /// True if nothing changed between two clones. It takes constant time.
    pub(crate) fn same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn dialect(&self) -> Dialect {
        self.0.dialect
    }

    /// For an upgrade or a failover.
    pub(crate) fn set_dialect(&mut self, dialect: Dialect) {
        if dialect == self.dialect() {
            return;
        }
        let old = std::mem::replace(self, Self::new(dialect));
        for (name, encoding) in &old.0.databases {
            self.state_mut().databases.insert(dialect.fold(name.clone()), encoding.clone());
        }
        for (name, entry) in &old.0.entries {
            let folded = self.fold_name(name.clone());
            match entry {
                Entry::Table(table, schema) if table.schema(&folded, dialect) != **schema => {
                    drop(self.put_table(&folded, Table::clone(table)))
                }
                _ => self.put(&folded, entry.clone()),
            }
        }
    }

    /// The name as the catalog keys it. All names that it returns are folded.
    pub(crate) fn fold_name(&self, name: TableName) -> TableName {
        self.dialect().fold_name(name)
    }

    pub(super) fn entry(&self, name: &TableName) -> Option<&Entry> {
        match self.dialect().lower_case_table_names {
            0 => self.0.entries.get(name),
            _ => self.0.entries.get(&self.fold_name(name.clone())),
        }
    }

    /// None if it is absent, unknown or a view. The `Arc` is the same until the table changes.
    pub(crate) fn table(&self, name: &TableName) -> Option<Arc<TableSchema>> {
        match self.entry(name)? {
            Entry::Table(_, schema) => Some(Arc::clone(schema)),
            _ => None,
        }
    }

    /// Includes tables whose definition is unknown.
    pub(crate) fn base_tables(&self) -> impl Iterator<Item = &TableName> {
        let tables = self.0.entries.iter().filter(|(_, entry)| !matches!(entry, Entry::View(_)));
        tables.map(|(name, _)| name)
    }

    pub(crate) fn views(&self) -> impl Iterator<Item = &TableName> {
        self.0.entries.keys().filter(|name| self.is_view(name))
    }

    /// Gives columns the ids that they have in `known`, under the same names.
    pub(crate) fn adopt_ids(&mut self, known: &Self) {
        for (name, entry) in &self.clone().0.entries {
            if let (
                Entry::Table(table, _),
                Some(Entry::Table(old, _) | Entry::Unknown(Some(old))),
            ) = (entry, known.entry(name))
            {
                let mut table = Table::clone(table);
                table.adopt_ids(old);
                self.put_table(name, table);
            }
        }
    }

    /// Whether it is a view of which only the name is known.
    pub(crate) fn is_bare_view(&self, name: &TableName) -> bool {
        matches!(self.entry(name), Some(Entry::View(view)) if view.body.is_empty())
    }

    /// Whether anything of that name is known to exist, or may.
    pub(crate) fn has_heard_of(&self, name: &TableName) -> bool {
        self.entry(name).is_some()
    }

    pub(crate) fn is_view(&self, name: &TableName) -> bool {
        matches!(self.entry(name), Some(Entry::View(_)))
    }

    /// A table's schema or a view's, which has no columns.
    pub(crate) fn table_or_view(&self, name: &TableName) -> Option<Arc<TableSchema>> {
        match self.entry(name)? {
            Entry::View(view) => Some(view_schema(name, Some(view))),
            _ => self.table(name),
        }
    }

    /// For a view whose definition is not at hand: showing it takes a privilege of its own.
    pub(crate) fn name_view(&mut self, name: &TableName) {
        self.put_view(&self.fold_name(name.clone()), Arc::default());
    }

    /// MariaDB's versioning by transaction id, as opposed to by time.
    pub(crate) fn is_versioned_by_transaction(&self, name: &TableName) -> bool {
        let Some(Entry::Table(table, _)) = self.entry(name) else { return false };
        table.row_start().is_some_and(|field| matches!(field.ty, ColumnType::Int { .. }))
    }

    pub(crate) fn is_system_versioned(&self, name: &TableName) -> bool {
        matches!(self.entry(name), Some(Entry::Table(table, _)) if table.is_system_versioned())
    }

    /// Takes the output of SHOW CREATE DATABASE under `sql_mode=''`.
    pub(crate) fn define_database(&mut self, create_database: &str) -> Result<(), String> {
        let session = Session::for_definitions(None);
        let Some(Action::CreateDatabase { name, encoding: Some(encoding), .. }) =
            self.action(create_database, &session)
        else {
            return Err("it is not a CREATE DATABASE that can be read".to_owned());
        };
        self.put_database(&name, encoding.resolve(None, None, &session, self.dialect()));
        Ok(())
    }

    /// Takes the output of SHOW CREATE TABLE under `sql_mode=''` and `time_zone='+00:00'`, or a
    /// `create_statement`. Columns keep the ids that they had under the same name. After an
    /// error the table is unknown.
    pub(crate) fn define_table(
        &mut self,
        name: &TableName,
        create: &str,
    ) -> Result<Arc<TableSchema>, String> {
        let name = self.fold_name(name.clone());
        let encoding = self.database_encoding(&name.database).cloned();
        let defined = self.read_definition(&name, create, encoding.as_ref());
        match defined.inspect_err(|_| self.forget(&name))? {
            TableOrView::View(view) => Ok(self.put_view(&name, Arc::new(view))),
            TableOrView::Table(mut table) => {
                if let Some(Entry::Table(old, _) | Entry::Unknown(Some(old))) = self.entry(&name) {
                    table.adopt_ids(old);
                    table.unmask_members(old);
                }
                Ok(self.put_table(&name, *table))
            }
        }
    }

    pub(crate) fn doubtful_members(&self, name: &TableName) -> Vec<DoubtfulMember> {
        match self.entry(name) {
            Some(Entry::Table(table, _)) => table.doubtful_members(),
            _ => Vec::new(),
        }
    }

    /// Settles one of the table's [`Self::doubtful_members`].
    pub(crate) fn spell_member(&mut self, name: &TableName, member: &DoubtfulMember, text: &str) {
        if let Some(Entry::Table(table, _)) = self.entry(name) {
            let mut table = Table::clone(table);
            table.spell_member(member, text);
            self.put_table(name, table);
        }
    }

    /// The table may exist, but its definition is unknown.
    pub(crate) fn forget(&mut self, name: &TableName) {
        let last = match self.entry(name) {
            Some(Entry::Unknown(_)) => return,
            Some(Entry::Table(table, _)) => Some(Arc::clone(table)),
            _ => None,
        };
        self.put(&self.fold_name(name.clone()), Entry::Unknown(last));
    }

    pub(crate) fn forget_database_defaults(&mut self, database: &str) {
        self.put_database(&self.dialect().fold(database.to_owned()), None);
    }

    fn action(&self, text: &str, session: &Session) -> Option<Action> {
        match parse(text, session, self.dialect()) {
            Statement::Ddl(ddl) => Some(*ddl.action),
            _ => None,
        }
    }

    pub(in crate::sql) fn read_definition(
        &self,
        name: &TableName,
        create: &str,
        database_encoding: Option<&Encoding>,
    ) -> Result<TableOrView, String> {
        let session = &Session::for_definitions(Some(&name.database));
        match self.action(create, session) {
            Some(Action::CreateView { view, .. }) => Ok(TableOrView::View(view)),
            Some(Action::CreateTable { body: Ok(TableBody::Defined(mut clauses)), .. }) => {
                // SHOW CREATE TABLE says NOT NULL wherever it holds, even beside AUTO_INCREMENT.
                for clause in &mut clauses.clauses {
                    if let Clause::Column { spec, .. } = clause {
                        spec.implies_not_null = false;
                    }
                }
                let cx = Context { name, database_encoding, session, dialect: self.dialect() };
                Ok(TableOrView::Table(Box::new(Table::create(&clauses, &cx)?)))
            }
            Some(Action::CreateTable { body: Err(reason), .. }) => Err(reason),
            _ => Err("it is not a CREATE TABLE that lists its columns".to_owned()),
        }
    }

    pub(super) fn database_encoding(&self, database: &str) -> Option<&Encoding> {
        self.0.databases.get(database)?.as_ref()
    }

    pub(super) fn put_database(&mut self, name: &str, encoding: Option<Encoding>) {
        if self.0.databases.get(name) != Some(&encoding) {
            self.state_mut().databases.insert(name.to_owned(), encoding);
        }
    }

    pub(super) fn put(&mut self, name: &TableName, entry: Entry) {
        let state = self.state_mut();
        state.databases.entry(name.database.clone()).or_default();
        state.entries.insert(name.clone(), entry);
    }

    pub(super) fn put_table(&mut self, name: &TableName, table: Table) -> Arc<TableSchema> {
        if let Some(Entry::Table(old, schema)) = self.entry(name)
            && **old == table
        {
            return Arc::clone(schema);
        }
        let schema = Arc::new(table.schema(name, self.dialect()));
        self.put(name, Entry::Table(Arc::new(table), Arc::clone(&schema)));
        schema
    }

    pub(super) fn put_view(&mut self, name: &TableName, view: Arc<View>) -> Arc<TableSchema> {
        let schema = view_schema(name, Some(&view));
        self.put(name, Entry::View(view));
        schema
    }

    pub(super) fn remove(&mut self, name: &TableName) -> Option<Entry> {
        self.entry(name)?;
        self.state_mut().entries.remove(name)
    }
}

/// Reads a `create_statement` outside any catalog.
pub(in crate::sql) fn read_table(
    name: &TableName,
    create: &str,
    dialect: Dialect,
) -> Option<Table> {
    match Catalog::new(dialect).read_definition(name, create, None).ok()? {
        TableOrView::Table(table) => Some(*table),
        TableOrView::View(_) => None,
    }
}

pub(in crate::sql) enum TableOrView {
    Table(Box<Table>),
    View(View),
}

/// A view has no rows in a binlog, and so no columns here.
pub(super) fn view_schema(name: &TableName, view: Option<&View>) -> Arc<TableSchema> {
    let create = |View { attributes, body }: &View| {
        format!("CREATE {attributes} {} {body}", quote_name(&name.table))
    };
    Arc::new(TableSchema {
        name: name.clone(),
        columns: Vec::new(),
        logged: Vec::new(),
        primary_key: Vec::new(),
        handle_key: Vec::new(),
        unique_columns: Vec::new(),
        create_statement: view.filter(|view| !view.body.is_empty()).map(create).unwrap_or_default(),
    })
}
