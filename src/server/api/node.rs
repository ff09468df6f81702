//! The routes about the server itself.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tracing::Level;

use crate::server::{
    Service,
    http::{ApiResult, Code, Input, Nothing},
};

pub(super) async fn health(service: Arc<Service>, _: Input) -> ApiResult<Nothing> {
    match service.feeds.is_closing() {
        true => Err(Code::NOT_READY.with("the server is stopping", "wait until it has restarted")),
        false => Ok(Nothing {}),
    }
}

#[derive(Serialize, JsonSchema)]
pub(super) struct ServerStatus {
    version: &'static str,
    /// Always empty.
    git_hash: &'static str,
    /// New at each start.
    id: String,
    cluster_id: &'static str,
    pid: u32,
    /// Always true.
    is_owner: bool,
    /// 0, or 1 while the server stops.
    liveness: u8,
}

pub(super) async fn status(service: Arc<Service>, _: Input) -> ApiResult<ServerStatus> {
    Ok(ServerStatus {
        version: env!("CARGO_PKG_VERSION"),
        git_hash: "",
        id: service.id.clone(),
        cluster_id: "default",
        pid: std::process::id(),
        is_owner: true,
        liveness: service.feeds.is_closing().into(),
    })
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct SetLogLevel {
    log_level: LogLevel,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum LogLevel {
    Debug,
    Info,
    Warn,
    Error,
    Dpanic,
    Panic,
    Fatal,
}

pub(super) async fn set_log_level(
    service: Arc<Service>,
    input: Input<Nothing, Nothing, SetLogLevel>,
) -> ApiResult<Nothing> {
    (service.set_log_level)(match input.body.log_level {
        LogLevel::Debug => Level::DEBUG,
        LogLevel::Info => Level::INFO,
        LogLevel::Warn => Level::WARN,
        LogLevel::Error | LogLevel::Dpanic | LogLevel::Panic | LogLevel::Fatal => Level::ERROR,
    });
    Ok(Nothing {})
}
