//! The published OpenAPI document, held to the server by schemathesis.

use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use super::reading_the_sample;
use crate::support::{Flavor, Outcome, in_repository, on_servers};

on_servers!(the_server_keeps_to_its_openapi_document: schemathesis);
fn the_server_keeps_to_its_openapi_document(flavor: Flavor) {
    let setup = reading_the_sample();
    let service = setup.start();
    // The settings name them, so that not every request is about a feed that does not exist.
    for id in ["shop", "spare"] {
        service.create(json!({ "changefeed_id": id, "sink_uri": setup.allowed(id) })).json();
        service.wait_for_state(id, "finished");
    }

    let (mut schemathesis, scratch) =
        (Command::new(flavor.program("schemathesis")), TempDir::new().unwrap());
    schemathesis.arg("--config-file").arg(in_repository("tests/schemathesis.toml"));
    schemathesis
        .arg("run")
        .arg(in_repository("schemas/openapi.json"))
        .args(["--url", &service.url]);
    Outcome::of(schemathesis.current_dir(&scratch).env_remove("PYTHONDONTWRITEBYTECODE"))
        .succeeded();
    assert_eq!(service.info("shop")["id"], "shop");
    service.process.stop();
}
