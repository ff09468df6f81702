//! Rows and schemas to the bytes of a lake's files, with no I/O. `docs/formats.md` describes them.
//!
//! Every row passes through here, so whatever is the same for a whole table version is spelled
//! once, when its [`Encoder`] is made, and nothing is allocated for a value.

mod canal;
mod canal_types;
mod compression;
mod csv;
pub(crate) mod decode;
mod encoder;
#[cfg(test)]
mod fixtures;
mod join;
mod json_string;
pub(crate) mod parquet;
#[cfg(feature = "kafka")]
pub(crate) mod queue;
pub(crate) mod scalar;
mod schema_file;
mod value_text;
mod width;

pub(crate) use canal_types::mysql_type;
pub(crate) use compression::decompress;
pub(crate) use encoder::{Encoded, Encoder, Line, extension};
pub(crate) use join::join_files;
pub(crate) use schema_file::schema_file;
pub(crate) use value_text::spell_value;
