//! TiCDC's OpenAPI v2, under `/api/v2`.

mod changefeeds;
mod node;
mod replies;
mod requests;

use axum::http::Method;

use super::{
    Service,
    http::{Operation, Routes},
};

pub(super) fn routes(routes: Routes<Service>) -> Routes<Service> {
    use changefeeds::{create, info, list, pause, remove, resume, status, synced, update};
    let [get, post, put, delete] = [Method::GET, Method::POST, Method::PUT, Method::DELETE]
        .map(|method| move |path, summary| Operation::new(method.clone(), path, summary));
    routes
        .add(post("/api/v2/changefeeds", "Check a feed's ends, and start it"), create)
        .add(get("/api/v2/changefeeds", "List a namespace's feeds"), list)
        .add(get("/api/v2/changefeeds/{id}", "Show a feed"), info)
        .add(put("/api/v2/changefeeds/{id}", "Change a feed that is not running"), update)
        .add(
            delete("/api/v2/changefeeds/{id}", "Remove a feed, and leave its sink as it is"),
            remove,
        )
        .add(get("/api/v2/changefeeds/{id}/meta_info", "Show a feed"), info)
        .add(
            post("/api/v2/changefeeds/{id}/pause", "Publish what a feed has read, and stop it"),
            pause,
        )
        .add(post("/api/v2/changefeeds/{id}/resume", "Start a feed again"), resume)
        .add(get("/api/v2/changefeeds/{id}/status", "Show a feed's state and last errors"), status)
        .add(
            get(
                "/api/v2/changefeeds/{id}/synced",
                "Tell whether a feed has caught up with an idle source",
            ),
            synced,
        )
        .add(get("/api/v2/health", "Tell whether the server is serving"), node::health)
        .add(get("/api/v2/status", "Describe the server"), node::status)
        .add(post("/api/v2/log", "Set the log level"), node::set_log_level)
}
