//! Which topics a feed reads, and as which group.

use std::{fmt, path::Path, time::Duration};

use regex::Regex;

use super::{KafkaCluster, KafkaUri};
use crate::{
    config::{kind::Kind, text_file},
    model::{Error, Result},
};

pub(super) const PARAMETERS: [&str; 4] = ["protocol", "group", "topic-pattern", "session-timeout"];
const MAX_NAME: usize = 249;

#[derive(Clone, Debug)]
pub(crate) struct KafkaSourceUri {
    pub(crate) cluster: KafkaCluster,
    pub(crate) topics: TopicChoice,
    pub(crate) protocol: MessageProtocol,
    pub(crate) group: String,
    pub(crate) session_timeout: Duration,
}

#[derive(Clone, Debug)]
pub(crate) enum TopicChoice {
    /// Sorted, and at least one.
    Named(Vec<String>),
    Matching(Regex),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum MessageProtocol {
    CanalJson,
    Debezium,
}

impl KafkaSourceUri {
    pub(in crate::config) fn parse(
        mut uri: KafkaUri,
        password_file: Option<&Path>,
    ) -> Result<Self> {
        if let Some(file) = password_file {
            let password = text_file::read_secret(file, "password file")?;
            uri.query.add_default("sasl-password", Some(password));
        }
        let query = &mut uri.query;
        let protocol: Option<String> =
            Kind::Choice(&["canal-json", "debezium"]).take_from(query, "protocol")?;
        let session_timeout = Kind::Millis(1_000, 300_000).take_from(query, "session-timeout")?;
        let (group, pattern) = (query.take("group")?, query.take("topic-pattern")?);
        let topics = TopicChoice::parse(&uri.path, pattern);
        // First, since a misspelt parameter explains what seems to be missing.
        let cluster = uri.finish(&PARAMETERS, "LAKEFEED_SOURCE_PASSWORD")?;
        Ok(Self {
            cluster,
            topics: topics?,
            protocol: match protocol.as_deref() {
                Some("debezium") => MessageProtocol::Debezium,
                _ => MessageProtocol::CanalJson,
            },
            group: group.filter(|group| is_name(group)).ok_or_else(|| {
                Error::usage(
                    "it has no `group` of letters, digits, dots, hyphens and underscores",
                    "add one that only this feed's workers use, as in ?group=lake",
                )
            })?,
            session_timeout: session_timeout.unwrap_or(Duration::from_secs(20)),
        })
    }

    /// All that a lake's workers must agree on. The brokers' addresses may differ. Rosters store
    /// it and compare it as text, so neither its wording nor that of [`TopicChoice`] may change.
    pub(crate) fn description(&self) -> String {
        let protocol = match self.protocol {
            MessageProtocol::CanalJson => "canal-json",
            MessageProtocol::Debezium => "debezium",
        };
        format!("{protocol} in {} by the group {}", self.topics, self.group)
    }
}

impl TopicChoice {
    pub(crate) fn includes(&self, topic: &str) -> bool {
        match self {
            Self::Named(names) => names.iter().any(|name| name == topic),
            // Kafka's own topics and our sink's checkpoints hold no changes.
            Self::Matching(pattern) => {
                pattern.is_match(topic)
                    && !["__", "_lakefeed."].iter().any(|own| topic.starts_with(own))
            }
        }
    }

    fn parse(path: &str, pattern: Option<String>) -> Result<Self> {
        let mut names = Vec::from_iter(path.split(',').map(|name| name.trim().to_owned()));
        names.sort();
        names.dedup();
        match pattern {
            None if names.iter().all(|name| is_name(name)) => Ok(Self::Named(names)),
            Some(pattern) if path.is_empty() => {
                let whole =
                    Regex::new(&pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")));
                whole.map(Self::Matching).map_err(|_| {
                    let remedy = r"write it as in topic-pattern=shop\..*, with any & or % escaped";
                    Error::usage("`topic-pattern` is not a regular expression", remedy)
                })
            }
            _ => Err(Error::usage(
                "it must have either topics' names or a `topic-pattern`",
                r"write kafka://host:9092/orders,users or kafka://host:9092/?topic-pattern=shop\..*",
            )),
        }
    }
}

fn is_name(name: &str) -> bool {
    (1..=MAX_NAME).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
        && ![".", ".."].contains(&name)
}

impl fmt::Display for TopicChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(names) => f.write_str(&names.join(",")),
            Self::Matching(pattern) => write!(f, "topics that match {pattern}"),
        }
    }
}

#[cfg(all(test, feature = "kafka"))]
mod tests {
    use crate::config::SourceUri;

    /// A lake refuses every worker whose words differ from its roster's.
    #[test]
    fn the_description_is_as_rosters_have_stored_it() {
        for (uri, stored) in [
            ("kafka://b/u, t,u?GROUP=g", "canal-json in t,u by the group g"),
            (
                "kafka://b?group=g&topic-pattern=a|b&protocol=Debezium",
                "debezium in topics that match ^(?:a|b)$ by the group g",
            ),
        ] {
            let Ok(SourceUri::Kafka(source)) = SourceUri::parse(uri, None) else { panic!("{uri}") };
            assert_eq!(source.description(), stored);
        }
    }

    #[test]
    fn a_bad_uri_is_explained() {
        for (uri, expected) in [
            ("kafka://b/t", "no `group`"),
            ("kafka://b/t?gruop=g", "did you mean `group`"),
            ("kafka://b/?group=g", "either topics"),
            ("kafka://b/t,..?group=g", "either topics"),
            ("kafka://b/t?group=g&topic-pattern=t", "either topics"),
            ("kafka://b/?group=g&topic-pattern=a)(b", "regular expression"),
            ("kafka://b/t?group=g&protocol=avro", "debezium"),
        ] {
            let found = SourceUri::parse(uri, None).unwrap_err().to_string();
            assert!(found.contains(expected), "{uri}: {found}");
        }
    }
}
