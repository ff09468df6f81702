//! Lists of rules that include and exclude tables or columns. The last rule that matches decides,
//! and what no rule matches is excluded.

use std::{path::Path, sync::Arc};

use super::pattern::{Candidate, Pattern};
use crate::{
    config::text_file,
    model::{Error, Result, TableName},
};

#[derive(Clone, Debug)]
pub(crate) struct TableFilter {
    rules: Arc<[Rule<2>]>,
    case_sensitive: bool,
}

/// Letter case never counts in the name of a column.
#[derive(Debug)]
pub(crate) struct ColumnFilter(Vec<Rule<1>>);

#[derive(Debug)]
struct Rule<const PARTS: usize> {
    text: String,
    includes: bool,
    parts: [Pattern; PARTS],
}

impl TableFilter {
    /// `rules` hold no comments and no `@file`, as those of a loaded config.
    pub(crate) fn new(rules: &[String], case_sensitive: bool) -> Result<Self> {
        let form = "write database.table, as in 'shop.*', '!shop.tmp_*' or '`my-db`.orders'";
        Ok(Self { rules: parse_rules(rules, case_sensitive, form)?.into(), case_sensitive })
    }

    pub(crate) fn includes(&self, name: &TableName) -> bool {
        let table = Candidate::new(&name.table, self.case_sensitive);
        self.decide(&name.database, |rule| rule.parts[1].matches(&table))
    }

    /// Whether some table of this database could be included.
    pub(crate) fn includes_database(&self, database: &str) -> bool {
        self.decide(database, |rule| rule.includes || matches!(rule.parts[1], Pattern::Any))
    }

    /// The rules that include tables, but none of these.
    pub(crate) fn idle_rules(&self, tables: &[&TableName]) -> Vec<&str> {
        let matches = |rule: &Rule<2>, name: &TableName| {
            let mut parts = rule.parts.iter().zip([&name.database, &name.table]);
            parts.all(|(pattern, part)| pattern.matches(&Candidate::new(part, self.case_sensitive)))
        };
        let is_idle =
            |rule: &&Rule<2>| rule.includes && !tables.iter().any(|name| matches(rule, name));
        self.rules.iter().filter(is_idle).map(|rule| rule.text.as_str()).collect()
    }

    /// Whether a rule includes any name of a table in it. Later rules may exclude some.
    pub(super) fn includes_whole_database(&self, database: &str) -> bool {
        self.decide(database, |rule| matches!(rule.parts[1], Pattern::Any))
    }

    /// For each rule that includes, its database (0) or table (1), unless that is a pattern.
    pub(super) fn included_names(&self, part: usize) -> impl Iterator<Item = Option<&str>> {
        self.rules.iter().filter(|rule| rule.includes).map(move |rule| match &rule.parts[part] {
            Pattern::Name(name) => Some(name.as_str()),
            _ => None,
        })
    }

    /// Whether it includes by whole names alone.
    pub(crate) fn is_literal(&self) -> bool {
        self.included_names(0).chain(self.included_names(1)).all(|name| name.is_some())
    }

    fn decide(&self, database: &str, applies: impl Fn(&Rule<2>) -> bool) -> bool {
        let candidate = Candidate::new(database, self.case_sensitive);
        let last =
            self.rules.iter().rfind(|rule| rule.parts[0].matches(&candidate) && applies(rule));
        last.is_some_and(|rule| rule.includes) && !is_system_database(database)
    }
}

/// Where letter case counts, `SYS` and `MySQL` are free for users to take.
/// A server that a feed or a restore has written to has lakefeed's own records too.
fn is_system_database(name: &str) -> bool {
    matches!(name, "mysql" | "sys" | "performance_schema" | "_lakefeed")
        || name.eq_ignore_ascii_case("information_schema")
}

impl ColumnFilter {
    pub(crate) fn new(rules: &[String]) -> Result<Self> {
        parse_rules(rules, false, "write one name or pattern, as in '*' or '!secret*'").map(Self)
    }

    pub(crate) fn includes(&self, column: &str) -> bool {
        let column = Candidate::new(column, false);
        self.0.iter().rfind(|rule| rule.parts[0].matches(&column)).is_some_and(|rule| rule.includes)
    }
}

pub(in crate::config) fn column_rules(rules: Vec<String>, path: &str) -> Result<Vec<String>> {
    let checked = |rules: Vec<String>| ColumnFilter::new(&rules).map(|_| rules);
    expand(rules).and_then(checked).map_err(|error| error.at(path))
}

pub(in crate::config) fn table_rules(rules: Vec<String>, path: &str) -> Result<Vec<String>> {
    let checked = |rules: Vec<String>| TableFilter::new(&rules, false).map(|_| rules);
    expand(rules).and_then(checked).map_err(|error| error.at(path))
}

/// Replaces each `@file` by its lines, and drops comments and blank lines.
pub(in crate::config) fn expand(given: Vec<String>) -> Result<Vec<String>> {
    let is_rule = |line: &&str| !line.is_empty() && !line.starts_with('#');
    let mut rules = Vec::new();
    for line in given.iter().map(|line| line.trim_ascii()).filter(is_rule) {
        let Some(path) = line.strip_prefix('@') else {
            rules.push(line.to_owned());
            continue;
        };
        let text = text_file::read(Path::new(path.trim_ascii()), "rule file")?;
        for line in text.lines().map(str::trim_ascii).filter(is_rule) {
            if line.starts_with('@') {
                let cause = format!("the rule file {path} names another rule file");
                return Err(Error::usage(cause, "name both in the config file"));
            }
            rules.push(line.to_owned());
        }
    }
    Ok(rules)
}

