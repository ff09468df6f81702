//! The error that crosses folders: what happened, who has to act, and what they should do.

use std::fmt;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Sentences that end remedies.
pub(crate) const READ_AFRESH: &str = "To go on with the table as it is now, run `lakefeed \
    resnapshot --storage SINK-URI --tables DB.TABLE`, and start the feed again";
pub(crate) const READ_ALL_AFRESH: &str = "To go on from the server's present, with a gap, run \
    `lakefeed resnapshot --storage SINK-URI --all`, and start the feed again";

/// By GTID if there is one: a failover, a request or new settings can change a later commit ts.
pub(crate) fn how_to_skip(ts: impl fmt::Display, gtid: Option<impl fmt::Display>) -> String {
    let setting = match gtid {
        Some(gtid) => format!("ignore-txn-gtids = ['{gtid}']"),
        None => format!("ignore-txn-start-ts = [{ts}]"),
    };
    format!("Or skip this transaction, with {setting} under [filter]")
}

/// The innermost cause of a library's error, whose outer ones say little and may quote an address.
pub(crate) fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// What the caller should do about an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ErrorKind {
    /// The command line or the config is wrong, and nothing has run.
    Usage,
    /// May pass by itself: try again later.
    Transient,
    /// Will happen again until a person does something.
    NeedsPerson,
}

/// Neither text may hold a secret or a row value: both are logged.
#[derive(Clone, Debug)]
pub(crate) struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    cause: String,
    remedy: String,
}

impl Error {
    fn new(kind: ErrorKind, cause: String, remedy: String) -> Self {
        Self(Box::new(Details { kind, cause, remedy }))
    }

    pub(crate) fn usage(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, cause.into(), remedy.into())
    }

    /// `remedy` is for the person who sees the error once retrying has been given up.
    pub(crate) fn transient(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(ErrorKind::Transient, cause.into(), remedy.into())
    }

    pub(crate) fn needs_person(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(ErrorKind::NeedsPerson, cause.into(), remedy.into())
    }

    /// A broken rule of our own, which no input should be able to cause.
    pub(crate) fn internal(cause: impl fmt::Display) -> Self {
        Self::needs_person(
            format!("internal error: {cause}"),
            "nothing is lost; run the command again, and report this message if it comes back",
        )
    }

    /// Says where it happened, such as the table or the binlog position.
    pub(crate) fn at(mut self, place: impl fmt::Display) -> Self {
        self.0.cause = format!("{place}: {}", self.0.cause);
        self
    }

    /// Adds a sentence to the remedy, unless it has it, or the error may pass by itself.
    pub(crate) fn or_else(mut self, way_out: impl fmt::Display) -> Self {
        let way_out = way_out.to_string();
        if !self.is_transient() && !self.0.remedy.contains(&way_out) {
            self.0.remedy = format!("{}. {way_out}", self.0.remedy);
        }
        self
    }

    pub(crate) fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    pub(crate) fn is_transient(&self) -> bool {
        self.0.kind == ErrorKind::Transient
    }

    pub(crate) fn cause(&self) -> &str {
        &self.0.cause
    }

    pub(crate) fn remedy(&self) -> &str {
        &self.0.remedy
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n  remedy: {}", self.0.cause, self.0.remedy)
    }
}

impl std::error::Error for Error {}
