//! The page's files, which are part of the binary. They hold no data, so they need no token.

use axum::{
    Router,
    http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE},
    routing::get,
};

/// Nothing inline and nothing from elsewhere; and no script can turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const HTML: &str = "text/html; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

macro_rules! asset {
    ($name:literal, $kind:expr) => {
        (concat!("/dashboard/assets/", $name), $kind, include_str!(concat!("assets/", $name)))
    };
}

const FILES: [(&str, &str, &str); 13] = [
    ("/", HTML, include_str!("assets/index.html")),
    asset!("icon.svg", "image/svg+xml"),
    asset!("feed.css", STYLE),
    asset!("page.css", STYLE),
    asset!("address.js", SCRIPT),
    asset!("api.js", SCRIPT),
    asset!("charts.js", SCRIPT),
    asset!("dom.js", SCRIPT),
    asset!("feed.js", SCRIPT),
    asset!("format.js", SCRIPT),
    asset!("main.js", SCRIPT),
    asset!("notices.js", SCRIPT),
    asset!("tables.js", SCRIPT),
];

pub(in crate::server) fn page() -> Router {
    FILES.into_iter().fold(Router::new(), |router, (path, kind, text)| {
        router.route(path, get(([(CONTENT_TYPE, kind), (CONTENT_SECURITY_POLICY, POLICY)], text)))
    })
}
