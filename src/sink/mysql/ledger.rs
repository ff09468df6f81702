//! What a feed keeps in the target: its checkpoint, and which tables are its own. Changes wait in
//! memory for [`Ledger::commit`], which adds them to the open transaction.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    mem,
};

use hex_simd::AsciiCase;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    fence::{Fence, fenced},
    session::{Session, text},
};
use crate::{
    lake::{Resumption, Settings},
    model::{
        Attachment, CommitTs, Error, Mark, Origin, Result, StoredPosition, TableName, Versioned,
    },
    sink::transactional::Resume,
    sql::quote_text,
};

pub(super) const DATABASE: &str = "_lakefeed";
pub(super) const CHECKPOINTS: &str = "`_lakefeed`.`checkpoints`";
const ATTACHMENTS: &str = "`_lakefeed`.`attachments`";
pub(super) const REQUESTS: &str = "`_lakefeed`.`requests`";
pub(super) const NOTICES: &str = "`_lakefeed`.`notices`";
const TABLES: &str = "`_lakefeed`.`tables`";

const FORMAT_VERSION: u32 = 1;
/// In hex, a part still fits the smallest max_allowed_packet that any server has by default.
const PART_BYTES: usize = 256 << 10;

/// The target has every transaction up to the position, and no row of a later one.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
struct Checkpoint {
    #[serde(flatten)]
    resume: Resume,
    #[serde(flatten)]
    ahead: Ahead,
}

/// What has happened beyond the position.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Ahead {
    pub(super) marks: Vec<Mark>,
    pub(super) applied: Vec<StatementId>,
    pub(super) pending: Option<Pending>,
}

/// One schema change.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) struct StatementId {
    /// The table's or the database's name, quoted.
    pub(super) subject: String,
    /// Absent if it came from an earlier server, where only its origin names it.
    pub(super) ts: Option<CommitTs>,
    pub(super) origin: Option<Origin>,
}

impl StatementId {
    pub(super) fn is_repeated_by(&self, other: &Self) -> bool {
        let transaction = |id: &Self| id.origin.as_ref().map(|origin| origin.transaction.clone());
        self.subject == other.subject
            && (self.ts == other.ts || self.ts.is_none() && transaction(self) == transaction(other))
    }
}

/// A statement that must not run twice, and may have run: DDL commits by itself.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Pending {
    pub(super) statement: StatementId,
    /// The table's name before the statement.
    pub(super) table: TableName,
    /// A table whose rows count in the fingerprint, where the definition might not change.
    pub(super) rows_of: Option<TableName>,
    /// It has run if this has changed.
    pub(super) fingerprint: String,
}

/// A table, view or database that the feed made or was told to take over.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Owned {
    /// The CREATE TABLE that the source's next ALTER starts from, if it is known.
    pub(super) definition: Option<String>,
    /// Someone else created it.
    pub(super) is_adopted: bool,
    /// It is being made or loaded, and goes if the feed stops meanwhile.
    pub(super) is_unfinished: bool,
    /// Its rows were written under other settings, which may have left columns out.
    pub(super) has_older_settings: bool,
    pub(super) renamed_from: Option<TableName>,
    /// The CREATE VIEW that the target has refused so far. Nothing stands under the name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) waiting_view: Option<String>,
}

#[derive(Default)]
pub(super) struct Ledger {
    resume: Option<(Settings, StoredPosition)>,
    pub(super) ahead: Ahead,
    /// A database has an empty table name.
    tables: BTreeMap<TableName, Owned>,
    changed_tables: BTreeSet<TableName>,
    stored_attachments: HashSet<String>,
}

impl Ledger {
    pub(super) fn create_tables(session: &mut Session) -> Result<()> {
        // Even a CREATE that does nothing is written to the target's binlog.
        if session.show(&TableName::new(DATABASE, "tables"))?.is_some() {
            return Ok(());
        }
        session.run(&format!("CREATE DATABASE IF NOT EXISTS `{DATABASE}`"))?;
        let feed = "changefeed_id VARBINARY(128) NOT NULL";
        let definitions = [
            format!(
                "{CHECKPOINTS} ({feed} PRIMARY KEY, writer VARBINARY(32) NOT NULL, \
                 commits BIGINT UNSIGNED NOT NULL DEFAULT 0, \
                 checkpoint_ts BIGINT UNSIGNED NOT NULL DEFAULT 0, record LONGTEXT)"
            ),
            format!(
                "{ATTACHMENTS} ({feed}, hash VARBINARY(32) NOT NULL, part INT NOT NULL, \
                 bytes MEDIUMBLOB NOT NULL, PRIMARY KEY (changefeed_id, hash, part))"
            ),
            format!(
                "{REQUESTS} ({feed}, id VARBINARY(32) NOT NULL, record LONGTEXT NOT NULL, \
                 PRIMARY KEY (changefeed_id, id))"
            ),
            format!(
                "{NOTICES} ({feed}, ts BIGINT UNSIGNED NOT NULL, record LONGTEXT NOT NULL, \
                 PRIMARY KEY (changefeed_id, ts))"
            ),
            format!(
                "{TABLES} (database_name VARBINARY(256) NOT NULL, \
                 table_name VARBINARY(256) NOT NULL, {feed}, record LONGTEXT NOT NULL, \
                 PRIMARY KEY (database_name, table_name))"
            ),
        ];
        definitions.iter().try_for_each(|definition| {
            session.run(&format!(
                "CREATE TABLE IF NOT EXISTS {definition} ENGINE=InnoDB CHARSET=utf8mb4"
            ))
        })
    }

