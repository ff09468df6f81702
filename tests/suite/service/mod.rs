//! `lakefeed serve`, driven through its routes and through `lakefeed changefeed`.

mod dashboard;
mod demo;
