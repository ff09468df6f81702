//! The directory on the feed's own disk where things wait that do not fit in memory.

use std::{
    env, fmt,
    fs::{self, File},
    io,
    path::PathBuf,
};

use crate::config::SpoolConfig;

#[derive(Clone, Debug)]
pub(crate) struct SpoolDirectory(PathBuf);

impl SpoolDirectory {
    pub(crate) fn of(config: &SpoolConfig) -> Self {
        Self(config.directory.clone().unwrap_or_else(env::temp_dir))
    }

    /// It has no name, so it goes when it is dropped or the process is killed. The directory is
    /// made if it is not there.
    pub(crate) fn file(&self) -> io::Result<File> {
        fs::create_dir_all(&self.0)?;
        tempfile::tempfile_in(&self.0)
    }
}

impl fmt::Display for SpoolDirectory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_missing_directory_is_made_and_stays_empty() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("not/there");
        let config = SpoolConfig { directory: Some(path.clone()), ..SpoolConfig::default() };
        let mut file = SpoolDirectory::of(&config).file().unwrap();
        file.write_all(b"rows").unwrap();
        assert_eq!(fs::read_dir(path).unwrap().count(), 0);
    }
}