    /// `feed` is a literal, here and below.
    pub(super) fn read(session: &mut Session, feed: &str) -> Result<Self> {
        session.run("START TRANSACTION WITH CONSISTENT SNAPSHOT")?;
        let mut ledger = Self::default();
        let sql = format!(
            "SELECT database_name, table_name, record FROM {TABLES} WHERE changefeed_id = {feed}"
        );
        for row in session.rows_if_there(&sql)? {
            ledger
                .tables
                .insert(TableName::new(text(&row, 0), text(&row, 1)), decode(text(&row, 2))?);
        }
        if let Some(Checkpoint { resume, ahead }) = read_checkpoint(session, feed)? {
            let Resumption { settings, position } =
                resume.load(|hash| read_attachment(session, feed, hash))?;
            ledger.stored_attachments.extend(position.attachments.iter().map(|it| it.hash.clone()));
            (ledger.resume, ledger.ahead) = (Some((settings, position)), ahead);
        }
        session.commit().map(|()| ledger)
    }

    pub(super) fn has_pending_statement(session: &mut Session, feed: &str) -> Result<bool> {
        Ok(read_checkpoint(session, feed)?.is_some_and(|found| found.ahead.pending.is_some()))
    }

    pub(super) fn resumption(&self) -> Option<Resumption> {
        self.resume.clone().map(|(settings, position)| Resumption { settings, position })
    }

    pub(super) fn move_to(&mut self, settings: Settings, position: StoredPosition) {
        self.ahead.marks.retain(|mark| mark.serial > position.marks);
        let is_ahead = |id: &StatementId| id.ts.is_none_or(|ts| ts > position.ts);
        self.ahead.applied.retain(is_ahead);
        self.ahead.pending.take_if(|pending| !is_ahead(&pending.statement));
        self.resume = Some((settings, position));
    }

    pub(super) fn tables(&self) -> &BTreeMap<TableName, Owned> {
        &self.tables
    }

    pub(super) fn waiting_views(&self) -> impl Iterator<Item = (&TableName, &str)> {
        self.tables.iter().filter_map(|(name, owned)| Some((name, owned.waiting_view.as_deref()?)))
    }

    pub(super) fn is_waiting(&self, name: &TableName) -> bool {
        self.tables.get(name).is_some_and(|owned| owned.waiting_view.is_some())
    }

    pub(super) fn set_table(&mut self, name: &TableName, owned: Option<Owned>) {
        if self.tables.get(name) == owned.as_ref() {
            return;
        }
        match owned {
            Some(owned) => self.tables.insert(name.clone(), owned),
            None => self.tables.remove(name),
        };
        self.changed_tables.insert(name.clone());
    }

    pub(super) fn edit_table(&mut self, name: &TableName, edit: impl FnOnce(&mut Owned)) {
        if let Some(mut owned) = self.tables.get(name).cloned() {
            edit(&mut owned);
            self.set_table(name, Some(owned));
        }
    }

    /// `limit` is the highest ts at which every table is whole. Returns the checkpoint ts.
    pub(super) fn commit(
        &mut self,
        session: &mut Session,
        fence: &Fence,
        limit: Option<CommitTs>,
    ) -> Result<CommitTs> {
        let Some((settings, position)) = self.resume.clone() else {
            return Err(Error::internal("a commit has no position"));
        };
        let Fence { feed, writer } = fence;
        session.set_strict(true)?;
        session.begin()?;
        self.write_tables(session, feed)?;
        self.write_attachments(session, feed, &position.attachments)?;
        let checkpoint_ts = limit.map_or(position.ts, |limit| limit.min(position.ts));
        let record = encode(&Checkpoint {
            resume: Resume::of(settings, position),
            ahead: self.ahead.clone(),
        })?;
        let update = format!(
            "UPDATE {CHECKPOINTS} SET commits = commits + 1, checkpoint_ts = {checkpoint_ts}, \
             record = {record} WHERE changefeed_id = {feed} AND writer = {writer}"
        );
        match session.execute(update.as_bytes())? {
            1 => session.commit().map(|()| checkpoint_ts),
            _ => Err(fenced()),
        }
    }

