//! What a cloud store makes of requests that are refused, lost or never answered.

use std::{
    collections::HashSet,
    pin::pin,
    sync::{
        Arc, Barrier, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
        mpsc,
    },
    time::Duration,
};

use super::{
    clouds::{Cloud, Request, Response},
    has_empty_scratch, holds, large, open,
};
use crate::{
    model::{ErrorKind, Result},
    store::{Created, Store},
};

pub(super) async fn check(cloud: &Cloud, uri: &str) {
    let store = open(uri).await;
    parts_go_as_many_at_once_as_chosen(cloud, &store).await;
    a_failed_upload_leaves_nothing(cloud, &store).await;
    the_next_writer_aborts_an_abandoned_upload(cloud, &store).await;
    a_lost_reply_is_no_conflict(cloud, &store).await;
    a_write_is_repeated_after_a_reset(cloud, &store).await;
    a_busy_store_is_asked_again(cloud, &store).await;
    a_request_that_never_ends_is_given_up(cloud, &store).await;
    an_error_shows_only_the_code_of_a_reply(cloud, &store).await;
}

async fn parts_go_as_many_at_once_as_chosen(cloud: &Cloud, store: &Store) {
    let (both, under_way) = (Barrier::new(2), AtomicUsize::new(0));
    cloud.intercept(move |request, pass| {
        if !request.sends_part() {
            return pass();
        } else if under_way.fetch_add(1, SeqCst) >= 2 {
            return Some(Response::error(400, "TooManyAtOnce"));
        } else if !request.sends_short_part() {
            both.wait();
        }
        pass().inspect(|_| _ = under_way.fetch_sub(1, SeqCst))
    });
    for (parts_at_once, parts) in [(2, 3), (1, 0)] {
        cloud.take_requests();
        let store = store.clone().with_multipart(parts_at_once);
        let created = store.create_data(&format!("in-{parts}-parts"), large(1)).await;
        assert_eq!(created.unwrap(), Created::Ours);
        assert_eq!(cloud.take_requests().into_iter().filter(Request::sends_part).count(), parts);
    }
}

async fn a_failed_upload_leaves_nothing(cloud: &Cloud, store: &Store) {
    for step in [Request::sends_short_part, Request::joins_parts, Request::places_parts] {
        cloud.refuse(step, Response::error(400, "Spoilt"));
        let error = store.create_data("failed", large(1)).await.unwrap_err();
        assert!(error.is_transient() && error.cause().contains("Spoilt"), "{error}");
        assert_eq!(store.size("failed").await.unwrap(), None);
        assert!(cloud.open_uploads() == 0 && has_empty_scratch(store).await);
    }
    cloud.mend();
    assert_eq!(store.create_data("failed", large(2)).await.unwrap(), Created::Ours);
    assert!(holds(store, "failed", &large(2)).await);
}

async fn the_next_writer_aborts_an_abandoned_upload(cloud: &Cloud, store: &Store) {
    let is_chosen = |request: &Request| request.sends_short_part() || request.method == "DELETE";
    cloud.refuse(is_chosen, Response::error(400, "Spoilt"));
    store.create_data("abandoned", large(1)).await.unwrap_err();
    let is_staged = !store.uploads.as_ref().unwrap().create_only;
    assert_eq!(cloud.open_uploads(), usize::from(is_staged));
    cloud.mend();
    store.clear_scratch().await.unwrap();
    assert!(cloud.open_uploads() == 0 && has_empty_scratch(store).await);
}

async fn a_lost_reply_is_no_conflict(cloud: &Cloud, store: &Store) {
    let seen = Mutex::new(HashSet::new());
    cloud.intercept(move |request, pass| {
        let is_last_step =
            request.joins_parts() || request.method == "PUT" && !request.target.contains('?');
        let is_lost = is_last_step && seen.lock().unwrap().insert(request.target.clone());
        pass().filter(|_| !is_lost)
    });
    for (path, content) in [("lost/small", "a".into()), ("lost/large", large(1))] {
        assert_eq!(store.create_data(path, content.clone()).await.unwrap(), Created::Ours);
        assert!(holds(store, path, &content).await);
    }
    store.raise("lost/small-pointer", "1".into(), |found| found != b"1").await.unwrap();
    assert!(cloud.open_uploads() == 0 && has_empty_scratch(store).await);
}

