//! A table as a sink is to have it: its definition with other columns than the source has, and
//! the statements that make it on another server and keep it in step.

mod blueprint;
mod difference;
mod migration;
mod reshape;

pub(crate) use blueprint::Blueprint;
#[cfg(feature = "kafka")]
pub(crate) use blueprint::unique_index_columns;
pub(crate) use reshape::Definition;
