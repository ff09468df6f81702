//! Ready-to-run SQL for query engines: for each table, a view of its changes and a view of its
//! current rows. `docs/querying.md` describes them.
//!
//! The views are built alike for every engine. An [`engines::Dialect`] only says how its engine
//! opens a set of [`files`], and spells the few expressions on which engines differ.

mod changes;
mod current;
mod cut;
mod engines;
mod files;
mod names;
mod script;
mod source;
mod syntax;
mod values;

use std::collections::BTreeSet;

use self::{
    cut::Cuts,
    engines::Dialect,
    files::{Files, is_open},
    names::Names,
    source::Source,
};
pub(crate) use self::{engines::Engine, script::Script};
use crate::{
    config::{DateSeparator, EventFilter, StoreUri, TableFilter},
    lake::{Day, History, TableHistory, Tier, Version},
    model::{CommitTs, Result, TableName},
    store::Store,
};

pub(crate) async fn script(store: &Store, uri: &StoreUri, engine: Engine) -> Result<Script> {
    let history = History::read(store).await?;
    let dialect = engine.dialect(uri);
    let archive = history.archive.as_ref().map(|uri| engine.dialect(uri));
    let lake = Lake {
        history: &history,
        dialect: &*dialect,
        archive: archive.as_deref(),
        names: dialect.names(&history),
        cuts: Cuts::read(store, &history).await?,
    };
    let mut script = Script::default();
    let (changefeed, checkpoint) = (&history.head.changefeed_id, history.head.checkpoint_ts);
    script.comment(&format!(
        "{engine} views of the changefeed {changefeed} in {uri}, as of {}",
        checkpoint.instant()
    ));
    script.comment("Print and run this again after DDL, compaction or a clean");
    if !history.retention.merges.is_empty() && !matches!(engine, Engine::Duckdb) {
        script.warn(
            "This lake merges its days, and these views will silently lack each day that is \
             merged from now on. Print and run them again after every clean, or read through Glue",
        );
    }
    dialect.begin(&mut script);
    archive.iter().for_each(|archive| archive.begin(&mut script));

    let tables: Vec<_> = history.tables.iter().filter(|(_, table)| is_shown(table)).collect();
    let databases = tables.iter().map(|(name, _)| lake.names.of(name).database.as_str());
    for database in BTreeSet::from_iter(databases) {
        script.statement(dialect.create_database(database));
    }
    for (name, table) in tables {
        lake.add_table(name, table, &mut script)?;
    }
    Ok(script)
}

/// A name that a table only passed through, as in a swap, has nothing to show.
fn is_shown(table: &TableHistory) -> bool {
    !table.is_gone || table.versions.iter().any(|version| !version.days.is_empty())
}

/// Why a view cannot be offered, and what to do about it.
#[derive(Debug)]
struct Obstacle {
    cause: String,
    remedy: &'static str,
}

impl Obstacle {
    fn new(cause: impl ToString, remedy: &'static str) -> Self {
        Self { cause: cause.to_string(), remedy }
    }

    /// One that any engine gets past with Parquet in the Hive layout.
    fn of_format(cause: impl ToString) -> Self {
        let remedy = "Convert the lake with: lakefeed run --source-uri LAKE --sink-uri \
                      'NEW?protocol=parquet&layout=hive'";
        Self::new(cause, remedy)
    }
}

/// A lake as one engine sees it.
struct Lake<'a> {
    history: &'a History,
    dialect: &'a dyn Dialect,
    /// The same engine, for the archive's files.
    archive: Option<&'a dyn Dialect>,
    names: Names,
    cuts: Cuts,
}

