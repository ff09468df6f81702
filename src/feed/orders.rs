//! What people ask of a feed that exists: to read tables afresh, or to go on from elsewhere.

use std::sync::Arc;

use tokio::runtime::Handle;

use super::Feed;
use crate::{
    config::{SinkUri, TableFilter},
    lake::{self, Journal, Request, Resumption, WriterId},
    model::{Error, Result, TableName},
    redo,
    sink::mysql::Target,
    source::{
        Kind, Scope,
        binlog::{Leap, Outlook, State},
    },
};

/// What one life of a feed is to commit to, in place of streaming.
#[derive(Default)]
pub(super) struct Orders<'a> {
    pub(super) leap: Option<Leap>,
    /// Lists of rules for tables to read afresh.
    pub(super) rereads: Vec<&'a [String]>,
    /// For the position to name.
    pub(super) requests: Vec<String>,
    pub(super) approve: Option<&'a Approve>,
}

/// Sees what a rebind would do, before anything is written. An error calls it off.
pub(crate) type Approve = dyn Fn(&Proposal) -> Result<()> + Send + Sync;

pub(crate) struct Proposal {
    pub(crate) outlook: Outlook,
    pub(crate) changes_settings: bool,
    pub(crate) leaves_redo_log: bool,
}

pub(super) struct Rebind {
    leap: Leap,
    approve: Box<Approve>,
}

impl Feed {
    /// Only a server has tables to read, and only as they are now.
    pub(super) fn takes_requests(&self) -> bool {
        self.job.reads_server()
            && self.job.target_ts.is_none_or(|target| target.instant() > jiff::Timestamp::now())
    }

    /// Moves the feed to the job's source and start, and exports no row.
    pub(crate) fn rebind(mut self, is_same_data: bool, approve: Box<Approve>) -> Result<()> {
        self.rebind = Some(Arc::new(Rebind { leap: Leap::Rebind { is_same_data }, approve }));
        self.run_alone()
    }

    /// Moves the feed past every transaction up to `to`, records the gap, and exports no row.
    #[cfg(feature = "server")]
    pub(crate) fn skip_ahead(mut self, to: crate::model::CommitTs) -> Result<()> {
        if !self.job.reads_server() {
            return Err(Error::usage(
                "only a feed that reads a MySQL or MariaDB server can skip ahead",
                "resume it where it is, or create a feed with a later start and another sink",
            ));
        }
        // A restore through a redo log knows only of gaps that await a snapshot.
        let leap = Leap::Ahead { to, reads_all: self.job.config.redo.is_some() };
        self.rebind = Some(Arc::new(Rebind { leap, approve: Box::new(|_| Ok(())) }));
        // Someone waits for the answer.
        self.job.config.error_stuck_duration = std::time::Duration::ZERO;
        self.run_alone()
    }

    /// Before it meets a request, a feed exports what it can of the binlog as it is then. So a
    /// gap is no longer than it has to be.
    pub(super) fn attempt(&self, writer: &mut WriterId) -> Result<()> {
        if let Some(Rebind { leap, approve }) = self.rebind.as_deref() {
            let orders =
                Orders { leap: Some(*leap), approve: Some(&**approve), ..Orders::default() };
            return self.live(writer, Some(&orders)).map(drop);
        }
        loop {
            let (followed, due) = (self.live(writer, None), self.inbox.waiting());
            match followed {
                Err(error) if !(due.is_empty() || error.is_transient() || self.was_stopped()) => {
                    // A target's error can name a row's key, which no log may hold.
                    let why = if !matches!(self.job.config.sink, SinkUri::Mysql(_)) {
                        error.cause()
                    } else {
                        "the feed is stuck"
                    };
                    tracing::warn!("{why}; turning to the resnapshot request");
                }
                Ok(_) if !(due.is_empty() || self.was_stopped()) => {}
                ended => return ended.map(drop),
            }
            let orders = self.orders_for(&due);
            if !self.live(writer, Some(&orders))? {
                return Ok(());
            }
            self.runtime.block_on(self.inbox.remove(orders.requests));
        }
    }

