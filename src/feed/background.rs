//! What runs beside a feed. It learns everything from the lake, so its faults never hold the
//! feed up.

use std::thread;

use tokio::{
    runtime::{Builder, Handle},
    sync::oneshot,
    task::JoinHandle,
};
use tracing::Instrument;

use super::Job;
use crate::{
    catalog::glue,
    maintenance,
    model::{Error, Result, in_current_span},
};

pub(super) struct Background {
    catalog: JoinHandle<()>,
    /// Dropping them tells the catalog and the upkeep that the feed has ended.
    alive: [oneshot::Sender<()>; 2],
}

impl Background {
    pub(super) fn start(job: &Job, runtime: &Handle) -> Result<Self> {
        let (config, changefeed_id) = (&job.config, job.changefeed_id.clone());
        glue::check_config(config)?;
        maintenance::announce(config)?;
        let ((for_catalog, catalog_ends), (for_upkeep, upkeep_ends)) =
            (oneshot::channel(), oneshot::channel());
        let upkeep = config.clone();
        // Compaction computes for long stretches, so it gets a thread of its own. It can be cut
        // off at any point, and nothing waits for it. So it also needs a runtime of its own: the
        // feed's could shut down under it, and then its timers would panic.
        let own = Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let own = own.map_err(Error::internal)?;
        thread::spawn(in_current_span(move || {
            own.block_on(async {
                tokio::select! {
                    biased;
                    _ = upkeep_ends => {}
                    () = maintenance::run_on_schedule(upkeep, changefeed_id) => {}
                }
            })
        }));
        let catalog = runtime.spawn(glue::follow(config.clone(), catalog_ends).in_current_span());
        Ok(Self { catalog, alive: [for_catalog, for_upkeep] })
    }

    pub(super) async fn finish(self) {
        drop(self.alive);
        // It has logged whatever went wrong.
        let _ = self.catalog.await;
    }
}
