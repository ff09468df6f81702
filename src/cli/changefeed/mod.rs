//! `lakefeed changefeed`, with the flags and the output of `cdc cli changefeed`.

mod client;
mod fields;

use std::process::ExitCode;

use reqwest::Method;
use serde_json::{Value, json};

use super::{confirm::confirm, display::ts_with_time, print};
use crate::model::{CommitTs, Result, clock, printable};
use client::{Client, ServerArgs};
use fields::{Beginning, Changeable};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Check a feed's source and sink, and start it
    #[command(mut_arg("sink_uri", |arg| arg.required(true)), mut_arg("no_confirm", |arg| arg.hide(true)))]
    Create {
        #[command(flatten)]
        beginning: Beginning,
        #[command(flatten)]
        changeable: Changeable,
        #[command(flatten)]
        _asking: Asking,
    },
    /// Show each feed's state and checkpoint
    List {
        /// Include those that have finished
        #[arg(long, short)]
        all: bool,
    },
    /// Show one feed, with its settings and its error
    Query {
        #[command(flatten)]
        feed: Named,
        /// Leave out the settings
        #[arg(long, short)]
        simple: bool,
    },
    /// Publish what a feed has read, and stop it
    Pause(Named),
    /// Start a paused, failed or finished feed again
    Resume {
        #[command(flatten)]
        feed: Named,
        /// Skip every transaction up to this time, or `now`, and record the gap. It cannot rewind
        #[arg(long, value_name = "TS", value_parser = ts_or_now)]
        overwrite_checkpoint_ts: Option<CommitTs>,
        #[command(flatten)]
        asking: Asking,
    },
    /// Change a feed that is not running. What is not given stays as it is
    Update {
        #[command(flatten)]
        feed: Named,
        #[command(flatten)]
        changeable: Changeable,
        #[command(flatten)]
        asking: Asking,
    },
    /// Stop a feed and forget it. Its sink, with its checkpoint, stays as it is
    Remove(Named),
}

#[derive(clap::Args)]
struct Named {
    /// The feed's name
    #[arg(long = "changefeed-id", short = 'c', value_name = "ID", value_parser = super::feed_args::changefeed_id)]
    id: String,
}

#[derive(clap::Args)]
struct Asking {
    /// Do not ask
    #[arg(long, alias = "yes", short = 'y', num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true", action = clap::ArgAction::Set, hide_default_value = true, hide_possible_values = true, value_name = "BOOL")]
    no_confirm: bool,
}

impl Asking {
    fn ask(&self, about: &str) -> Result<()> {
        if self.no_confirm { Ok(()) } else { print(about).and_then(|()| confirm("--no-confirm")) }
    }
}

fn ts_or_now(text: &str) -> Result<CommitTs, String> {
    match text.eq_ignore_ascii_case("now") {
        true => Ok(CommitTs::from_millis(clock::unix_millis())),
        false => text.parse(),
    }
}

pub(super) async fn changefeed(args: Args) -> Result<ExitCode> {
    let client = Client::new(args.server)?;
    let get = async |id: &str| client.call(Method::GET, &[id], Value::Null).await;
    match args.command {
        Command::Create { beginning, changeable, .. } => {
            let body = changeable.to_body(None, Some(&beginning))?;
            announce("Create changefeed", &client.call(Method::POST, &[], body).await?)?;
        }
        Command::List { all } => {
            let feeds = Value::from_iter(client.list(all).await?.iter().map(listed));
            print(&format!("{feeds:#}"))?;
        }
        Command::Query { feed, simple } => {
            print(&format!("{:#}", queried(get(&feed.id).await?, simple)))?
        }
        Command::Pause(feed) => {
            drop(client.call(Method::POST, &[&feed.id, "pause"], Value::Null).await?)
        }
        Command::Resume { feed, overwrite_checkpoint_ts: ts, asking } => {
            if let Some(ts) = ts.and_then(CommitTs::unless_zero) {
                let checkpoint =
                    CommitTs(get(&feed.id).await?["checkpoint_ts"].as_u64().unwrap_or(0));
                let (from, to) = (ts_with_time(checkpoint), ts_with_time(ts));
                if ts > checkpoint {
                    asking.ask(&format!(
                        "The changes after {from} and up to {to} will never be exported"
                    ))?;
                }
            }
            let body = json!({ "overwrite_checkpoint_ts": ts });
            client.call(Method::POST, &[&feed.id, "resume"], body).await?;
        }
        Command::Update { feed, changeable, asking } => {
            let old = get(&feed.id).await?;
            let body = changeable.to_body(Some(&old["config"]), None)?;
            let changed = changed_fields(&old, &body);
            if changed.is_empty() {
                print("changefeed config is the same with the old one, do nothing")?;
            } else {
                // The server refuses one that is running, and says why.
                if !matches!(old["state"].as_str(), Some("normal" | "warning")) {
                    asking.ask(&format!("These will be replaced: {}", changed.join(", ")))?;
                }
                announce(
                    "Update changefeed config",
                    &client.call(Method::PUT, &[&feed.id], body).await?,
                )?;
            }
        }
        Command::Remove(Named { id }) => match client.find(&id).await? {
            None => print(&format!("Changefeed not found.\nID: {id}"))?,
            Some(feed) => {
                client.call(Method::DELETE, &[&id], Value::Null).await?;
                let sink = printable(feed["sink_uri"].as_str().unwrap_or_default());
                let checkpoint = &feed["checkpoint_ts"];
                print(&format!(
                    "Changefeed remove successfully.\nID: {id}\nCheckpointTs: {checkpoint}\nSinkURI: {sink}"
                ))?;
            }
        },
    }
    Ok(ExitCode::SUCCESS)
}

/// Scripts match these words.
fn announce(deed: &str, info: &Value) -> Result<()> {
    for warning in info["warnings"].as_array().into_iter().flatten().filter_map(Value::as_str) {
        tracing::warn!("{}", Vec::from_iter(warning.lines().map(printable)).join("\n"));
    }
    let id = printable(info["id"].as_str().unwrap_or_default());
    print(&format!("{deed} successfully!\nID: {id}\nInfo: {info}"))
}

/// By name alone, since a new value may hold a secret.
fn changed_fields<'a>(old: &Value, body: &'a Value) -> Vec<&'a str> {
    let given = body.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    given.filter(|(name, value)| old[name] != **value).map(|(name, _)| name.as_str()).collect()
}

fn listed(item: &Value) -> Value {
    let summary = json!({
        "state": item["state"],
        "tso": item["checkpoint_tso"],
        "checkpoint": item["checkpoint_time"],
        "error": item["error"],
    });
    json!({ "id": item["id"], "namespace": item["namespace"], "summary": summary })
}

/// TiCDC's command names the checkpoint otherwise than its API, and leaves no field out.
fn queried(info: Value, is_simple: bool) -> Value {
    let mut shown = json!({
        "upstream_id": 0,
        "namespace": info["namespace"],
        "id": info["id"],
        "state": info["state"],
        "checkpoint_tso": info["checkpoint_ts"],
        "checkpoint_time": info["checkpoint_time"],
        "error": info["error"],
    });
    if let (Value::Object(fields), false) = (info, is_simple) {
        shown["target_ts"] = 0.into();
        for (name, value) in fields.into_iter().filter(|(name, _)| name != "checkpoint_ts") {
            shown[name] = value;
        }
    }
    shown
}
