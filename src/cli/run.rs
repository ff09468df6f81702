//! `lakefeed run`

use std::process::ExitCode;

use clap::ArgGroup;
use indicatif::ProgressBar;
use tokio::runtime::Handle;

use super::{feed_args::FeedArgs, listen_args::ListenArgs, supervise::supervise};
use crate::{feed::Feed, model::Result};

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
