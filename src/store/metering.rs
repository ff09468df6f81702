//! Times a feed's requests. Each counts once, with its parts and the client's own retries.

use std::{sync::Arc, time::Instant};

use super::Store;
use crate::model::{Operation, Requests, Result};

impl Store {
    /// The store that `opening` gives, which counts that and all its requests in `requests`.
    pub(crate) async fn metered(
        requests: &Arc<Requests>,
        opening: impl Future<Output = Result<Self>>,
    ) -> Result<Self> {
        let began = Instant::now();
        let opened = opening.await;
        requests.of(Operation::Connect).record(began.elapsed(), opened.is_err());
        Ok(Self { requests: Some(requests.clone()), ..opened? })
    }

    pub(super) async fn timed<T>(
        &self,
        operation: Operation,
        path: &str,
        request: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let began = Instant::now();
        let outcome = request.await;
        let (took, verb) = (began.elapsed(), operation.name());
        self.requests.iter().for_each(|all| all.of(operation).record(took, outcome.is_err()));
        let ending = if outcome.is_ok() { "took" } else { "failed after" };
        tracing::debug!("{verb} {path} in {self} {ending} {took:.1?}");
        outcome
    }
}
