//! The vocabulary that every other folder shares: values, schemas, changes, time and errors.

mod batch;
mod charset;
pub(crate) mod clock;
mod ddl;
mod error;
mod fault;
mod hash;
mod lag;
mod members;
mod notice;
mod pen;
mod progress;
mod requests;
mod schema;
mod sharing;
mod stream;
mod time;
mod value;
mod version_cache;
mod versioned;
mod wording;

pub(crate) use batch::{Change, Op, Row, RowBatch};
pub(crate) use charset::Charset;
pub(crate) use ddl::{DdlKind, SchemaChange, Subject};
pub(crate) use error::{
    Error, ErrorKind, READ_AFRESH, READ_ALL_AFRESH, Result, how_to_skip, root_cause,
};
#[cfg(feature = "server")]
pub(crate) use fault::Fault;
pub(crate) use hash::{RunningHash, hash_of};
pub(crate) use members::{enum_label, set_labels, write_set_labels};
pub(crate) use notice::{Event, Moved, Notice, Skipped};
pub(crate) use pen::{Out, Page, Pen, TextBlock};
#[cfg(any(feature = "kafka", feature = "server"))]
pub(crate) use progress::Counter;
pub(crate) use progress::{Flag, Progress};
#[cfg(feature = "server")]
pub(crate) use requests::{LATENCY_SECONDS, Timings};
pub(crate) use requests::{Operation, Requests};
pub(crate) use schema::{
    BlobSize, Column, ColumnType, Filler, IntSize, TableName, TableSchema, TableVersion,
};
pub(crate) use sharing::{Pace, Warned, in_current_span, lock, unless_panic};
pub(crate) use stream::{
    Attachment, Item, Mark, Named, NoOrigins, Origin, Origins, Outlet, Position, RawRows, Span,
    StoredPosition,
};
pub(crate) use time::{CommitTs, RowId};
pub(crate) use value::{Date, DateTime, Time, Timestamp, Value, big_endian};
pub(crate) use version_cache::VersionCache;
pub(crate) use versioned::Versioned;
pub(crate) use wording::{printable, some_of};
