//! One partition's messages, from an offset on. It has a client of its own, outside any group's
//! assignment, so that it can be read at its own pace.

use std::{mem, time::Duration};

use rdkafka::{
    Message as _, Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer},
    error::{KafkaError, RDKafkaErrorCode as Code},
};

use super::{
    KafkaSource,
    message::{Message, OwnedMessage},
    topics::consumer_config,
};
use crate::{
    kafka::{Context, create, headers_of},
    lake::Partition,
    model::{Error, Result},
};

const MIN_QUEUE_BYTES: u64 = 1 << 20;
const MAX_QUEUE_BYTES: u64 = 16 << 20;

pub(super) struct Input {
    client: BaseConsumer<Context>,
    partition: Partition,
    head: OwnedMessage,
    has_head: bool,
    /// No message before it is still to be taken.
    next_offset: i64,
    /// Where reading ends, if it does.
    end: Option<i64>,
    is_at_end: bool,
}

impl Input {
    pub(super) fn open(
        source: &KafkaSource,
        (number, partition, offset): (usize, &Partition, i64),
        is_bounded: bool,
        memory: u64,
    ) -> Result<Self> {
        let bounds = source.topics.bounds(partition)?;
        if offset < bounds.start {
            return Err(out_of_range(partition, offset));
        }
        let queue = memory.clamp(MIN_QUEUE_BYTES, MAX_QUEUE_BYTES);
        let mut config = consumer_config(&source.uri);
        config
            .set("auto.offset.reset", "error")
            .set("enable.partition.eof", "true")
            .set("check.crcs", "true")
            .set("queued.max.messages.kbytes", (queue / 1024).to_string())
            .set("max.partition.fetch.bytes", (queue / 4).to_string())
            // The broker may keep a fetch waiting that long, and the end is seen only after it.
            .set("fetch.wait.max.ms", "100")
            .set("fetch.queue.backoff.ms", "5");
        let client: BaseConsumer<Context> = create(&config, Context::new(&source.uri.cluster))?;
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(&partition.topic, partition.partition, Offset::Offset(offset))
            .and_then(|()| client.assign(&list))
            .map_err(|error| client.context().failure(&format!("read {partition}"), &error))?;
        Ok(Self {
            client,
            partition: partition.clone(),
            head: OwnedMessage { input: number, ..OwnedMessage::default() },
            has_head: false,
            next_offset: offset,
            end: is_bounded.then_some(bounds.end),
            is_at_end: false,
        })
    }

    /// Its next message, which stays so until it is taken.
    pub(super) fn fill(&mut self, patience: Duration) -> Result<Option<Message<'_>>> {
        if !self.has_head && !self.has_ended() {
            self.poll(patience)?;
        }
        Ok(self.has_head.then(|| self.head.get()))
    }

    fn poll(&mut self, patience: Duration) -> Result<()> {
        let message = match self.client.poll(patience) {
            None => return Ok(()),
            Some(Ok(message)) => message,
            Some(Err(KafkaError::PartitionEOF(_))) => {
                let list = self.client.position().unwrap_or_default();
                if let Some(Offset::Offset(offset)) = list.elements().first().map(|it| it.offset())
                {
                    self.next_offset = self.next_offset.max(offset);
                }
                self.is_at_end = true;
                return Ok(());
            }
            Some(Err(error)) => return self.judge(&error),
        };
        self.next_offset = message.offset();
        self.is_at_end = self.end.is_some_and(|end| message.offset() >= end);
        self.has_head = !self.is_at_end;
        let OwnedMessage { offset, millis, parts, .. } = &mut self.head;
        *offset = message.offset();
        *millis = message.timestamp().to_millis().and_then(|it| it.try_into().ok()).unwrap_or(0);
        parts.clear();
        Message::write_part(parts, message.payload());
        Message::write_part(parts, message.key());
        for header in headers_of(&message) {
            Message::write_part(parts, Some(header.key.as_bytes()));
            Message::write_part(parts, header.value);
        }
        Ok(())
    }

    /// The client goes on after any error, even past messages that it could not unpack. So only
    /// the loss of one broker, which it mends by itself, is let pass.
    fn judge(&self, error: &KafkaError) -> Result<()> {
        match error.rdkafka_error_code() {
            Some(Code::BrokerTransportFailure | Code::Resolve) => Ok(()),
            Some(Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::LogTruncation) => {
                Err(out_of_range(&self.partition, self.next_offset))
            }
            _ => {
                let doing = format!("read {} at offset {}", self.partition, self.next_offset);
                Err(self.client.context().failure(&doing, error))
            }
        }
    }

    /// Swaps the next message, which must be at hand, with a buffer to fill again.
    pub(super) fn take(&mut self, into: &mut OwnedMessage) {
        into.input = self.head.input;
        mem::swap(into, &mut self.head);
        (self.has_head, self.next_offset) = (false, into.offset + 1);
    }

    pub(super) fn next_offset(&self) -> i64 {
        self.next_offset
    }

    /// Whether it has nothing more for now.
    pub(super) fn is_at_end(&self) -> bool {
        self.is_at_end
    }

    pub(super) fn has_ended(&self) -> bool {
        self.is_at_end && self.end.is_some()
    }
}

fn out_of_range(partition: &Partition, offset: i64) -> Error {
    Error::needs_person(
        format!("{partition} no longer has offset {offset}, from which this feed goes on"),
        "retention has deleted it, or the topic has been made again; start a new feed into an \
         empty sink, and keep the topic's messages for longer",
    )
}
