//! `lakefeed resnapshot`

use std::process::ExitCode;

use tokio::runtime::Handle;

use super::{display::listed, feed_args::changefeed_id, print};
use crate::{
    config::{FeedConfig, TableFilter},
    feed,
    lake::Request,
    model::Result,
};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true))]
pub(super) struct Args {
    /// The feed's lake, target server or topic: what `run` has as --sink-uri
    #[arg(long, value_name = "URI")]
    storage: String,

    /// Patterns as in filter.rules, such as shop.orders or 'shop.item_*', with commas or spaces between
    #[arg(long, value_name = "PATTERNS", num_args = 1.., group = "which")]
    tables: Vec<String>,

    /// Every table, from the binlog's present end. This is the way on after a purged binlog
    #[arg(long, group = "which")]
    all: bool,

    /// With --all: give up the lake's lost or damaged manifests. No time from the first of them up
    /// to the new snapshots can then be restored
    #[arg(long, conflicts_with = "tables")]
    accept_lost_manifests: bool,

    /// The feed's name, if its sink is a server or Kafka
    #[arg(long, value_name = "ID", default_value = "default", value_parser = changefeed_id)]
    changefeed_id: String,
}

pub(super) fn resnapshot(args: Args, runtime: &Handle) -> Result<ExitCode> {
    let rules = (!args.all).then(|| split(&args.tables));
    if let Some(rules) = &rules {
        TableFilter::new(rules, false).map_err(|error| error.at("--tables"))?;
    }
    let sink = FeedConfig::load_as("--storage", &args.storage, None)?.sink;
    let request = Request::new(rules);
    if args.accept_lost_manifests {
        let paths = runtime.block_on(feed::write_off(&request, &sink))?;
        paths.iter().try_for_each(|path| print(&format!("Put the loss on record in {path}")))?;
        if paths.is_empty() {
            print("No manifest is lost or damaged that has not been given up already")?;
        }
    }
    let what = match (feed::ask(&request, (&sink, &args.changefeed_id), runtime)?, &request.tables)
    {
        (Some(tables), _) => listed(&tables),
        (None, Some(rules)) => format!("the tables that match {}", rules.join(", ")),
        (None, None) => "every table".to_owned(),
    };
    print(&format!(
        "Left the request {} in {sink}\nThe feed will read {what} afresh: soon if it is running, \
         else at its next start",
        request.id
    ))?;
    Ok(ExitCode::SUCCESS)
}

/// A comma can also be part of a quoted name or a regular expression, which is then no rule yet.
fn split(arguments: &[String]) -> Vec<String> {
    let mut rules = Vec::new();
    for argument in arguments {
        let mut rule = String::new();
        for part in argument.split_inclusive(',') {
            rule += part;
            let whole = [rule.trim_end_matches(',').trim().to_owned()];
            if TableFilter::new(&whole, false).is_ok() {
                rules.extend(whole);
                rule.clear();
            }
        }
        rules.extend((!rule.trim().is_empty()).then_some(rule));
    }
    rules
}

#[cfg(test)]
mod tests {
    #[test]
    fn commas_part_rules_unless_they_are_quoted() {
        let given = ["a.b, `c,d`.e,/f{1,2}/.*".to_owned(), "g.h,".to_owned(), "i".to_owned()];
        assert_eq!(super::split(&given), ["a.b", "`c,d`.e", "/f{1,2}/.*", "g.h", "i"]);
    }
}
