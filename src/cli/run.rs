//! `lakefeed run`

use std::{process::ExitCode, sync::Arc, time::Instant};

use clap::ArgGroup;
use futures::FutureExt;
use indicatif::ProgressBar;
use tokio::{
    runtime::Handle,
    signal::unix::{SignalKind, signal},
    sync::oneshot,
};

use super::{FAILED, display, feed_args::FeedArgs, listen_args::ListenArgs, print};
use crate::{
    feed::{Feed, Job},
    model::{Error, Flag, Progress, Result},
};

#[derive(clap::Args)]
#[command(group = ArgGroup::new("guard").multiple(true).requires("metrics_addr")
    .args(["token_file", "tls_cert", "tls_key", "allow_host"]))]
pub(super) struct Args {
    #[command(flatten)]
    feed: FeedArgs,

    /// Serve /metrics, /healthz and /readyz here. Any address but loopback needs a token
    #[arg(long, value_name = "HOST:PORT", help_heading = "Listening")]
    metrics_addr: Option<String>,

    #[command(flatten)]
    listen: ListenArgs,
}

pub(super) fn run(args: Args, runtime: &Handle, terminal: &ProgressBar) -> Result<ExitCode> {
    let job = args.feed.into_job()?;
    let id = job.changefeed_id.clone();
    supervise(job, runtime, terminal, |feed| {
        if let Some(address) = args.metrics_addr {
            runtime.block_on(expose(args.listen, address, id, feed))?;
        }
        feed.run()
    })
    .map(|()| ExitCode::SUCCESS)
}

#[cfg(feature = "server")]
async fn expose(listen: ListenArgs, address: String, id: String, feed: &Feed) -> Result<()> {
    crate::server::expose(listen.at(address)?, id, feed.progress()).await
}

#[cfg(not(feature = "server"))]
async fn expose(_: ListenArgs, _: String, _: String, _: &Feed) -> Result<()> {
    Err(super::listen_args::not_built("--metrics-addr"))
}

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
