//! The hash by which stored records name content: XXH3, 128 bits, in hex.

use xxhash_rust::xxh3::{Xxh3Default, xxh3_128};

pub(crate) fn hash_of(content: impl AsRef<[u8]>) -> String {
    spell(xxh3_128(content.as_ref()))
}

/// Comes to [`hash_of`] all the pieces that it is given.
#[derive(Default)]
pub(crate) struct RunningHash(Xxh3Default);

impl RunningHash {
    #[inline]
    pub(crate) fn update(&mut self, piece: &[u8]) {
        self.0.update(piece);
    }

    pub(crate) fn finish(&self) -> String {
        spell(self.0.digest128())
    }
}

fn spell(hash: u128) -> String {
    format!("{hash:032x}")
}
