//! The token that a server requires and its clients send. It comes from a file or a variable, since
//! other users can read a command line. Only TiCDC's `changefeed --password` takes it directly.

use std::{env, path::PathBuf};

use crate::{
    config::{Secret, read_text_file},
    model::{Error, Result},
};

const VARIABLE: &str = "LAKEFEED_TOKEN";

#[derive(clap::Args, Clone)]
pub(super) struct TokenArg {
    /// A file that holds the server's token [default: the value of LAKEFEED_TOKEN]
    #[arg(long, value_name = "FILE", global = true)]
    token_file: Option<PathBuf>,
}

impl TokenArg {
    pub(super) fn read(&self) -> Result<Option<Secret>> {
        let text = match &self.token_file {
            Some(path) => Some(read_text_file(path, "token file", 1)?),
            None => env::var(VARIABLE).ok().filter(|text| !text.is_empty()),
        };
        let checked = |token: &str| match token.bytes().all(|byte| byte.is_ascii_graphic()) {
            true if !token.is_empty() => Ok(Secret::new(token)),
            _ => Err(Error::usage(
                "the token is empty, or holds a space or a character beyond ASCII",
                "use one such as `openssl rand -hex 32` prints",
            )),
        };
        text.map(|text| checked(text.trim())).transpose()
    }
}
