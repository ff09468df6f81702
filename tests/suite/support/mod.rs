//! What the suites share: real servers, the built binary, and a reader of lakes that owes nothing
//! to the product's code.
//!
//! ```ignore
//! let (server, lake) = (Server::start(flavor, &[]), Lake::local());
//! let feed = Feed::new(&server, &lake).without_snapshot();
//! feed.catch_up();
//! server.sql("CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY); INSERT INTO d.t VALUES (1)");
//! feed.catch_up();
//! assert_eq!(lake.checked().lines("d.t"), [r#""I","t","d",1"#]);
//! lake.checked().assert_matches(&server, "d.t");
//! ```

#[cfg(feature = "server")]
mod browser;
mod changes;
pub mod clouds;
mod contents;
mod counting;
pub mod engines;
mod feed;
mod gate;
#[cfg(feature = "kafka")]
pub mod kafka;
mod lake;
mod oracle;
mod pages;
mod parquet;
mod process;
mod proxy;
mod replication;
pub mod server;
#[cfg(feature = "server")]
pub mod service;
mod site;

#[cfg(feature = "server")]
pub use browser::Browser;
pub use changes::{Change, Op, Row};
pub use clouds::Cloud;
pub use contents::{Contents, DataFile, SchemaFile};
pub use feed::{Feed, source_uri};
pub use gate::Gate;
pub use lake::Lake;
pub use pages::{Block, Page, in_repository};
pub use parquet::open_parquet;
pub use process::{Outcome, Running, lakefeed, shell, wait_until};
pub use proxy::Proxy;
pub use server::{Flavor, Server, on_each_server, on_servers};
pub use site::Site;
