//! Ties a condition to a table's columns, checks its types, and reads its literals accordingly.

use std::cmp::Ordering;

use jiff::tz::TimeZone;

use super::{
    datum::{Arithmetic, Datum},
    evaluate::{Node, Predicate},
    literal,
    parse::{Condition, Expr, Operator},
};
use crate::{
    model::{Column, ColumnType, Error, Result, big_endian},
    sql::{quote_name, same_name},
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Class {
    Null,
    Exact,
    Double,
    Text,
    Binary,
    Date,
    Time,
    /// JSON, geometry and vectors, which do not compare as their bytes do.
    Opaque,
}

struct Typed {
    node: Node,
    class: Class,
}

impl Condition {
    /// TIMESTAMP columns are read in `zone`.
    pub(crate) fn bind(&self, columns: &[Column], zone: &TimeZone) -> Result<Predicate> {
        Ok(Predicate { root: bind(&self.0, columns)?.into_number()?.node, zone: zone.clone() })
    }
}

fn bind(expr: &Expr, columns: &[Column]) -> Result<Typed> {
    match expr {
        Expr::Column(name) => column(name, columns),
        Expr::Literal(datum) => Ok(Typed::constant(datum.clone())),
        Expr::Apply { operator, operands, .. } => {
            let operands = operands.iter().map(|operand| bind(operand, columns));
            apply(operator, operands.collect::<Result<_>>()?)
        }
    }
}

fn column(name: &str, columns: &[Column]) -> Result<Typed> {
    use ColumnType as T;
    let index = columns.iter().position(|column| same_name(&column.name, name));
    let index = index.ok_or_else(|| {
        Error::usage(
            format!("the table exports no column {}", quote_name(name)),
            "correct the name, or narrow the filter's matcher to the tables that have the column",
        )
    })?;
    let ty = &columns[index].ty;
    let class = match ty {
        T::Int { .. } | T::Decimal { .. } | T::Bit { .. } | T::Year => Class::Exact,
        T::Float { .. } | T::Double { .. } => Class::Double,
        T::Date | T::DateTime { .. } | T::Timestamp { .. } => Class::Date,
        T::Time { .. } => Class::Time,
        T::Json | T::Geometry { .. } | T::Vector { .. } => Class::Opaque,
        _ if ty.is_binary() => Class::Binary,
        _ => Class::Text,
    };
    Ok(Typed { node: Node::Column(index, ty.clone()), class })
}

fn apply(operator: &Operator, mut operands: Vec<Typed>) -> Result<Typed> {
    use Operator::*;
    match operator {
        And | Or | Not | Arithmetic(_) => {
            operands = operands.into_iter().map(Typed::into_number).collect::<Result<_>>()?;
        }
        Compare(_) | NullSafeEqual | Between | In => make_comparable(&mut operands)?,
        IsNull | Like { .. } => {}
    }
    let class = match operator {
        Arithmetic(arithmetic) => result_class(*arithmetic, &operands),
        _ => Class::Exact,
    };
    let first = operands.remove(0);
    let node = match operator {
        In => membership(first, operands),
        Like { pattern, escape } => like(first, pattern, *escape)?,
        _ => {
            let rest = operands.into_iter().map(|operand| operand.node).collect();
            Node::Apply(operator.clone(), Box::new(first.node), rest)
        }
    };
    Ok(Typed { node, class })
}

fn result_class(arithmetic: Arithmetic, operands: &[Typed]) -> Class {
    let exact = operands.iter().all(|operand| operand.class == Class::Exact);
    if exact || arithmetic == Arithmetic::DivideWhole { Class::Exact } else { Class::Double }
}

/// Checks that the first operand can be compared with each of the others.
fn make_comparable(operands: &mut [Typed]) -> Result<()> {
    let Some((first, others)) = operands.split_first_mut() else { return Ok(()) };
    for other in &*others {
        first.adapt_to(other.class)?;
    }
    for other in others {
        other.adapt_to(first.class)?;
        let classes = [first.class, other.class];
        if classes.contains(&Class::Opaque) {
            return Err(misuse(Class::Opaque));
        }
        let temporal = classes.into_iter().find(|class| matches!(class, Class::Date | Class::Time));
        match temporal {
            Some(class) if classes[0] != classes[1] && !classes.contains(&Class::Null) => {
                return Err(misuse(class));
            }
            _ => {}
        }
    }
    Ok(())
}

fn misuse(class: Class) -> Error {
    match class {
        Class::Date => Error::usage(
            "a date can only be compared with another date",
            "write a literal as '2026-01-31' or '2026-01-31 08:05:00'",
        ),
        Class::Time => Error::usage(
            "a TIME can only be compared with another TIME",
            "write a literal as '08:05:00'",
        ),
        _ => Error::usage(
            "a JSON, spatial or vector column can only be tested with IS NULL",
            "test a stored generated column that holds the part of interest",
        ),
    }
}

/// Sorts the literals of the value's own class, so that a long list costs a binary search.
fn membership(value: Typed, candidates: Vec<Typed>) -> Node {
    let (mut sorted, mut others) = (Vec::new(), Vec::new());
    for candidate in candidates {
        match candidate.node {
            Node::Constant(Some(datum)) if candidate.class == value.class => sorted.push(datum),
            node => others.push(node),
        }
    }
    sorted.sort_by(|left, right| left.compare(right).unwrap_or(Ordering::Equal));
    Node::In { value: Box::new(value.node), sorted, others }
}

fn like(value: Typed, pattern: &str, escape: Option<char>) -> Result<Node> {
    if !matches!(value.class, Class::Text | Class::Binary | Class::Null) {
        return Err(Error::usage(
            "LIKE is applied to something other than text, ENUM, SET or binary",
            "compare numbers and dates with <, > or BETWEEN",
        ));
    }
    let regex = literal::like(pattern, escape, value.class == Class::Binary)
        .ok_or_else(|| Error::usage("a LIKE pattern is too long", "shorten it"))?;
    Ok(Node::Like(Box::new(value.node), regex))
}

impl Typed {
    fn constant(datum: Option<Datum<'static>>) -> Self {
        let class = match datum {
            None => Class::Null,
            Some(Datum::Int(_) | Datum::Decimal(_)) => Class::Exact,
            Some(Datum::Double(_)) => Class::Double,
            Some(Datum::Text(_) | Datum::Labelled(..)) => Class::Text,
            Some(Datum::Binary(_)) => Class::Binary,
            Some(Datum::DateTime(_)) => Class::Date,
            Some(Datum::Time(_)) => Class::Time,
        };
        Self { node: Node::Constant(datum), class }
    }

    fn into_number(mut self) -> Result<Self> {
        self.adapt_to(Class::Double)?;
        match self.class {
            Class::Date | Class::Time | Class::Opaque => Err(misuse(self.class)),
            _ => Ok(self),
        }
    }

    /// Reads a string, hex or bit literal as a value of the class that it meets.
    fn adapt_to(&mut self, class: Class) -> Result<()> {
        let Node::Constant(Some(datum)) = &self.node else { return Ok(()) };
        let text = || String::from_utf8_lossy(datum.bytes().unwrap_or_default());
        let adapted = match (datum, class) {
            (Datum::Text(_), Class::Date) => {
                Some(Datum::DateTime(literal::date_time(&text()).ok_or_else(|| misuse(class))?))
            }
            (Datum::Text(_), Class::Time) => {
                Some(Datum::Time(literal::time(&text()).ok_or_else(|| misuse(class))?))
            }
            (Datum::Text(_), Class::Exact) => literal::exact_number(&text()),
            (Datum::Text(bytes), Class::Binary) => Some(Datum::Binary(bytes.clone())),
            (Datum::Binary(bytes), Class::Exact | Class::Double) => {
                Some(Datum::Int(big_endian(bytes).into()))
            }
            _ => None,
        };
        if adapted.is_some() {
            *self = Self::constant(adapted);
        }
        Ok(())
    }
}
