//! `lakefeed serve`

use std::{path::PathBuf, process::ExitCode};

use tokio::runtime::Handle;

use super::listen_args::ListenArgs;
use crate::model::Result;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Where to listen. Any address but loopback needs a token
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8300")]
    addr: String,

    /// A directory, or an s3://, gs:// or azure:// prefix, in which to keep the feeds' definitions
    #[arg(long, value_name = "URI")]
    state: String,

    /// The source of feeds that name none, as `run` takes it
    #[arg(long, value_name = "URI")]
    source_uri: Option<String>,

    /// A file that holds that source's password [default: the value of LAKEFEED_SOURCE_PASSWORD]
    #[arg(long, value_name = "FILE", requires = "source_uri")]
    source_password_file: Option<PathBuf>,

    /// The Kafka cluster whose topics /topics administers, as kafka://HOST:9092 with the sink's TLS
    /// and SASL parameters. LAKEFEED_KAFKA_PASSWORD may hold its password
    #[arg(long, value_name = "URI")]
    kafka_uri: Option<String>,

    /// A directory in which feeds may read and write. Give it once for each
    #[arg(long, value_name = "DIR")]
    allow_path: Vec<PathBuf>,

    /// An environment variable that feeds may refer to, or a prefix followed by *
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    allow_env: Vec<String>,

    #[command(flatten)]
    listen: ListenArgs,
}

#[cfg(feature = "server")]
pub(super) fn serve(args: Args, runtime: &Handle) -> Result<ExitCode> {
    use crate::{
        config::{Allowed, KafkaCluster, SourceUri, StoreUri, masked_uri},
        server::{self, DefaultSource, Options},
    };

    let state = StoreUri::parse(&args.state).map_err(|error| error.at("--state"))?;
    let default_source = args.source_uri.map(|text| {
        let uri = SourceUri::parse(&text, args.source_password_file.as_deref())?;
        DefaultSource::new(uri, masked_uri(&text))
    });
    let kafka = args.kafka_uri.as_deref().map(KafkaCluster::parse).transpose();
    let options = Options {
        listen: args.listen.at(args.addr)?,
        default_source: default_source.transpose()?,
        kafka: kafka.map_err(|error| error.at("--kafka-uri"))?,
        allowed: Allowed {
            paths: args.allow_path,
            variables: args.allow_env,
            reserved: vec![state.clone()],
        },
        state,
        set_log_level: Box::new(super::logging::set_level),
    };
    let stop = super::supervise::signalled(runtime)?;
    runtime.block_on(server::serve(options, stop)).map(|()| ExitCode::SUCCESS)
}

#[cfg(not(feature = "server"))]
pub(super) fn serve(_: Args, _: &Handle) -> Result<ExitCode> {
    Err(super::listen_args::not_built("`lakefeed serve`"))
}
