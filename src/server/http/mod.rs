//! HTTP, with no knowledge of feeds: who may connect, how a route is declared, and how it fails.

mod error;
mod guard;
mod listener;
mod openapi;
mod routes;

pub(crate) use error::{ApiError, ApiResult, Code};
pub(crate) use listener::{ListenConfig, Listener};
pub(crate) use routes::{Input, Nothing, Operation, Route, Routes};
