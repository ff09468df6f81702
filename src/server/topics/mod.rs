//! `/topics`: those of the cluster that `--kafka-uri` names.

#[cfg(not(feature = "kafka"))]
mod absent;
#[cfg(feature = "kafka")]
mod handlers;
#[cfg(feature = "kafka")]
mod requests;
#[cfg(feature = "kafka")]
mod usage;

use axum::http::Method;

use super::{
    Service,
    http::{Code, Operation, Routes},
};
#[cfg(feature = "kafka")]
pub(super) use crate::kafka::admin::Admin;
#[cfg(not(feature = "kafka"))]
pub(super) use absent::Admin;
#[cfg(not(feature = "kafka"))]
use absent::{refuse as create, refuse as delete, refuse as get, refuse as list};
#[cfg(feature = "kafka")]
use handlers::{create, delete, get, list};

const NO_CLUSTER: Code = Code::bad_request("ErrKafkaNotConfigured");

pub(super) fn routes(routes: Routes<Service>) -> Routes<Service> {
    let all = |method, summary| Operation::new(method, "/topics", summary);
    let one = |method, summary| Operation::new(method, "/topics/{name}", summary);
    routes
        .add(all(Method::POST, "Create Kafka topics, and wait until they are ready"), create)
        .add(all(Method::GET, "List the Kafka topics"), list)
        .add(one(Method::GET, "Show a Kafka topic"), get)
        .add(one(Method::DELETE, "Delete a Kafka topic that no feed uses"), delete)
}