impl Lake<'_> {
    fn add_table(&self, name: &TableName, table: &TableHistory, script: &mut Script) -> Result<()> {
        let (dialect, names) = (self.dialect, self.names.of(name));
        script.begin_table(name);
        match changes::query(self, table, script) {
            Some(query) => script.extend(dialect.create_view(&names.changes(), &query)),
            None => script.statement(dialect.drop_view(&names.changes())),
        }

        let selection = &self.history.head.settings.selection;
        // The filter is for the source's names, which routes hide from a lake.
        let is_exported = !selection.routes.is_empty() || selection.table_filter()?.includes(name);
        let current = match (table.is_gone, is_exported) {
            (true, _) => {
                script.comment("It has been dropped or renamed, so it has no current rows");
                script.statement(dialect.drop_view(&names.current()));
                return Ok(());
            }
            (_, true) => current::query(self, name, script),
            (_, false) => Err(Obstacle::new(
                "the feed no longer exports it",
                "Include it in filter.rules again",
            )),
        };
        match current {
            Ok(query) => {
                script.extend(dialect.create_view(&names.current(), &query));
                for filter in selection.event_filters.iter().filter(|filter| drops_rows(filter)) {
                    if TableFilter::new(&filter.matcher, selection.case_sensitive)?.includes(name) {
                        script.warn(
                            "An event filter drops changes, so the rows differ from the source's",
                        );
                    }
                }
            }
            Err(Obstacle { cause, remedy }) => {
                script.warn(&format!("No view of current rows: {cause}. {remedy}"));
                // An earlier run may have left one.
                script.statement(dialect.drop_view(&names.current()));
            }
        }
        if let Some(newest) = table.versions.last() {
            dialect.add_changelog(
                &Files::of_version(self.history, newest, Tier::Published),
                &names.changelog(),
                script,
            );
        }
        Ok(())
    }

    /// A condition that fails a query once files that it reads as published have been merged.
    fn has_not_been_merged(&self, version: &Version) -> Option<String> {
        let history = self.history;
        let is_read =
            is_open(history, version) || history.days_in(version, Tier::Published).next().is_some();
        if !is_read || version.output().date_separator != DateSeparator::Day {
            return None;
        }
        let last = history.retention.merges.keys().next_back().map_or("", String::as_str);
        let merged = Files::of_version(history, version, Tier::Merged);
        // Days that a merge had to leave out come later, out of turn.
        let left = history.days_in(version, Tier::Published).take_while(|(date, _)| *date < last);
        let left = left.filter_map(|day| self.file_of(version, Tier::Published, day));
        let guards = left.map(|path| self.dialect.still_has(&path));
        let guards = guards.chain([self.dialect.has_no_later_merge(&merged, last)]);
        guards.collect::<Option<Vec<_>>>().map(|guards| guards.join(" AND "))
    }

    /// The first file that the lake itself has of the version's changes after that ts.
    fn first_file(&self, version: &Version, after: CommitTs) -> Option<String> {
        [Tier::Merged, Tier::Published].into_iter().find_map(|tier| {
            let day = self.history.days_in(version, tier).find(|(_, day)| day.last_ts > after)?;
            self.file_of(version, tier, day)
        })
    }

    /// The first of that day.
    fn file_of(&self, version: &Version, tier: Tier, (date, day): (&str, &Day)) -> Option<String> {
        let (name, since) = (&version.table.schema.name, version.table.since);
        let layout = self.history.layout_in(version, tier);
        Some(layout.data_file(name, since, *day.files.keys().next()?, date, 1))
    }

    /// Adds to `script` what the engine needs before it can read the files. Nothing if there are
    /// none yet, and the engine cannot wait for them.
    fn open<'f>(
        &self,
        files: Files<'f>,
        script: &mut Script,
    ) -> Result<Option<Source<'f>>, Obstacle> {
        let table = self.names.of(&files.schema.name).source(&files);
        let dialect = self.archive.filter(|_| files.tier == Tier::Archived).unwrap_or(self.dialect);
        let Some(scan) = dialect.scan(&files, &table, script)? else {
            script.warn("Its newest version has no files yet. Run lakefeed ddl again once it has");
            return Ok(None);
        };
        if files.has_ambiguous_instants() {
            script.warn(
                "TIMESTAMP values are text in the zone of --tz, so those in the hour that clocks \
                 repeat can be read an hour off. Parquet and --tz UTC are exact",
            );
        }
        Ok(Some(Source::new(self.dialect, files, scan)))
    }
}

fn drops_rows(filter: &EventFilter) -> bool {
    let is_dml = |event: &String| {
        ["all dml", "insert", "update", "delete"]
            .iter()
            .any(|dml| event.trim().eq_ignore_ascii_case(dml))
    };
    let conditions = [
        &filter.ignore_insert_value_expr,
        &filter.ignore_delete_value_expr,
        &filter.ignore_update_old_value_expr,
        &filter.ignore_update_new_value_expr,
    ];
    filter.ignore_event.iter().any(is_dml) || conditions.iter().any(|c| c.is_some())
}
