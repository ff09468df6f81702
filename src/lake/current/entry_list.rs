//! Chains of data files' entries. There can be millions, so they are kept on disk.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::FileExt,
};

use super::Limits;
use crate::{
    lake::records::record::DataEntry,
    model::{Error, Result},
};

/// Where a chain's newest entry is in the list: its offset and its length.
pub(in crate::lake) type Link = Option<(u64, usize)>;

pub(in crate::lake) struct EntryList<'a> {
    limits: &'a Limits,
    file: File,
    length: u64,
}

impl<'a> EntryList<'a> {
    pub(in crate::lake) fn new(limits: &'a Limits) -> Result<Self> {
        Ok(Self { limits, file: limits.scratch_file()?, length: 0 })
    }

    pub(in crate::lake) fn push(&mut self, chain: &mut Link, entry: &DataEntry) -> Result<()> {
        let bytes = serde_json::to_vec(&(*chain, entry)).map_err(Error::internal)?;
        self.file.write_all(&bytes).map_err(|error| self.limits.failure(&error))?;
        *chain = Some((self.length, bytes.len()));
        self.length += bytes.len() as u64;
        Ok(())
    }

    /// Takes the newest entry off a chain.
    pub(in crate::lake) fn pop(&self, chain: &mut Link) -> Result<Option<DataEntry>> {
        let Some((offset, length)) = *chain else { return Ok(None) };
        let read = || -> io::Result<(Link, DataEntry)> {
            let mut bytes = vec![0; length];
            self.file.read_exact_at(&mut bytes, offset)?;
            Ok(serde_json::from_slice(&bytes)?)
        };
        let (earlier, entry) = read().map_err(|error| self.limits.failure(&error))?;
        *chain = earlier;
        Ok(Some(entry))
    }
}
