//! Reads the integers and strings of MySQL's formats from bytes that cannot be trusted.

/// Bytes that do not follow their format. The caller knows what they were and says so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Malformed;

pub(super) type Parsed<T> = Result<T, Malformed>;

#[inline(always)]
pub(super) fn ensure(condition: bool) -> Parsed<()> {
    if condition { Ok(()) } else { Err(Malformed) }
}

/// Holds the bytes not yet read. Integers are little-endian unless the method says otherwise.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cursor<'a>(pub(super) &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline(always)]
    pub(super) fn take(&mut self, length: usize) -> Parsed<&'a [u8]> {
        let (taken, rest) = self.0.split_at_checked(length).ok_or(Malformed)?;
        self.0 = rest;
        Ok(taken)
    }

    #[inline(always)]
    pub(super) fn array<const N: usize>(&mut self) -> Parsed<[u8; N]> {
        let (taken, rest) = self.0.split_first_chunk().ok_or(Malformed)?;
        self.0 = rest;
        Ok(*taken)
    }

    #[inline(always)]
    pub(super) fn u8(&mut self) -> Parsed<u8> {
        self.array().map(u8::from_le_bytes)
    }

    #[inline(always)]
    pub(super) fn u16(&mut self) -> Parsed<u16> {
        self.array().map(u16::from_le_bytes)
    }

    #[inline(always)]
    pub(super) fn u32(&mut self) -> Parsed<u32> {
        self.array().map(u32::from_le_bytes)
    }

    #[inline(always)]
    pub(super) fn u64(&mut self) -> Parsed<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// An integer of one to eight bytes.
    #[inline(always)]
    pub(super) fn uint(&mut self, width: u8) -> Parsed<u64> {
        // One load and a mask serve every width, wherever eight bytes are left.
        let word = self.0.first_chunk().map(|word| u64::from_le_bytes(*word));
        let bytes = self.take(width.into())?;
        Ok(match word {
            Some(word) => word & (u64::MAX >> (64 - 8 * width)),
            None => bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)),
        })
    }

    /// A two's complement integer of one to eight bytes.
    #[inline(always)]
    pub(super) fn int(&mut self, width: u8) -> Parsed<i64> {
        let unused = 64 - 8 * width;
        Ok((self.uint(width)? << unused) as i64 >> unused)
    }

    /// A big-endian integer of one to eight bytes.
    #[inline(always)]
    pub(super) fn uint_be(&mut self, width: u8) -> Parsed<u64> {
        Ok(self.uint(width)?.swap_bytes() >> (64 - 8 * width))
    }

    /// Bytes that follow their length, an integer of `width` bytes.
    #[inline(always)]
    pub(super) fn prefixed(&mut self, width: u8) -> Parsed<&'a [u8]> {
        let length = self.uint(width)?;
        self.take(length as usize)
    }

    /// The protocol's length-encoded integer.
    #[inline(always)]
    pub(super) fn packed(&mut self) -> Parsed<u64> {
        match self.u8()? {
            small @ ..=250 => Ok(small.into()),
            252 => self.uint(2),
            253 => self.uint(3),
            254 => self.u64(),
            _ => Err(Malformed),
        }
    }

    #[inline(always)]
    pub(super) fn packed_length(&mut self) -> Parsed<usize> {
        self.packed()?.try_into().map_err(|_| Malformed)
    }

    #[inline(always)]
    pub(super) fn packed_bytes(&mut self) -> Parsed<&'a [u8]> {
        let length = self.packed_length()?;
        self.take(length)
    }

    /// A value of a text-protocol row, which may be NULL.
    #[inline(always)]
    pub(super) fn nullable_bytes(&mut self) -> Parsed<Option<&'a [u8]>> {
        if let [251, rest @ ..] = self.0 {
            self.0 = rest;
            return Ok(None);
        }
        self.packed_bytes().map(Some)
    }

    pub(super) fn until_nul(&mut self) -> Parsed<&'a [u8]> {
        let text = self.take(memchr::memchr(0, self.0).ok_or(Malformed)?)?;
        self.u8()?;
        Ok(text)
    }
}
