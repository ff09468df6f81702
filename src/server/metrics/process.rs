//! The metrics of the process as a whole.

use std::fs;

use prometheus_client::{
    metrics::{gauge::ConstGauge, info::Info},
    registry::Registry,
};

use crate::model::clock;

#[derive(Clone, Copy)]
pub(super) struct ProcessMetrics {
    started_millis: u64,
}

impl ProcessMetrics {
    pub(super) fn now() -> Self {
        Self { started_millis: clock::unix_millis() }
    }

    pub(super) fn register(self, registry: &mut Registry) {
        let version = Info::new([("version", env!("CARGO_PKG_VERSION"))]);
        registry.register("build", "The version of lakefeed", version);
        let started = ConstGauge::new(self.started_millis as f64 / 1000.0);
        registry.register("start_time_seconds", "When the process began to listen", started);
        if let Some(bytes) = resident_bytes().map(ConstGauge::new) {
            registry.register("resident_memory_bytes", "The process's resident memory", bytes);
        }
    }
}

/// Only Linux has this file.
fn resident_bytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kib = status.split_once("\nVmRSS:")?.1.split_whitespace().next()?;
    kib.parse().ok().map(|kib: u64| kib << 10)
}
