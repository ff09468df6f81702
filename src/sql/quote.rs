//! Names and texts written so that a server reads them back unchanged.

pub(crate) fn quote_name(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// A literal for a session without NO_BACKSLASH_ESCAPES. Under that mode its value may differ,
/// but it still ends where it should.
pub(crate) fn quote_text(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len() + 2);
    quoted.push('\'');
    for c in text.chars() {
        match c {
            '\'' => quoted.push_str("''"),
            '\\' => quoted.push_str("\\\\"),
            '\0' => quoted.push_str("\\0"),
            '\n' => quoted.push_str("\\n"),
            '\r' => quoted.push_str("\\r"),
            '\x1a' => quoted.push_str("\\Z"),
            _ => quoted.push(c),
        }
    }
    quoted.push('\'');
    quoted
}

/// `account` is as `CURRENT_USER()` gives it.
pub(crate) fn grant_statement(privileges: &str, on: &str, account: &str) -> String {
    let (user, host) = account.rsplit_once('@').unwrap_or_default();
    format!("GRANT {privileges} ON {on} TO {}@{};", quote_text(user), quote_text(host))
}
