//! Reads the text files that people write, however their editor saved them.

use std::{fs::File, io::Read, path::Path};

use super::access::allowed_path;
use crate::model::{Error, Result};

const MAX_MIB: u64 = 16;

/// For a file that a setting names. `what` names it in errors.
pub(super) fn read(path: &Path, what: &str) -> Result<String> {
    allowed_path(path).map_err(|error| error.at(format_args!("the {what}")))?;
    read_text_file(path, what, MAX_MIB)
}

/// Without the line break that editors and `echo` add.
pub(super) fn read_secret(path: &Path, what: &str) -> Result<String> {
    read(path, what).map(|text| text.trim_end_matches(['\r', '\n']).to_owned())
}

/// For a path that was checked when it was named.
pub(crate) fn read_text_file(path: &Path, what: &str, max_mib: u64) -> Result<String> {
    let refuse = |why: &str, remedy| {
        Error::usage(format!("cannot read the {what} {}: {why}", path.display()), remedy)
    };
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take((max_mib << 20) + 1).read_to_end(&mut bytes))
        .map_err(|error| refuse(&error.to_string(), "check its path and permissions"))?;
    if bytes.len() as u64 > max_mib << 20 {
        return Err(refuse(
            &format!("it is larger than {max_mib} MiB"),
            "check that this is the right file",
        ));
    }
    // A byte order mark is dropped, and may select UTF-16.
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(refuse("it is not UTF-8", "save it as UTF-8")),
    }
}