    pub(super) fn orders_for<'a>(&self, due: &'a [Request]) -> Orders<'a> {
        Orders {
            leap: due.iter().any(|request| request.tables.is_none()).then_some(Leap::Resnapshot),
            rereads: due.iter().filter_map(|request| request.tables.as_deref()).collect(),
            requests: self.inbox.met_with(due),
            approve: None,
        }
    }
}

/// Leaves a request at a feed's sink. Returns the tables that it names, if the sink can tell.
pub(crate) fn ask(
    request: &Request,
    (sink, changefeed_id): (&SinkUri, &str),
    runtime: &Handle,
) -> Result<Option<Vec<TableName>>> {
    let tables_at = |last: Option<Resumption>| match last {
        Some(_) => tables_of(request, last, sink),
        None => Err(Error::usage(
            format!("{sink} has no changefeed {changefeed_id}"),
            "give --changefeed-id as `lakefeed run` has it",
        )),
    };
    match sink {
        SinkUri::Store(uri) => runtime.block_on(async {
            let store = lake::open_store(uri).await?;
            let head = Journal::whole(&store).await?.head;
            let tables = tables_of(request, head.resumption(&store).await?, sink)?;
            request.leave_in(&store).await.map(|()| tables)
        }),
        SinkUri::Mysql(config) => {
            let target = Target::open(config, changefeed_id)?;
            let tables = tables_at(target.resumption())?;
            target.requests().leave(request).map(|()| tables)
        }
        #[cfg(feature = "kafka")]
        SinkUri::Kafka(config) => {
            let target = crate::sink::kafka::Target::open(config, changefeed_id, runtime)?;
            let tables = tables_at(target.resumption())?;
            target.requests().leave(request).map(|()| tables)
        }
        #[cfg(not(feature = "kafka"))]
        SinkUri::Kafka(_) => Err(Error::internal("Kafka is not built")),
    }
}

/// Gives up the lake's lost manifests, unless it would refuse the request that makes up for them.
pub(crate) async fn write_off(request: &Request, sink: &SinkUri) -> Result<Vec<String>> {
    let SinkUri::Store(uri) = sink else {
        let cause = format!("{sink} is no lake, and only a lake has manifests");
        return Err(Error::usage(cause, "leave out --accept-lost-manifests"));
    };
    let store = lake::open_store(uri).await?;
    let head = Journal::whole(&store).await?.head;
    tables_of(request, head.resumption(&store).await?, sink)?;
    lake::write_off(&store).await
}

fn tables_of(
    request: &Request,
    last: Option<Resumption>,
    sink: &SinkUri,
) -> Result<Option<Vec<TableName>>> {
    // While a sink is fed from a redo log, only the log has the source's position.
    let Ok(Some(Resumption { settings, position })) = redo::hand_back(last, sink) else {
        return Ok(None);
    };
    if Kind::of(&position.state) != Some(Kind::Binlog) {
        return Err(Error::usage(
            format!("{sink} is not fed from a binlog, so there is no table to read"),
            "give --storage the sink of the feed that reads the server; or move this feed to a \
             server with `lakefeed rebind`",
        ));
    }
    let (state, scope) = (State::restore(&position)?, Scope::new(&settings.selection)?);
    let Some(rules) = &request.tables else { return Ok(None) };
    let named = |rules: &[String]| {
        let filter = TableFilter::new(rules, settings.selection.case_sensitive)?;
        Ok::<_, Error>(state.tables().named_by(&filter, &scope))
    };
    let singly = rules.iter().filter(|rule| !rule.starts_with('!')).map(std::slice::from_ref);
    for rules in singly.chain([&rules[..]]) {
        if named(rules)?.is_empty() {
            return Err(Error::usage(
                format!("the feed exports no table that matches {}", rules.join(", ")),
                "correct --tables; `lakefeed inspect` lists a lake's tables",
            ));
        }
    }
    named(rules).map(Some)
}
