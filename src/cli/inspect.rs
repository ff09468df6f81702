//! `lakefeed inspect`

use std::process::ExitCode;

use indicatif::{HumanBytes, HumanCount};

use super::{
    archive_arg::ArchiveArg,
    display::{listed, ts_with_time},
    print,
};
use crate::{
    config::{Format, StoreUri},
    lake::{Contents, TableContents, Totals},
    model::{CommitTs, Error, Moved, Result, printable},
};

const QUERY_CHARS: usize = 60;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The lake: what `run` has as --sink-uri
    #[arg(long, value_name = "URI")]
    storage: String,

    #[command(flatten)]
    archive: ArchiveArg,

    /// Print JSON, for scripts
    #[arg(long)]
    json: bool,
}

pub(super) async fn inspect(args: Args) -> Result<ExitCode> {
    let store = args.archive.open_or_warn(&StoreUri::parse(&args.storage)?).await?;
    let contents = Contents::read(&store).await?;
    print(&match args.json {
        true => serde_json::to_string_pretty(&contents).map_err(Error::internal)?,
        false => describe(&contents),
    })?;
    Ok(ExitCode::SUCCESS)
}

fn describe(contents: &Contents) -> String {
    let position = |key: &str| &contents.position[key];
    let protocol = match contents.settings.output.format {
        Format::Csv(_) => "csv",
        Format::CanalJson(_) => "canal-json",
        Format::Parquet(_) => "parquet",
    };
    let mut lines = vec![
        format!("changefeed  {}", contents.changefeed_id),
        format!("protocol    {protocol}"),
        format!("checkpoint  {}", ts_with_time(contents.checkpoint_ts)),
    ];
    // An archive, or the copy of another lake, has no place in a binlog.
    let file = position("file").as_str();
    lines.extend(file.map(|file| format!("position    {file}:{}", position("offset"))));
    lines.extend(position("lanes").as_array().into_iter().flatten().map(lane));
    let gtids = position("gtids").as_str().filter(|gtids| !gtids.is_empty());
    lines.extend(gtids.map(|gtids| format!("GTIDs       {gtids}")));
    lines.extend(
        contents.failovers.iter().map(|ts| format!("failover    after {}", ts_with_time(*ts))),
    );
    lines.extend(incidents(contents));
    lines.extend(contents.archive.iter().map(|uri| format!("archive     {}", printable(uri))));

    let names: Vec<String> = contents
        .tables
        .iter()
        .map(|t| printable(&format!("{}.{}", t.name.database, t.name.table)))
        .collect();
    let width = names.iter().map(|name| name.chars().count()).fold(20, usize::max);
    let row = |label: &str, totals: &Totals, note: &str| {
        let (files, rows) =
            (HumanCount(totals.files).to_string(), HumanCount(totals.rows).to_string());
        let size = HumanBytes(totals.bytes).to_string();
        format!("{label:width$} {files:>9} {rows:>14} {size:>11}  {note}").trim_end().to_owned()
    };
    lines.push(format!(
        "\n{:width$} {:>9} {:>14} {:>11}",
        "table and version", "files", "rows", "size"
    ));
    for (name, table) in names.iter().zip(&contents.tables) {
        lines.push(row(name, &table.totals, &expiry_note(table)));
        for version in &table.versions {
            let note =
                if version.snapshot { "(snapshot)".to_owned() } else { abridged(&version.query) };
            lines.push(row(&format!("  {}", version.version), &version.totals, &note));
        }
        lines.extend(table.archived.iter().map(|days| {
            let note = format!("({} to {}, not in the totals)", days.first, days.last);
            row("  archived", &days.totals, &note)
        }));
        for image in &table.base_images {
            let place = if image.archived { "archived " } else { "" };
            let note = format!("({place}base image, not in the totals)");
            lines.push(row(&format!("  {}", image.ts), &image.totals, &note));
        }
    }
    lines.push(row("total", &contents.tables.iter().map(|table| table.totals).sum(), ""));
    lines.join("\n")
}

fn lane(lane: &serde_json::Value) -> String {
    let topic = printable(lane["topic"].as_str().unwrap_or_default());
    let reached = lane["checkpoint-ts"].as_u64().map_or("not begun".to_owned(), |ts| {
        format!("offset {}, checkpoint {}", lane["offset"], ts_with_time(CommitTs(ts)))
    });
    let number = lane["lane"].to_string();
    format!("lane {number:<6} topic {topic}, partition {}: {reached}", lane["partition"])
}

fn incidents(contents: &Contents) -> Vec<String> {
    let mut lines = Vec::new();
    for found in &contents.moves {
        let (after, Moved { from, to }) = (ts_with_time(found.after), &found.moved);
        lines.push(printable(&format!("moved       after {after}, from {from} to {to}")));
    }
    for gap in &contents.gaps {
        let (after, why) = (ts_with_time(gap.after), gap.cause.reason());
        lines.push(match gap.until.map(ts_with_time) {
            Some(until) => {
                format!("gap         after {after}, until {until} ({why}): {}", listed(&gap.tables))
            }
            None => format!("gap         after {after}, still open ({why}): {}", listed(&gap.open)),
        });
    }
    for skipped in &contents.skipped {
        let gtid = skipped.gtid.as_ref().map(|gtid| format!(", GTID {gtid}")).unwrap_or_default();
        let line =
            format!("skipped     {}{gtid} {}", ts_with_time(skipped.ts), listed(&skipped.tables));
        lines.push(printable(line.trim_end()));
    }
    for request in &contents.requests {
        let tables = request.tables.as_ref().map_or("all tables".into(), |rules| rules.join(", "));
        lines.push(printable(&format!("request     {}: read afresh {tables}", request.id)));
    }
    lines
}

fn expiry_note(table: &TableContents) -> String {
    let Some(date) = &table.last_expired else { return String::new() };
    let loss = if table.incomplete.is_some() { "; the table is not whole" } else { "" };
    format!("last expired day {date}{loss}")
}

fn abridged(query: &str) -> String {
    let line = printable(&query.split_whitespace().collect::<Vec<_>>().join(" "));
    match line.char_indices().nth(QUERY_CHARS) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}
