//! Expressions inside a definition. They are carried as text, and never evaluated.

use std::fmt;

use crate::sql::{
    lexer::{Lexer, Token, TokenKind},
    quote::quote_name,
    session::{Dialect, same_name},
};

/// Spelled for the default `sql_mode`, without its outer parentheses.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::sql) struct Expression(pub(in crate::sql) String);

/// Words after which an operand begins. After any other word, a word is a keyword.
const BEFORE_OPERAND: [&str; 24] = [
    "AND", "OR", "XOR", "NOT", "CASE", "WHEN", "THEN", "ELSE", "BETWEEN", "LIKE", "REGEXP",
    "RLIKE", "DIV", "MOD", "INTERVAL", "BINARY", "FROM", "FOR", "IN", "ESCAPE", "BOTH", "LEADING",
    "TRAILING", "ALL",
];

impl Expression {
    /// The tokens that stand where a column's name can.
    fn names(&self) -> Vec<Token<'_>> {
        let tokens: Vec<_> = Lexer::new(&self.0).flatten().collect();
        let is_name = |at: usize| {
            let back = |steps| at.checked_sub(steps).map(|at| &tokens[at]);
            let is_qualifier_or_call =
                tokens.get(at + 1).is_some_and(|next| next.is("(") || next.is("."));
            let begins_operand = back(1).is_none_or(|previous| match previous.kind {
                TokenKind::Symbol => !previous.is(")"),
                _ => BEFORE_OPERAND.iter().any(|word| previous.is(word)),
            });
            let is_unit = back(2).is_some_and(|function| {
                ["EXTRACT", "TIMESTAMPADD", "TIMESTAMPDIFF"].iter().any(|name| function.is(name))
            });
            let introduces_text =
                tokens.get(at + 1).is_some_and(|next| next.kind == TokenKind::Text);
            !is_qualifier_or_call
                && match tokens[at].kind {
                    TokenKind::Name => true,
                    TokenKind::Word => begins_operand && !is_unit && !introduces_text,
                    _ => false,
                }
        };
        (0..tokens.len()).filter(|&at| is_name(at)).map(|at| tokens[at].clone()).collect()
    }

    pub(in crate::sql) fn mentions_any(&self, columns: &[String]) -> bool {
        !columns.is_empty()
            && self.names().iter().any(|name| columns.iter().any(|c| same_name(c, &name.value)))
    }

    /// Only MariaDB rewrites expressions. MySQL refuses a rename that would break one.
    pub(super) fn follow(&mut self, renames: &Renames, dialect: Dialect) {
        if renames.is_empty() || !dialect.mariadb {
            return;
        }
        let (mut renamed, mut copied) = (String::new(), 0);
        for token in self.names() {
            if let Some(name) = renames.new_name(&token.value) {
                renamed += &self.0[copied..token.offset];
                renamed += &quote_name(name);
                copied = token.offset + token.raw.len();
            }
        }
        self.0 = renamed + &self.0[copied..];
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Old and new names of the columns that one statement renames, all at once.
#[derive(Default)]
pub(in crate::sql) struct Renames(pub(in crate::sql) Vec<(String, String)>);

impl Renames {
    fn new_name(&self, old: &str) -> Option<&str> {
        self.0.iter().find(|(from, _)| same_name(from, old)).map(|(_, to)| to.as_str())
    }

    pub(in crate::sql) fn apply(&self, name: &mut String) {
        if let Some(new) = self.new_name(name) {
            *name = new.to_owned();
        }
    }

    pub(in crate::sql) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rename_spares_keywords_functions_and_texts_of_the_same_name() {
        let text = "day + DAY(`Day`) + EXTRACT(DAY FROM day + INTERVAL day DAY) + 'day'";
        let mut expression = Expression(text.to_owned());
        let mariadb = Dialect { mariadb: true, version: 101119, lower_case_table_names: 0 };
        expression.follow(&Renames(vec![("day".to_owned(), "d".to_owned())]), mariadb);
        assert_eq!(
            expression.0,
            "`d` + DAY(`d`) + EXTRACT(DAY FROM `d` + INTERVAL `d` DAY) + 'day'"
        );
    }
}
