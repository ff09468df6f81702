//! What commands that run for long share: they show progress, and stop cleanly at a signal.

use std::{sync::Arc, time::Instant};

use futures::FutureExt;
use indicatif::ProgressBar;
use tokio::{
    runtime::Handle,
    signal::unix::{SignalKind, signal},
    sync::oneshot,
};

use super::{FAILED, display, print};
use crate::{
    feed::{Feed, Job},
    model::{Error, Flag, Progress, Result},
};

/// Shows progress and heeds signals while `work` runs, and then prints a summary.
pub(super) fn supervise(
    job: Job,
    runtime: &Handle,
    terminal: &ProgressBar,
    work: impl FnOnce(&Feed) -> Result<()>,
) -> Result<()> {
    let (progress, stop) = (Arc::new(Progress::default()), Arc::new(Flag::default()));
    stop_on_signal(runtime, stop.clone())?;
    let feed = Feed::new(job, runtime.clone(), progress.clone(), stop);

    let started = Instant::now();
    let reporter = runtime.spawn(display::report(progress.clone(), terminal.clone()));
    let outcome = work(&feed);
    reporter.abort();
    terminal.finish_and_clear();

    let summary = display::summary(&progress, started.elapsed());
    match outcome {
        Ok(()) => print(&summary),
        Err(error) => {
            if progress.rows_published.get() > 0 {
                tracing::info!("{summary}");
            }
            Err(error)
        }
    }
}

pub(super) fn stop_on_signal(runtime: &Handle, stop: Arc<Flag>) -> Result<()> {
    let signalled = signalled(runtime)?;
    runtime.spawn(signalled.map(move |()| stop.raise()));
    Ok(())
}

/// Completes at the first signal. A second exits at once, which is as safe as any other crash.
pub(super) fn signalled(runtime: &Handle) -> Result<impl Future<Output = ()> + use<>> {
    let (first, signalled) = oneshot::channel();
    let _context = runtime.enter();
    let mut interrupt = signal(SignalKind::interrupt()).map_err(Error::internal)?;
    let mut terminate = signal(SignalKind::terminate()).map_err(Error::internal)?;
    runtime.spawn(async move {
        let mut next =
            async || tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} };
        next().await;
        tracing::info!(
            "stopping once what has been read is published; signal again to exit at once"
        );
        let _ = first.send(());
        next().await;
        std::process::exit(FAILED.into());
    });
    Ok(signalled.map(drop))
}
