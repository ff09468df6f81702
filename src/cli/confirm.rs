//! The question before a step that cannot be undone.

use std::io::{self, Write};

use crate::model::{Error, Result};

/// `flag` is the one that skips the question.
pub(super) fn confirm(flag: &str) -> Result<()> {
    // With stderr closed, the answer can still be read.
    let _ = write!(io::stderr(), "Go on? [y/N] ");
    let mut answer = String::new();
    let is_read = io::stdin().read_line(&mut answer).is_ok();
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" if is_read => Ok(()),
        _ => Err(Error::usage("nothing was changed", format!("answer yes, or add {flag}"))),
    }
}
