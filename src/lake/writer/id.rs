//! Who writes: a name that lasts through one feed's attempts, in any kind of sink.

pub(crate) struct WriterId {
    token: String,
    has_claimed: bool,
    expects_outages: bool,
}

impl WriterId {
    pub(crate) fn new() -> Self {
        Self {
            token: format!("{:032x}", fastrand::u128(..)),
            has_claimed: false,
            expects_outages: false,
        }
    }

    pub(crate) fn has_claimed(&self) -> bool {
        self.has_claimed
    }

    /// A fault before the first claim is more likely a typing mistake than an outage.
    pub(crate) fn outlasts_faults(&self) -> bool {
        self.has_claimed || self.expects_outages
    }

    #[cfg(feature = "kafka")]
    pub(crate) fn expect_outages(&mut self) {
        self.expects_outages = true;
    }

    pub(crate) fn token(&self) -> &str {
        &self.token
    }

    pub(crate) fn note_claim(&mut self) {
        self.has_claimed = true;
    }
}
