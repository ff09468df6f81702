//! Tests rows, with SQL's three truth values.

use std::{borrow::Cow, cmp::Ordering};

use jiff::tz::TimeZone;
use regex::bytes::Regex;

use super::{datum::Datum, decimal::Decimal, parse::Operator};
use crate::model::{ColumnType, DateTime, Row, Value, enum_label, set_labels};

/// A condition on the rows of one version of a table.
#[derive(Debug)]
pub(crate) struct Predicate {
    pub(super) root: Node,
    pub(super) zone: TimeZone,
}

#[derive(Debug)]
pub(super) enum Node {
    Column(usize, ColumnType),
    Constant(Option<Datum<'static>>),
    /// An operator, its first operand and the others.
    Apply(Operator, Box<Node>, Vec<Node>),
    In {
        value: Box<Node>,
        sorted: Vec<Datum<'static>>,
        others: Vec<Node>,
    },
    Like(Box<Node>, Regex),
}

impl Predicate {
    /// Whether a WHERE clause with this condition would select the row: NULL does not.
    pub(crate) fn holds(&self, row: Row) -> bool {
        Scope { row, zone: &self.zone }.truth(&self.root) == Some(true)
    }
}

#[derive(Clone, Copy)]
struct Scope<'a> {
    row: Row<'a>,
    zone: &'a TimeZone,
}

impl<'a> Scope<'a> {
    fn truth(self, node: &'a Node) -> Option<bool> {
        self.value(node).map(|datum| datum.is_true())
    }

    fn value(self, node: &'a Node) -> Option<Datum<'a>> {
        match node {
            Node::Column(index, ty) => self.column(*index, ty),
            Node::Constant(datum) => datum.as_ref().map(Datum::borrowed),
            Node::Apply(operator, first, rest) => self.apply(operator, first, rest),
            Node::In { value, sorted, others } => {
                let value = self.value(value)?;
                let order = |member: &Datum| member.compare(&value).unwrap_or(Ordering::Less);
                if sorted.binary_search_by(order).is_ok() {
                    return Some(true.into());
                }
                let equals = |other| Some(value.compare(&self.value(other)?)?.is_eq());
                decide(true, others.iter().map(equals)).map(Datum::from)
            }
            Node::Like(value, regex) => Some(regex.is_match(self.value(value)?.bytes()?).into()),
        }
    }

    fn apply(self, operator: &Operator, first: &'a Node, rest: &'a [Node]) -> Option<Datum<'a>> {
        let truths = || std::iter::once(first).chain(rest).map(|node| self.truth(node));
        let truth = match (operator, rest) {
            (Operator::And, _) => decide(false, truths())?,
            (Operator::Or, _) => decide(true, truths())?,
            (Operator::Not, _) => !self.truth(first)?,
            (Operator::IsNull, _) => self.value(first).is_none(),
            (Operator::Compare(accepted), [second]) => {
                accepted.contains(&self.value(first)?.compare(&self.value(second)?)?)
            }
            (Operator::NullSafeEqual, [second]) => match (self.value(first), self.value(second)) {
                (Some(left), Some(right)) => left.compare(&right) == Some(Ordering::Equal),
                (left, right) => left.is_none() && right.is_none(),
            },
            (Operator::Between, [low, high]) => {
                let value = self.value(first)?;
                let order = |bound| value.compare(&self.value(bound)?);
                decide(false, [order(low).map(Ordering::is_ge), order(high).map(Ordering::is_le)])?
            }
            (Operator::Arithmetic(arithmetic), [second]) => {
                return arithmetic.apply(&self.value(first)?, &self.value(second)?);
            }
            // Binding gives IN and LIKE nodes of their own.
            _ => return None,
        };
        Some(truth.into())
    }

    fn column(self, index: usize, ty: &'a ColumnType) -> Option<Datum<'a>> {
        Some(match (self.row.get(index), ty) {
            (Value::Null, _) => return None,
            (Value::UInt(index), ColumnType::Enum { members }) => {
                Datum::Labelled(enum_label(members, index).as_bytes().into(), index)
            }
            (Value::UInt(mask), ColumnType::Set { members }) => {
                Datum::Labelled(set_labels(members, mask).into_bytes().into(), mask)
            }
            (Value::Int(integer), _) => Datum::Int(integer.into()),
            (Value::UInt(integer), _) => Datum::Int(integer.into()),
            // A FLOAT(M,D) equals the number that it prints as.
            (Value::Float(float), ColumnType::Float { digits: Some((_, places)), .. }) => {
                Datum::Double(format!("{float:.*}", usize::from(*places)).parse().ok()?)
            }
            (Value::Float(float), _) => Datum::Double(float.into()),
            (Value::Double(double), _) => Datum::Double(double),
            (Value::Date(date), _) => Datum::DateTime(DateTime { date, ..DateTime::default() }),
            (Value::DateTime(moment), _) => Datum::DateTime(moment),
            (Value::Timestamp(instant), _) => Datum::DateTime(instant.in_zone(self.zone)),
            (Value::Time(time), _) => Datum::Time(time),
            (Value::Bytes(digits), ColumnType::Decimal { .. }) => Decimal::parse(digits)?.into(),
            (Value::Bytes(bytes), _) if ty.is_binary() => Datum::Binary(Cow::Borrowed(bytes)),
            (Value::Bytes(text), _) => Datum::Text(Cow::Borrowed(text)),
        })
    }
}

/// OR if `decisive` is true, AND if it is false: one such operand decides, and else a NULL does.
fn decide(decisive: bool, truths: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    let mut result = Some(!decisive);
    for truth in truths {
        match truth {
            Some(truth) if truth == decisive => return Some(decisive),
            Some(_) => {}
            None => result = None,
        }
    }
    result
}
