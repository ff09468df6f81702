//! The Kafka sink, as a stock `read_committed` consumer of a real broker sees it.
#![cfg(feature = "kafka")]

mod crashes;
mod formats;
mod operations;
mod security;

use std::{
    collections::{BTreeMap, BTreeSet},
    thread,
};

use serde_json::Value;

use crate::support::{
    Feed, Flavor, Server,
    kafka::{Broker, Message},
    source_uri,
};

const CANAL: &str = "protocol=canal-json&enable-tidb-extension=true";

struct Ends {
    source: Server,
    source_uri: String,
    broker: Broker,
}

impl Ends {
    fn start(broker_options: &[&str]) -> Self {
        let source = thread::spawn(|| Server::start(Flavor::Mysql84, &[]));
        let (broker, source) = (Broker::start(broker_options), source.join().unwrap());
        Self { source_uri: source_uri(&source), source, broker }
    }

    /// `rest` is the sink URI's path and parameters.
    fn feed(&self, rest: &str) -> Feed {
        Feed::between(&self.source_uri, &self.broker.uri(rest))
    }

    /// The record of the last commit.
    fn checkpoint(&self, topic: &str) -> Option<Message> {
        let records = self.broker.messages(&format!("_lakefeed.{topic}.default"));
        records.into_iter().rfind(|record| record.key.as_deref() == Some(b"checkpoint/0"))
    }
}

/// The commit ts and seq in a row's header.
fn row_id(message: &Message) -> Option<(u64, u64)> {
    let mut numbers = message.header("lakefeed")?.split(' ').skip(1).map(|n| n.parse().unwrap());
    numbers.next().zip(numbers.next())
}

/// The rows among canal-json messages, by ts, each as its type and values.
fn changes(messages: &[Message]) -> Vec<String> {
    let mut rows = Vec::from_iter(messages.iter().filter(|message| row_id(message).is_some()));
    rows.sort_by_key(|message| row_id(message));
    let line = |row: Value| {
        format!("{} {}", row["type"].as_str().unwrap(), values(&row["data"]).join(" "))
    };
    rows.into_iter().map(|message| line(message.json())).collect()
}

fn values(image: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap_or("NULL").to_owned();
    image[0].as_object().unwrap().values().map(text).collect()
}

/// The first `width` columns of a table, sorted, as its canal-json messages leave them. Requires
/// that no row comes twice or after a watermark that covers it, and that each change finds the row
/// that it changes.
#[track_caller]
fn replay(messages: &[Message], table: &str, width: usize) -> Vec<Vec<String>> {
    let mut rows: BTreeMap<Vec<String>, usize> = BTreeMap::new();
    let mut ids = BTreeSet::new();
    for partition in messages.chunk_by(|a, b| a.partition == b.partition) {
        let (mut watermark, mut last) = (0, (0, 0));
        for message in partition {
            let json = message.json();
            watermark = json["_tidb"]["watermarkTs"].as_u64().unwrap_or(watermark);
            let Some(id) = row_id(message).filter(|_| json["table"] == table) else { continue };
            assert!(id.0 > watermark && id > last && ids.insert(id), "{json}");
            assert_eq!(json["_tidb"]["commitTs"], id.0);
            last = id;
            let row = |image: &str| values(&json[image])[..width].to_vec();
            let (old, new) = match json["type"].as_str().unwrap() {
                "INSERT" => (None, Some(row("data"))),
                "UPDATE" => (Some(row("old")), Some(row("data"))),
                _ => (Some(row("data")), None),
            };
            if let Some(old) = old {
                let count = rows.entry(old).or_default();
                *count = count.checked_sub(1).unwrap_or_else(|| panic!("no such row: {json}"));
            }
            new.into_iter().for_each(|new| *rows.entry(new).or_default() += 1);
        }
    }
    rows.into_iter().flat_map(|(row, count)| vec![row; count]).collect()
}
