//! All that goes to stderr: log lines as text or JSON, and the error that ends a command.

use std::{
    backtrace::{Backtrace, BacktraceStatus},
    env,
    io::{self, Write},
    sync::Mutex,
};

use clap::ValueEnum;
use indicatif::{ProgressBar, ProgressStyle};
use tracing::{Level, Metadata};
use tracing_subscriber::{
    filter::dynamic_filter_fn, layer::SubscriberExt, util::SubscriberInitExt,
};

use crate::model::{Error, lock};

const FORMAT_VARIABLE: &str = "LAKEFEED_LOG_FORMAT";

static LEVEL: Mutex<Level> = Mutex::new(Level::INFO);

#[derive(clap::Args)]
#[command(next_help_heading = "Logging")]
pub(super) struct LogArgs {
    /// How stderr is written. With json, each line is one object
    #[arg(long, global = true, value_name = "FORMAT", env = FORMAT_VARIABLE)]
    #[arg(default_value = "text", ignore_case = true, display_order = 900)]
    log_format: Format,
    /// The least severe lines to log
    #[arg(long, global = true, value_name = "LEVEL", env = "LAKEFEED_LOG_LEVEL")]
    #[arg(default_value = "info", ignore_case = true, display_order = 901)]
    log_level: Severity,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, ValueEnum)]
enum Severity {
    Debug,
    Info,
    #[value(alias = "warning")]
    Warn,
    Error,
}

impl LogArgs {
    /// Returns the progress line, which is hidden unless stderr is a terminal that gets text.
    pub(super) fn start(&self) -> ProgressBar {
        set_level(match self.log_level {
            Severity::Debug => Level::DEBUG,
            Severity::Info => Level::INFO,
            Severity::Warn => Level::WARN,
            Severity::Error => Level::ERROR,
        });
        let filter = dynamic_filter_fn(|line, _| is_wanted(line)).with_max_level_hint(Level::DEBUG);
        let subscriber = tracing_subscriber::registry().with(filter);
        let lines = tracing_subscriber::fmt::layer().with_target(false).log_internal_errors(false);
        if self.log_format == Format::Json {
            let objects = lines.json().flatten_event(true).with_span_list(false);
            subscriber.with(objects.with_writer(io::stderr)).init();
            log_panics();
            return ProgressBar::hidden();
        }
        let style = ProgressStyle::with_template("{wide_msg}")
            .unwrap_or_else(|_| ProgressStyle::default_spinner());
        let terminal = ProgressBar::no_length().with_style(style);
        let line = terminal.clone();
        subscriber.with(lines.with_writer(move || AboveProgress(line.clone()))).init();
        terminal
    }

    pub(super) fn report(&self, error: &Error) {
        match self.log_format {
            Format::Json => tracing::error!(remedy = error.remedy(), "{}", error.cause()),
            // With stderr closed there is no one left to tell.
            Format::Text => drop(writeln!(io::stderr(), "error: {error}")),
        }
    }
}

pub(super) fn set_level(level: Level) {
    *lock(&LEVEL) = level;
}

/// Libraries log requests, and those can hold credentials. A span names its feed at any level.
fn is_wanted(line: &Metadata<'_>) -> bool {
    line.target().starts_with("lakefeed") && (line.is_span() || *line.level() <= *lock(&LEVEL))
}

fn log_panics() {
    std::panic::set_hook(Box::new(|panic| {
        let backtrace = Backtrace::capture();
        let is_captured = backtrace.status() == BacktraceStatus::Captured;
        tracing::error!(backtrace = is_captured.then(|| backtrace.to_string()), "{panic}");
    }));
}

/// Exits as clap would, but in JSON if the command line that it refused asks for that.
pub(super) fn refuse_usage(error: &clap::Error) -> ! {
    let words = Vec::from_iter(env::args_os().map(|word| word.to_string_lossy().into_owned()));
    let named = words.iter().enumerate().rev().find_map(|(at, word)| match word.as_str() {
        "--log-format" => words.get(at + 1).map(String::as_str),
        word => word.strip_prefix("--log-format="),
    });
    let format = named.map(str::to_owned).or_else(|| env::var(FORMAT_VARIABLE).ok());
    if !error.use_stderr() || !format.is_some_and(|format| format.eq_ignore_ascii_case("json")) {
        error.exit();
    }
    let (log, text) =
        (LogArgs { log_format: Format::Json, log_level: Severity::Error }, error.to_string());
    log.start();
    log.report(&Error::usage(text.trim_start_matches("error: ").trim_end(), "see --help"));
    std::process::exit(error.exit_code())
}

/// Writes log lines above the progress line.
struct AboveProgress(ProgressBar);

impl Write for AboveProgress {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.suspend(|| io::stderr().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