async fn a_write_is_repeated_after_a_reset(cloud: &Cloud, store: &Store) {
    for is_delivered in [false, true] {
        let reset_next_write = || {
            let is_due = AtomicBool::new(true);
            cloud.intercept(move |request, pass| {
                if request.method != "PUT" || !is_due.swap(false, SeqCst) {
                    return pass();
                } else if is_delivered {
                    pass();
                }
                Some(Response::reset())
            });
        };
        let path = format!("reset/{is_delivered}");
        for (content, created) in [("1", Created::Ours), ("2", Created::Taken)] {
            reset_next_write();
            assert_eq!(store.create(&path, content.into()).await.unwrap(), created);
        }
        reset_next_write();
        store.raise(&path, "3".into(), |found| found == b"1").await.unwrap();
        reset_next_write();
        let copy = format!("{path}-copy");
        store.copy_to_data(&path, &copy).await.unwrap();
        assert!(holds(store, &copy, &"3".into()).await);
    }
}

async fn a_busy_store_is_asked_again(cloud: &Cloud, store: &Store) {
    let count = AtomicUsize::new(0);
    cloud.intercept(move |_, pass| match count.fetch_add(1, SeqCst) % 3 {
        0 => Some(Response::error(503, "SlowDown")),
        1 => Some(Response::error(429, "TooManyRequests")),
        _ => pass(),
    });
    assert_eq!(store.create("busy/a", "a".into()).await.unwrap(), Created::Ours);
    assert_eq!(store.list("busy").await.unwrap(), ["a"]);
    store.delete("lost/small").await.unwrap();
    assert_eq!(store.size("lost/small").await.unwrap(), None);
}

async fn a_request_that_never_ends_is_given_up(cloud: &Cloud, store: &Store) {
    let errors = [
        unanswered(cloud, store.get("busy/a")).await.unwrap_err(),
        unanswered(cloud, store.create("silent", "a".into())).await.unwrap_err(),
    ];
    for error in errors {
        assert!(error.is_transient() && error.cause().contains("no reply from"), "{error}");
    }
    assert_eq!(store.create("silent", "a".into()).await.unwrap(), Created::Ours);
}

/// Holds every request, and lets the clock leap from one deadline to the next meanwhile.
async fn unanswered<T>(cloud: &Cloud, call: impl Future<Output = Result<T>>) -> Result<T> {
    let (release, released) = mpsc::channel::<()>();
    let (released, arrived) = (Mutex::new(released), Arc::new(tokio::sync::Notify::new()));
    let arrival = arrived.clone();
    cloud.intercept(move |_, _| {
        arrival.notify_one();
        let _ = released.lock().unwrap().recv();
        None
    });
    let mut call = pin!(call);
    tokio::select! {
        _ = &mut call => panic!("it ended without a request"),
        () = arrived.notified() => tokio::time::pause(),
    }
    let outcome = tokio::time::timeout(Duration::from_secs(600), call).await;
    tokio::time::resume();
    drop(release);
    cloud.mend();
    outcome.expect("a deadline")
}

async fn an_error_shows_only_the_code_of_a_reply(cloud: &Cloud, store: &Store) {
    let body = "<Error><Code>AccessDenied</Code><Token>hunter</Token></Error>";
    cloud.refuse(|_| true, Response::new(403, body));
    let path = "<Code>NoSuchBucket<";
    let errors = [
        store.get(path).await.unwrap_err(),
        store.size(path).await.unwrap_err(),
        store.list(path).await.unwrap_err(),
        store.create(path, "a".into()).await.unwrap_err(),
        store.copy_to_data("busy/a", path).await.unwrap_err(),
    ];
    for error in errors {
        assert_eq!(error.kind(), ErrorKind::NeedsPerson, "{error}");
        assert!(error.cause().contains("HTTP 403") && !error.cause().contains("hunter"), "{error}");
    }
    assert!(!store.try_delete(path).await.unwrap());
}
