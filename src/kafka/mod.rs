//! What the Kafka source and sink share: clients, their errors, and what our messages carry.

#[cfg_attr(not(feature = "server"), allow(dead_code, unused_imports))]
pub(crate) mod admin;
mod client;
mod headers;
mod http;
mod oauth;
pub(crate) mod stamp;

pub(crate) use client::{Context, client_config, create, reach};
pub(crate) use headers::headers_of;
pub(crate) use http::Http;
