//! A message's headers. `rdkafka` panics on a name that is not UTF-8, which brokers let through,
//! and has no other way to them.

use std::{
    cell::Cell,
    panic::{self, AssertUnwindSafe},
    sync::Once,
};

use rdkafka::message::{BorrowedMessage, Header, Headers, Message};

/// Stands for a header that cannot be read.
const UNREADABLE: Header<'_, &[u8]> = Header { key: "\u{fffd}", value: None };

thread_local! {
    static EXPECTS_PANIC: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn headers_of<'a>(
    message: &'a BorrowedMessage<'_>,
) -> impl Iterator<Item = Header<'a, &'a [u8]>> {
    message.headers().into_iter().flat_map(|headers| {
        (0..headers.count()).map(|at| unless_it_panics(|| headers.get(at)).unwrap_or(UNREADABLE))
    })
}

/// Nothing is printed of the panic.
fn unless_it_panics<T>(work: impl FnOnce() -> T) -> Option<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !EXPECTS_PANIC.get() {
                report(panic);
            }
        }));
    });
    EXPECTS_PANIC.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    EXPECTS_PANIC.set(false);
    outcome.ok()
}