fn parse_rules<const PARTS: usize>(
    rules: &[String],
    case_sensitive: bool,
    form: &str,
) -> Result<Vec<Rule<PARTS>>> {
    if rules.is_empty() {
        return Err(Error::usage("there is no rule, so nothing would match", form));
    }
    let parse = |rule: &String| {
        Rule::parse(rule, case_sensitive)
            .map_err(|why| Error::usage(format!("in the rule '{rule}', {why}"), form))
    };
    rules.iter().map(parse).collect()
}

impl<const PARTS: usize> Rule<PARTS> {
    fn parse(text: &str, case_sensitive: bool) -> Result<Self, String> {
        let excluded = text.strip_prefix('!');
        let mut rest = excluded.unwrap_or(text);
        let mut parts = [const { Pattern::Any }; PARTS];
        for (index, part) in parts.iter_mut().enumerate() {
            if index > 0 {
                rest = rest.strip_prefix('.').ok_or("no dot and table follow the database")?;
            }
            (*part, rest) = Pattern::parse(rest, case_sensitive)?;
        }
        if !rest.is_empty() {
            return Err(format!("'{rest}' is left over"));
        }
        Ok(Self { text: text.to_owned(), includes: excluded.is_none(), parts })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn filter(rules: &[&str], case_sensitive: bool) -> Result<TableFilter> {
        TableFilter::new(&Vec::from_iter(rules.iter().map(|&rule| rule.into())), case_sensitive)
    }

    #[test]
    fn each_form_of_rule_matches_what_it_says() {
        for (rule, database, matching, other) in [
            ("shop.item", "shop", "item", "items"),
            ("数据.表$_1", "数据", "表$_1", "表"),
            ("s*.it*", "shop", "it\nem", "xit"),
            ("*.a?c", "shop", "a𝄞c", "ac"),
            ("*.t[0-9x]", "shop", "t7", "t-"),
            ("*.t[!0-9]", "shop", "tx", "t7"),
            ("*.t[^a-]", "shop", "t^", "tb"),
            (r"*.t[\]&&]", "shop", "t&", "tx"),
            (r"a\-b.c\.\*", "a-b", "c.*", "c.d"),
            (r#""a""b.".`c``*`"#, "a\"b.", "c`*", "c`d"),
            (r"/^s\d+$/./lo\/g/", "s12", "a_lo/gs", "log"),
        ] {
            let filter = filter(&[rule], true).unwrap();
            assert!(filter.includes(&TableName::new(database, matching)), "{rule}");
            assert!(!filter.includes(&TableName::new(database, other)), "{rule}");
        }
    }

    #[test]
    fn letter_case_counts_only_when_asked() {
        for rule in ["Éa.T", "`Éa`.[A-Z]", r"/^É\D/.T*"] {
            let name = TableName::new("éA", "t");
            assert!(filter(&[rule], false).unwrap().includes(&name), "{rule}");
            assert!(!filter(&[rule], true).unwrap().includes(&name), "{rule}");
        }
    }

    #[test]
    fn the_last_matching_rule_decides_but_never_for_a_system_database() {
        let filter = filter(&["*.*", "!a.t*", "a.top", "!b.*", "!c.*", "c.t", "mysql.*"], false);
        let filter = filter.unwrap();
        let tables = ["x", "tmp", "top"].map(|table| filter.includes(&TableName::new("a", table)));
        assert_eq!(tables, [true, false, true]);
        let databases = ["a", "b", "c", "test", "mysql", "sys", "INFORMATION_SCHEMA"];
        let included = databases.into_iter().filter(|name| filter.includes_database(name));
        assert_eq!(Vec::from_iter(included), ["a", "c", "test"]);
        assert!(!filter.includes(&TableName::new("mysql", "user")));
    }

    #[test]
    fn a_bad_rule_is_explained() {
        for (rule, expected) in [
            ("shop", "no dot"),
            ("shop.", "name is missing"),
            ("a.b.c", "'.c' is left over"),
            ("my-db.*", "'-' needs a backslash"),
            (r"a.\d", "followed by punctuation"),
            ("a.[b", "never closed"),
            ("a.[]", "empty"),
            ("a.[z-a]", "range"),
            ("`a.b", "never closed"),
            ("/(/.*", "unclosed group"),
        ] {
            let error = filter(&[rule], false).unwrap_err();
            assert!(error.cause().contains(expected), "{rule}: {error}");
        }
    }

    proptest! {
        #![proptest_config(crate::config::tests::seeded())]

        #[test]
        fn any_name_can_be_quoted_or_escaped(name in "[ab.*?!`\"/\\\\\\[\\]é -]{1,8}") {
            let quoted = format!("`{}`", name.replace('`', "``"));
            let escape = |c: char| if c.is_alphabetic() { c.into() } else { format!("\\{c}") };
            let escaped: String = name.chars().map(escape).collect();
            let exact = filter(&[&format!("{quoted}.{escaped}?")], true).unwrap();
            let (longer, same) = (format!("{name}x"), name.as_str());
            prop_assert!(exact.includes(&TableName::new(same, longer)));
            prop_assert!(!exact.includes(&TableName::new(same, same)));
            if let Err(error) = filter(&[same], true) {
                prop_assert!(error.cause().contains(same));
            }
        }
    }
}
