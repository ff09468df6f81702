//! Joins a source to a sink. The source has a thread, rows are decoded, filtered and prepared on
//! worker threads, and the sink gets every item in the order in which it was sent.

use std::{
    sync::{Arc, Mutex, mpsc as threads},
    thread,
};

use futures::{StreamExt, stream};
use tokio::{
    runtime::Handle,
    sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot},
};

use super::Feed;
use crate::{
    model::{Error, Flag, Item, Outlet, RawRows, Result, in_current_span, lock},
    sink::{Prepare, Sink},
};

/// Enough to keep the workers busy; more would only push rows out of the caches.
const MAX_RAW_BYTES_PER_WORKER: u64 = 2 << 20;
const MAX_ITEMS: usize = 256;

type RawItem = Item<Box<dyn RawRows>>;

/// An item's place in the order. Its rows count against the budget until the sink takes it.
struct Slot<P> {
    item: oneshot::Receiver<Result<Item<P>>>,
    _budget: Option<OwnedSemaphorePermit>,
}

struct Work<P> {
    item: RawItem,
    done: oneshot::Sender<Result<Item<P>>>,
}

fn process<P: Prepare>(preparer: &P, item: RawItem) -> Result<Item<P::Prepared>> {
    // It frees the raw rows before the batches are prepared.
    let decode = |rows: Box<dyn RawRows>| rows.decode();
    Ok(match item {
        Item::Rows(rows, origins) => Item::Rows(preparer.prepare_owned(decode(rows)?), origins),
        Item::SnapshotRows(rows) => Item::SnapshotRows(preparer.prepare_snapshot(decode(rows)?)),
        Item::Schema(change, origins) => Item::Schema(change, origins),
        Item::SnapshotBegan(version) => Item::SnapshotBegan(version),
        Item::SnapshotEnded(table, mark) => Item::SnapshotEnded(table, mark),
        Item::Position(position) => Item::Position(position),
        Item::Mark(mark) => Item::Mark(mark),
    })
}

struct Entrance<'a, P: Prepare> {
    preparer: &'a P,
    runtime: &'a Handle,
    stop: Option<&'a Flag>,
    budget: Arc<Semaphore>,
    budget_bytes: usize,
    slots: mpsc::Sender<Slot<P::Prepared>>,
    work: threads::Sender<Work<P::Prepared>>,
}

impl<P: Prepare> Outlet for Entrance<'_, P> {
    fn send(&self, item: RawItem) -> Result<()> {
        let gone = || Error::internal("the sink ended before the source");
        let (done, result) = oneshot::channel();
        let budget = match &item {
            Item::Rows(rows, _) | Item::SnapshotRows(rows) => {
                // An item larger than the budget travels alone.
                let bytes = rows.bytes().min(self.budget_bytes) as u32;
                let permit = self.runtime.block_on(self.budget.clone().acquire_many_owned(bytes));
                self.work.send(Work { item, done }).map_err(|_| gone())?;
                permit.ok()
            }
            _ => {
                done.send(process(self.preparer, item)).map_err(|_| gone())?;
                None
            }
        };
        self.slots.blocking_send(Slot { item: result, _budget: budget }).map_err(|_| gone())
    }

    fn wants_to_stop(&self) -> bool {
        self.slots.is_closed() || self.stop.is_some_and(Flag::is_raised)
    }
}

/// glibc hands free memory back once there is twice as much as the largest block that it has
/// freed: see mallopt(3). That would be after every chunk, at a page fault for each 4 KiB.
fn keep_freed_buffers() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(2 << 20)));
}

impl Feed {
    /// Returns once the source has ended and the sink has made its items durable.
    pub(super) fn pipe<S: Sink>(
        &self,
        sink: S,
        stop: Option<&Flag>,
        source: impl FnOnce(&dyn Outlet) -> Result<()> + Send,
    ) -> Result<S::Outcome> {
        keep_freed_buffers();
        let config = &self.job.config;
        let preparer = sink.preparer();
        let (slots, mut ordered) = mpsc::channel(MAX_ITEMS);
        let (work, queue) = threads::channel();
        let queue = Mutex::new(queue);
        // Rows grow several times over as they are decoded and encoded.
        let budget_bytes = (config.memory_quota / 64)
            .min(MAX_RAW_BYTES_PER_WORKER * config.threads as u64)
            as usize;
        let budget = Arc::new(Semaphore::new(budget_bytes));
        let entrance = Entrance {
            preparer: &*preparer,
            runtime: &self.runtime,
            stop,
            budget,
            budget_bytes,
            slots,
            work,
        };

        thread::scope(|scope| {
            for _ in 0..config.threads {
                scope.spawn(in_current_span(|| {
                    let next = || lock(&queue).recv();
                    while let Ok(Work { item, done }) = next() {
                        // No one is listening once the sink has failed.
                        let _ = done.send(process(&*preparer, item));
                    }
                }));
            }
            let source = scope.spawn(in_current_span(move || {
                let ended = source(&entrance);
                // The sink hears of it too, lest it take a failure for the end of its input.
                if let Err(error) = &ended {
                    let (done, item) = oneshot::channel();
                    let _ = done.send(Err(error.clone()));
                    let _ = entrance.slots.blocking_send(Slot { item, _budget: None });
                }
                ended
            }));
            let items = stream::poll_fn(move |context| ordered.poll_recv(context)).then(
                async |slot: Slot<_>| {
                    let Slot { item, _budget } = slot;
                    item.await.unwrap_or_else(|_| Err(Error::internal("a worker thread failed")))
                },
            );
            let outcome = self.runtime.block_on(sink.consume(Box::pin(items)));
            self.progress.buffered_bytes.set(0);
            let ended = source.join().map_err(|_| Error::internal("the source thread failed"))?;
            outcome.and_then(|outcome| ended.map(|()| outcome))
        })
    }
}
