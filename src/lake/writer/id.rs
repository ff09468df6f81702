//! Who writes: a name that lasts through one feed's attempts, in any kind of sink.

pub(crate) struct WriterId {
    token: String,
    has_claimed: bool,
}

impl WriterId {
    pub(crate) fn new() -> Self {
        Self { token: format!("{:032x}", fastrand::u128(..)), has_claimed: false }
    }

    pub(crate) fn has_claimed(&self) -> bool {
        self.has_claimed
    }

    pub(crate) fn token(&self) -> &str {
        &self.token
    }

    pub(crate) fn note_claim(&mut self) {
        self.has_claimed = true;
    }
}
