//! Reads the output of `mysqldump --no-data` or `mariadb-dump --no-data`.

use super::{Catalog, Effect};
use crate::sql::{
    lexer::{Lexer, Token, TokenKind},
    parse::parse,
    session::{Dialect, Session},
    statement::{Action, Statement},
};

impl Catalog {
    pub(crate) fn load_dump(text: &str, dialect: Dialect) -> Result<Self, String> {
        let text = text.trim_start_matches('\u{feff}');
        if text.chars().take(16).any(|c| c == '\0') {
            return Err("line 1: the file looks like UTF-16; save it as UTF-8".to_owned());
        }
        let mut catalog = Self::new(dialect);
        let mut session = Session::for_definitions(database_in_header(text));
        let mut script = Script { text, at: 0, delimiter: ";", dialect };
        while let Some((offset, statement)) = script.next_statement() {
            statement
                .and_then(|statement| catalog.load_statement(statement, &mut session))
                .map_err(|reason| {
                    let line = text[..offset].matches('\n').count() + 1;
                    // It looks like a space, but is part of a name to the server and to us.
                    let hint = match text[offset..script.at.max(offset)].contains('\u{a0}') {
                        true => {
                            "; the statement has no-break spaces (U+00A0): make them plain ones"
                        }
                        false => "",
                    };
                    format!("line {line}: {reason}{hint}")
                })?;
        }
        if catalog.state().databases.is_empty() {
            return Err("line 1: the file defines no database and no table".to_owned());
        }
        Ok(catalog)
    }

    fn load_statement(&mut self, text: &str, session: &mut Session) -> Result<(), String> {
        let head: Vec<Token> =
            Lexer::for_server(text, 0, self.dialect()).flatten().take(2).collect();
        if let [verb, database] = &head[..]
            && verb.is("USE")
        {
            session.database = Some(database.value.to_string());
            return Ok(());
        }
        let ddl = match parse(text, session, self.dialect()) {
            Statement::Ddl(ddl) => ddl,
            // Dumps for a new replica hold these.
            Statement::Unknown(words)
                if ["CHANGE", "STOP", "START"].iter().any(|w| words.starts_with(w)) =>
            {
                return Ok(());
            }
            Statement::Unknown(words)
                if session.database.is_none() && words.ends_with(" TABLE") =>
            {
                return Err(
                    "no database is named; dump with --databases, or begin the file with USE"
                        .to_owned(),
                );
            }
            Statement::Unknown(words) if words.is_empty() => {
                let first = head.first().map_or("", |token| token.raw);
                return Err(format!("no statement begins with {first:?}"));
            }
            Statement::Unknown(words) => {
                return Err(format!("`{words}` begins no known statement"));
            }
            _ => return Ok(()),
        };
        // Such a table is not created, though the dump may still drop it or switch off its keys.
        let is_creation = matches!(*ddl.action, Action::CreateTable { .. });
        let was_known = ddl.reshapes().iter().any(|name| self.table(name).is_some());
        for effect in self.apply(&ddl) {
            if let Effect::Lost { table, reason, .. } = effect
                && (is_creation || was_known)
            {
                return Err(format!("{table}: {reason}"));
            }
        }
        Ok(())
    }
}

/// Without `--databases`, a dump names its database only in a comment at its top.
fn database_in_header(text: &str) -> Option<&str> {
    let header = text.lines().take(10).find(|line| line.starts_with("-- Host: "))?;
    Some(header.split_once("    Database: ")?.1).filter(|name| !name.is_empty())
}

/// Cuts a script into statements, as the `mysql` client does.
struct Script<'a> {
    text: &'a str,
    at: usize,
    delimiter: &'a str,
    dialect: Dialect,
}

impl<'a> Script<'a> {
    /// The next statement, and where its first token outside comments begins.
    fn next_statement(&mut self) -> Option<(usize, Result<&'a str, String>)> {
        let rest = Some(&self.text[self.at..]).filter(|rest| !rest.is_empty())?;
        let base = self.at;
        let mut first = None;
        let mut end = (rest.len(), rest.len());
        for token in Lexer::for_server(rest, 0, self.dialect) {
            let token = match token {
                Ok(token) => token,
                Err(unclosed) => return Some((base + unclosed.offset, Err(unclosed.to_string()))),
            };
            if first.is_none() && token.is("DELIMITER") {
                let after = token.offset + token.raw.len();
                let line = rest[after..].lines().next().unwrap_or_default();
                self.delimiter = line.split_whitespace().next().unwrap_or(";");
                end = (token.offset, after + line.len());
                break;
            }
            first.get_or_insert(token.offset);
            // A delimiter such as `$$` may be the end of a word.
            let is_quoted = matches!(token.kind, TokenKind::Text | TokenKind::Name);
            let mut offsets =
                token.offset..token.offset + if is_quoted { 0 } else { token.raw.len() };
            let delimiter = self.delimiter.as_bytes();
            if let Some(at) = offsets.find(|&at| rest.as_bytes()[at..].starts_with(delimiter)) {
                end = (at, at + delimiter.len());
                break;
            }
        }
        self.at += end.1;
        Some((base + first.unwrap_or(0), Ok(&rest[..end.0])))
    }
}
