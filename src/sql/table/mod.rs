//! One table's full definition: how clauses change it, the CREATE TABLE that spells it, and the
//! shape of its rows. A CREATE TABLE is a list of clauses applied to an empty definition.

mod alter;
mod clause;
mod column;
mod constraints;
mod default_value;
mod definition;
mod expression;
mod indexes;
mod members;
mod partitioning;
mod render;
mod schema;
mod temporal_default;

pub(super) use alter::Context;
pub(super) use clause::{Alteration, Clause, ColumnSpec, ColumnTweak, Guard, Literal, Part, Place};
pub(super) use definition::{
    Check, DefaultValue, Field, ForeignKey, Generated, Index, IndexKind, KeyPart, KeySource,
    Period, Table,
};
pub(super) use expression::{Expression, Renames};
pub(crate) use members::DoubtfulMember;
pub(super) use partitioning::{Partition, PartitionChange, Partitioning};
pub(super) use render::foreign_key_sql;
pub(crate) use render::type_sql;
