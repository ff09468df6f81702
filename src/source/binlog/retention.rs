//! How long a server keeps its binlog, and what its clock says, kept current for a running feed.

use std::{
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use super::{BinlogSource, server::Server};
use crate::model::{Progress, in_current_span};

/// An operator who raises the retention wants to see the alert clear.
const REFRESH: Duration = Duration::from_secs(60);

impl Server {
    /// RDS and Aurora purge by a setting of their own, whatever the variables say.
    pub(super) fn is_rds(&self) -> bool {
        self.variable("basedir").starts_with("/rdsdbbin/")
            || !self.variable("aurora_version").is_empty()
    }

    /// How long after its last write a file is purged. Nothing for never, or if it is not known.
    pub(super) fn retention_seconds(&self) -> Option<f64> {
        if self.is_rds() || self.variable("binlog_expire_logs_auto_purge") == "OFF" {
            return None;
        }
        let number = |name| self.variable(name).parse::<f64>().ok().filter(|number| *number > 0.0);
        number("binlog_expire_logs_seconds")
            .or(number("expire_logs_days").map(|days| days * 86_400.0))
    }

    fn report(&self, progress: &Progress) {
        progress.set_clock_offset(self.clock_offset_millis);
        progress.retention_seconds.set(self.retention_seconds().unwrap_or(0.0) as u64);
    }
}

impl BinlogSource {
    /// Now, and until the source is dropped. The stream cannot do it, as a stuck sink blocks that.
    pub(crate) fn report_retention(&mut self, progress: Arc<Progress>) {
        let Some(server) = self.server() else { return };
        server.report(&progress);
        let (uri, (alive, dropped)) = (server.uri.clone(), mpsc::channel());
        thread::spawn(in_current_span(move || {
            while dropped.recv_timeout(REFRESH) == Err(RecvTimeoutError::Timeout) {
                // The stream reports a server that is away.
                Server::connect(&uri).iter().for_each(|server| server.report(&progress));
            }
        }));
        self._reporting = Some(alive);
    }
}