    /// Removes every record of the feed.
    pub(super) fn erase(session: &mut Session, Fence { feed, writer }: &Fence) -> Result<()> {
        session.begin()?;
        let delete = |table| format!("DELETE FROM {table} WHERE changefeed_id = {feed}");
        [TABLES, ATTACHMENTS].into_iter().try_for_each(|table| session.run(&delete(table)))?;
        let last = format!("{} AND writer = {writer}", delete(CHECKPOINTS));
        if session.execute(last.as_bytes())? == 1 { session.commit() } else { Err(fenced()) }
    }

    fn write_tables(&mut self, session: &mut Session, feed: &str) -> Result<()> {
        for name in mem::take(&mut self.changed_tables) {
            let (database, table) = (quote_text(&name.database), quote_text(&name.table));
            session.run(&match self.tables.get(&name) {
                Some(owned) => {
                    format!(
                        "REPLACE INTO {TABLES} VALUES ({database}, {table}, {feed}, {})",
                        encode(owned)?
                    )
                }
                None => format!(
                    "DELETE FROM {TABLES} WHERE database_name = {database} AND table_name = {table}"
                ),
            })?;
        }
        Ok(())
    }

    fn write_attachments(
        &mut self,
        session: &mut Session,
        feed: &str,
        attachments: &[Attachment],
    ) -> Result<()> {
        for Attachment { hash, bytes } in attachments {
            if !self.stored_attachments.insert(hash.clone()) {
                continue;
            }
            for (part, bytes) in bytes.chunks(PART_BYTES).enumerate() {
                let (hash, hex) =
                    (quote_text(hash), hex_simd::encode_to_string(bytes, AsciiCase::Lower));
                session.run(&format!(
                    "REPLACE INTO {ATTACHMENTS} VALUES ({feed}, {hash}, {part}, X'{hex}')"
                ))?;
            }
        }
        let is_stale = |hash: &String| attachments.iter().all(|kept| kept.hash != *hash);
        self.stored_attachments.extract_if(is_stale).try_for_each(|hash| {
            let hash = quote_text(&hash);
            session.run(&format!(
                "DELETE FROM {ATTACHMENTS} WHERE changefeed_id = {feed} AND hash = {hash}"
            ))
        })
    }
}

fn read_checkpoint(session: &mut Session, feed: &str) -> Result<Option<Checkpoint>> {
    let sql = format!(
        "SELECT record FROM {CHECKPOINTS} WHERE changefeed_id = {feed} AND record IS NOT NULL"
    );
    session.rows_if_there(&sql)?.first().map(|row| decode(text(row, 0))).transpose()
}

fn read_attachment(session: &mut Session, feed: &str, hash: &str) -> Result<Attachment> {
    let parts = session.rows_if_there(&format!(
        "SELECT HEX(bytes) FROM {ATTACHMENTS} WHERE changefeed_id = {feed} AND hash = {} ORDER BY part",
        quote_text(hash)
    ))?;
    let bytes =
        parts.iter().flat_map(|row| hex_simd::decode_to_vec(text(row, 0)).unwrap_or_default());
    let attachment = Attachment::new(bytes.collect());
    if attachment.hash == hash { Ok(attachment) } else { Err(damaged("lacks a part")) }
}

/// As a literal.
pub(super) fn encode(body: &impl Serialize) -> Result<String> {
    let json = serde_json::to_string(&Versioned { format_version: FORMAT_VERSION, body });
    json.map(|json| quote_text(&json)).map_err(Error::internal)
}

pub(super) fn decode<T: DeserializeOwned>(json: &str) -> Result<T> {
    #[derive(Deserialize)]
    struct Nothing {}
    // The parser's own message can quote the content.
    let unreadable = |_| damaged("cannot be read");
    match serde_json::from_str::<Versioned<Nothing>>(json).map_err(unreadable)?.format_version {
        FORMAT_VERSION => serde_json::from_str(json).map_err(unreadable),
        other => Err(Error::needs_person(
            format!("a record in `{DATABASE}` has format version {other}"),
            "use the lakefeed that wrote it, or a newer one",
        )),
    }
}

fn damaged(problem: &str) -> Error {
    Error::needs_person(
        format!("a record in `{DATABASE}` {problem}"),
        "only lakefeed may change that database; to copy everything afresh, give another \
         --changefeed-id, and existing-tables=replace in the sink URI",
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::generated::assert_schema_current;

    #[test]
    fn the_published_schemas_match_the_stored_records() {
        assert_schema_current::<Versioned<Checkpoint>>("mysql-checkpoint");
        assert_schema_current::<Versioned<Owned>>("mysql-table");
    }
}
