//! A cluster, as one feed's destination.

use std::{collections::BTreeSet, fmt, sync::Arc};

use jiff::tz::TimeZone;
use tokio::runtime::Handle;

use super::{
    Requests,
    dispatch::Dispatch,
    ledger::{self, Ledger},
    link::Link,
    producer::Producer,
    registry::Registry,
    topics::Topics,
};
use crate::{
    config::{KafkaSink, Protocol, is_topic_name},
    format::queue::Codec,
    lake::{self, Resumption, WriterId},
    model::{CommitTs, Error, Mark, Result, TableSchema},
    store::Store,
};

/// Every method blocks. After an error, it must be opened anew.
pub(crate) struct Target {
    pub(super) link: Arc<Link>,
    pub(super) ledger: Ledger,
    /// Once it is claimed.
    pub(super) producer: Option<Producer>,
    pub(super) changefeed_id: String,
    has_checkpoint_topic: bool,
}

impl Target {
    /// It writes nothing, and disturbs no running writer.
    pub(crate) fn open(config: &KafkaSink, changefeed_id: &str, runtime: &Handle) -> Result<Self> {
        let identity = config.checkpoint_topic_of(changefeed_id);
        if !is_topic_name(&identity) {
            let cause = "the topic's name is too long to name a checkpoint topic after";
            return Err(Error::usage(cause, "give `checkpoint-topic` in the sink URI"));
        }
        let link = Arc::new(Link::new(config, identity, runtime)?);
        let partitions = link.partitions(&link.identity)?;
        let ledger =
            partitions.map(|count| require_fit(&link, count).and_then(|()| Ledger::peek(&link)));
        Ok(Self {
            ledger: ledger.transpose()?.unwrap_or_default(),
            link,
            producer: None,
            changefeed_id: changefeed_id.to_owned(),
            has_checkpoint_topic: partitions.is_some(),
        })
    }

    /// What stands in the way of any table. With `probes`, the store of large rows is written to.
    pub(crate) fn check(&self, probes: bool) -> Vec<Error> {
        let (link, config) = (&self.link, &self.link.config);
        let mut checks = vec![self.topics().check(&config.default_topic)];
        if !self.has_checkpoint_topic {
            checks.push(link.create_topic(&ledger::blueprint(link), true));
        }
        if let Protocol::Avro(_, registry) = &config.protocol {
            checks.push(link.wait_for(async { Registry::open(registry).await?.check().await }));
        }
        if let Some(uri) = config.claim_check.as_ref().map(|found| &found.store).filter(|_| probes)
        {
            checks.push(
                link.wait_for(async { lake::probe(uri, &lake::open_store(uri).await?).await }),
            );
        }
        checks.into_iter().filter_map(Result::err).collect()
    }

    pub(crate) fn check_tables(&self, tables: &[Arc<TableSchema>]) -> Result<Vec<Error>> {
        let (dispatch, codec) = (Dispatch::new(&self.link.config)?, self.codec(TimeZone::UTC));
        let misfits = tables.iter().filter_map(|table| {
            let fits = dispatch.partitioner(table).and_then(|_| codec.row_writer(table));
            fits.err().map(|error| error.at(&table.name))
        });
        let mut new = BTreeSet::from_iter(tables.iter().map(|table| dispatch.topic(&table.name)));
        new.retain(|name| !self.ledger.topics.contains_key(name));
        new.remove(&self.link.config.default_topic);
        let topics = self.topics();
        Ok(misfits.chain(new.iter().filter_map(|name| topics.check(name).err())).collect())
    }

    /// Fences every earlier writer.
    pub(crate) fn claim(&mut self, writer: &mut WriterId) -> Result<()> {
        if writer.has_claimed() && self.ledger.writer.as_deref() != Some(writer.token()) {
            return Err(Error::needs_person(
                format!("another lakefeed has taken over {self}, or its checkpoint topic has gone"),
                "run only one feed with this topic and --changefeed-id; nothing is lost or doubled",
            ));
        }
        let link = &self.link;
        link.find_or_create(&ledger::blueprint(link))?;
        let limit = self.topics().get(&link.config.default_topic)?.max_message_bytes;
        let producer = self.producer.insert(Producer::fencing(link, limit)?);
        self.ledger = Ledger::claim(link, producer, writer.token())?;
        writer.note_claim();
        Ok(())
    }

    pub(crate) fn resumption(&self) -> Option<Resumption> {
        self.ledger.state.resumption.clone()
    }

    /// They are all that is ever beyond the position.
    pub(crate) fn marks(&self) -> &[Mark] {
        &self.ledger.state.marks
    }

    pub(crate) fn highest_ts(&self) -> Option<CommitTs> {
        self.marks().iter().map(|mark| mark.ts).max()
    }

    /// The source goes on from elsewhere, and repeats none. It counts from the next commit.
    pub(crate) fn forget_marks(&mut self) {
        self.ledger.state.marks.clear();
    }

    pub(crate) fn requests(&self) -> Requests {
        Requests(self.link.clone())
    }

    pub(super) fn topics(&self) -> Topics {
        Topics::new(self.link.clone(), self.ledger.topics.clone())
    }

    pub(super) fn codec(&self, zone: TimeZone) -> Codec {
        Codec {
            protocol: self.link.config.protocol.clone(),
            zone,
            feed: self.changefeed_id.clone(),
        }
    }

    pub(super) fn claim_check_store(&self) -> Result<Option<Store>> {
        let claim_check = self.link.config.claim_check.as_ref();
        claim_check.map(|found| self.link.wait_for(lake::open_store(&found.store))).transpose()
    }
}

/// Under any other policy, retention would one day delete the checkpoint.
fn require_fit(link: &Link, partitions: u32) -> Result<()> {
    let policy = link.setting(&link.identity, "cleanup.policy")?;
    if partitions >= ledger::blueprint(link).partitions && policy.is_none_or(|p| p == "compact") {
        return Ok(());
    }
    Err(Error::needs_person(
        format!("the topic {} cannot hold a checkpoint", link.identity),
        "give it two partitions and cleanup.policy=compact, or name another in `checkpoint-topic`",
    ))
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.link.config.fmt(f)
    }
}
