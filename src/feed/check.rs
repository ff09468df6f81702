//! Tests both ends of a feed before anything is written.

use super::{
    Feed, Finding,
    destination::Unclaimed,
    redo::LogEnd,
    source::{Opened, Source, binlog::Steer, shaped::shape},
};
use crate::{
    catalog::glue,
    lake::Resumption,
    model::{ErrorKind, Result},
    redo,
    source::{
        Scope,
        binlog::{Leap, requests_met},
    },
    transform::Transform,
};

/// Both ends, open and found sound.
pub(super) struct Ends<'a> {
    /// Where to start if the destination turns out to have no feed yet.
    pub(super) source: Box<dyn Source + 'a>,
    pub(super) destination: Box<dyn Unclaimed>,
}

impl Feed {
    /// Only mistakes in the job itself are errors; all else is a finding.
    pub(crate) fn check(&self) -> Result<Vec<Finding>> {
        let catalog = self.runtime.block_on(glue::check(&self.job.config))?;
        let mut findings = Vec::from_iter(catalog.into_iter().map(Finding::Warning));
        #[cfg(feature = "kafka")]
        if let (crate::config::SourceUri::Kafka(uri), Ok(lake)) =
            (&self.job.source, self.job.config.sink.store())
        {
            findings.extend(self.check_worker(uri, lake)?);
            return Ok(findings);
        }
        let of_catalog = findings.len();
        self.open_ends(true, None, &mut findings)?;
        // A feed that cannot go on turns to the requests that wait for it.
        let leap = self.orders_for(&self.inbox.waiting()).leap;
        if leap.is_some() && has_problem(&findings) {
            findings.truncate(of_catalog);
            self.open_ends(true, leap, &mut findings)?;
        }
        Ok(findings)
    }

    /// A redo log stands in for the sink behind it.
    fn open_destination(
        &self,
        probes: bool,
        findings: &mut Vec<Finding>,
    ) -> Result<Box<dyn Unclaimed>> {
        match &self.job.config.redo {
            Some(config) => Ok(Box::new(LogEnd::open(self, config, probes, findings)?)),
            None => self.open_sink(probes, findings),
        }
    }

    /// Returns the ends unless a problem was found. One end's problem does not hide the other's.
    pub(super) fn open_ends(
        &self,
        probes: bool,
        leap: Option<Leap>,
        findings: &mut Vec<Finding>,
    ) -> Result<Option<Ends<'_>>> {
        let config = &self.job.config;
        let transform = Transform::new(&config.selection, &config.output, &config.mask_keys)?;
        let source = Opened::open(self, findings);
        let source = noted(source, findings)?;
        let destination = self.open_destination(probes, findings);
        let destination = noted(destination, findings)?;
        let (Some(source), Some(mut destination), false) =
            (source, destination, has_problem(findings))
        else {
            return Ok(None);
        };

        let source = hand_back(destination.peek(), leap, &config.sink).and_then(|mut last| {
            if let Some(mailbox) = destination.mailbox().filter(|_| self.takes_requests()) {
                let met = last.as_ref().map(|last| requests_met(&last.position));
                self.runtime.block_on(self.inbox.open(mailbox, met.unwrap_or_default()))?;
            }
            // Routes and masks hide from a sink what its tables were at the source.
            let is_plain = last.as_ref().is_some_and(|last| !last.settings.selection.reshapes());
            let at_sink = match leap {
                Some(Leap::Resnapshot | Leap::Rebind { is_same_data: false }) if is_plain => {
                    destination.living(self)?
                }
                _ => Vec::new(),
            };
            let steer = Steer { leap, at_sink, winds_up: self.inbox.has_news() };
            let source = source.place(&self.job, last.clone(), steer, findings)?;
            if let Some(last) = last.as_mut().filter(|_| leap.is_some()) {
                // Nothing is written under the stored masks any more, so their key may be lost.
                last.settings.selection.forget_masks_unless_keyed(&config.mask_keys);
            }
            let source = shape(source, &self.job, transform, last, findings)?;
            let tables = source.tables(&Scope::new(&config.selection)?);
            findings.extend(destination.check_tables(&tables)?);
            Ok(source)
        });
        let source = noted(source, findings)?.filter(|_| !has_problem(findings));
        Ok(source.map(|source| Ends { source, destination }))
    }
}

/// A rebind can do without the source's position, which a lost redo log takes with it.
pub(super) fn hand_back(
    last: Option<Resumption>,
    leap: Option<Leap>,
    sink: &dyn std::fmt::Display,
) -> Result<Option<Resumption>> {
    match (redo::hand_back(last.clone(), sink), leap) {
        (Err(_), Some(Leap::Rebind { .. })) => Ok(last),
        (found, _) => found,
    }
}

pub(super) fn noted<T>(result: Result<T>, findings: &mut Vec<Finding>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() != ErrorKind::Usage => {
            findings.push(Finding::Problem(error));
            Ok(None)
        }
        other => other.map(Some),
    }
}

fn has_problem(findings: &[Finding]) -> bool {
    findings.iter().any(|finding| matches!(finding, Finding::Problem(_)))
}
