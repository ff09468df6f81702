//! `[[sink.dispatchers]]`: which topic and partition a table's rows go to.

use crate::{
    config::{selection::table_rules, settings::Settings},
    model::{Error, Result, TableName},
};

const MAX_TOPIC_LENGTH: usize = 249;
const SCHEMA: &str = "{schema}";
const TABLE: &str = "{table}";

#[derive(Clone, Debug)]
pub(crate) struct Dispatcher {
    pub(crate) matcher: Vec<String>,
    topic: Option<String>,
    pub(crate) partitioning: Partitioning,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Partitioning {
    Table,
    /// By the unique index of this name, or else by the handle key.
    Index(Option<String>),
    Columns(Vec<String>),
    CommitTs,
}

fn is_topic_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || "._-".contains(character)
}

pub(crate) fn is_topic_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..")
        && name.len() <= MAX_TOPIC_LENGTH
        && name.chars().all(is_topic_character)
}

impl Dispatcher {
    pub(super) fn load(mut given: Settings, is_avro: bool) -> Result<Self> {
        let path = |name: &str| format!("sink.dispatchers.{name}");
        let matcher = given.take(&path("matcher")).unwrap_or_default();
        let columns = given.take::<Vec<String>>(&path("columns")).filter(|all| !all.is_empty());
        let mut first_of =
            |names: &[&str]| names.iter().find_map(|name| given.take_text(&path(name)));
        let topic = first_of(&["topic"]);
        topic.as_deref().map(|topic| check_expression(topic, is_avro)).transpose()?;
        let (rule, index) =
            (first_of(&["partition", "dispatcher"]), first_of(&["index", "index-name"]));
        let partitioning = match (rule.as_deref(), index, columns) {
            (None | Some("default" | "table"), None, None) => Partitioning::Table,
            (Some("ts"), None, None) => Partitioning::CommitTs,
            (Some("index-value" | "rowid"), index, None) => Partitioning::Index(index),
            (Some("columns"), None, Some(columns)) => Partitioning::Columns(columns),
            _ => {
                return Err(Error::usage(
                    "a dispatcher's `partition` does not go with its `columns` or `index`",
                    "give `columns` just with partition = \"columns\", and `index` only with \
                     partition = \"index-value\"",
                ));
            }
        };
        Ok(Self { matcher: table_rules(matcher, &path("matcher"))?, topic, partitioning })
    }

    /// Nothing if the table goes to the default topic.
    pub(crate) fn topic_of(&self, name: &TableName) -> Option<String> {
        let clean = |part: &str| part.replace(|c| !is_topic_character(c), "_");
        let expression = self.topic.as_ref()?;
        let mut topic =
            expression.replace(SCHEMA, &clean(&name.database)).replace(TABLE, &clean(&name.table));
        topic.truncate(MAX_TOPIC_LENGTH);
        Some(if is_topic_name(&topic) { topic } else { topic.replace('.', "_") })
    }

    /// Whether [`Self::topic_of`] gives it for some name.
    #[cfg(feature = "server")]
    pub(super) fn may_give(&self, topic: &str) -> bool {
        let Some(expression) = &self.topic else { return false };
        let pattern = match expression.split_once('{') {
            // It may have been cut.
            Some((start, _)) if topic.len() == MAX_TOPIC_LENGTH => format!("{start}*"),
            _ => expression.replace(SCHEMA, "?*").replace(TABLE, "?*"),
        };
        glob::Pattern::new(&pattern).is_ok_and(|pattern| pattern.matches(topic))
    }
}

fn check_expression(expression: &str, is_avro: bool) -> Result<()> {
    let (schema, table) = (expression.find(SCHEMA), expression.find(TABLE));
    let remedy = if !is_topic_name(&expression.replacen(SCHEMA, "s", 1).replacen(TABLE, "t", 1)) {
        "use up to 249 of A-Z a-z 0-9 . _ -, with {schema} and {table} once at most"
    } else if schema.zip(table).is_some_and(|(schema, table)| table < schema) {
        "write it so that {schema} comes before {table}"
    } else if is_avro && schema.is_some() != table.is_some() {
        "use both {schema} and {table}, since a registry keeps one line of schemas for a topic"
    } else {
        return Ok(());
    };
    Err(Error::usage("`sink.dispatchers.topic` has the wrong form", remedy))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_table_name_gives_a_topic_name() {
        let topic = |expression: &str, database: &str, table: &str| {
            let (topic, partitioning) = (Some(expression.to_owned()), Partitioning::Table);
            let dispatcher = Dispatcher { matcher: Vec::new(), topic, partitioning };
            let topic = dispatcher.topic_of(&TableName::new(database, table)).unwrap();
            #[cfg(feature = "server")]
            assert!(dispatcher.may_give(&topic), "{topic}");
            topic
        };
        assert_eq!(topic("a.{schema}-{table}_z", "{table}", "Né e"), "a._table_-N__e_z");
        assert_eq!(topic("{table}", "d", ".."), "__");
        assert_eq!(topic("{schema}{table}", &"é".repeat(200), &"t".repeat(64)).len(), 249);
    }
}
