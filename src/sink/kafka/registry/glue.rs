//! AWS Glue Schema Registry.

use std::time::Duration;

use aws_config::{Region, timeout::TimeoutConfig};
use aws_sdk_glue::{
    error::{ProvideErrorMetadata, SdkError},
    types::{Compatibility, DataFormat, RegistryId, SchemaId, SchemaVersionStatus as Status},
};

use super::INCOMPATIBLE;
use crate::{
    config::GlueRegistry,
    model::{Error, Result, root_cause},
    store::aws_credentials,
};

/// The header's version, and that what follows is not compressed.
const MAGIC: [u8; 2] = [3, 0];
const NOT_FOUND: &str = "EntityNotFoundException";
/// How often, and how many times, Glue is asked whether it has checked a new version.
const POLL: (Duration, u32) = (Duration::from_millis(500), 60);

pub(in crate::sink::kafka) struct Client {
    sdk: aws_sdk_glue::Client,
    registry: String,
}

impl Client {
    pub(super) async fn new(config: &GlueRegistry) -> Self {
        let region = Region::new(config.region.clone());
        let timeouts = TimeoutConfig::builder().operation_attempt_timeout(Duration::from_secs(30));
        let mut loader = aws_config::from_env()
            .credentials_provider(aws_credentials(&config.account, &region).await)
            .region(region)
            .timeout_config(timeouts.build());
        if let Some(endpoint) = &config.endpoint {
            loader = loader.endpoint_url(endpoint);
        }
        Self { sdk: aws_sdk_glue::Client::new(&loader.load().await), registry: config.name.clone() }
    }

    fn registry_id(&self) -> RegistryId {
        RegistryId::builder().registry_name(&self.registry).build()
    }

    pub(super) async fn check(&self) -> Result<()> {
        let found = self.sdk.get_registry().registry_id(self.registry_id()).send().await;
        found.map(drop).map_err(|error| self.failure(&error))
    }

    pub(super) async fn register(&self, name: &str, schema: &str) -> Result<Vec<u8>> {
        let (id, mut status) = self.add_version(name, schema).await?;
        let id = id.unwrap_or_default();
        for _ in 0..POLL.1 {
            if status != Some(Status::Pending) {
                break;
            }
            tokio::time::sleep(POLL.0).await;
            let version = self.sdk.get_schema_version().schema_version_id(&id).send().await;
            status = version.map_err(|error| self.failure(&error))?.status;
        }
        let cause = |what: &str| format!("Glue {what} a new version of the schema {name}");
        match (status, uuid::Uuid::parse_str(&id)) {
            (Some(Status::Available), Ok(id)) => Ok([&MAGIC[..], id.as_bytes()].concat()),
            (Some(Status::Failure), _) => Err(Error::needs_person(cause("refuses"), INCOMPATIBLE)),
            _ => Err(Error::transient(cause("has not accepted"), "try again later")),
        }
    }

    async fn add_version(
        &self,
        name: &str,
        schema: &str,
    ) -> Result<(Option<String>, Option<Status>)> {
        let id = SchemaId::builder().registry_name(&self.registry).schema_name(name).build();
        let request = self.sdk.register_schema_version().schema_id(id).schema_definition(schema);
        match request.send().await {
            Ok(added) => return Ok((added.schema_version_id, added.status)),
            Err(error) if error.code() == Some(NOT_FOUND) => {}
            Err(error) => return Err(self.failure(&error)),
        }
        let request = self.sdk.create_schema().registry_id(self.registry_id()).schema_name(name);
        let request = request.data_format(DataFormat::Avro).compatibility(Compatibility::None);
        let created = request.schema_definition(schema).send().await;
        let created = created.map_err(|error| self.failure(&error))?;
        Ok((created.schema_version_id, created.schema_version_status))
    }

    /// Glue's own message is left out: one about a signature can echo a session token.
    fn failure<E>(&self, error: &SdkError<E>) -> Error
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let why = error.code().map_or_else(|| root_cause(error), str::to_owned);
        let cause = format!("the Glue registry {}: {why}", self.registry);
        let remedy = match error.code() {
            Some(NOT_FOUND) => "create the registry, or correct `registry-name` and `region`",
            Some("AccessDeniedException") => "allow the actions that docs/kafka-sink.md lists",
            Some("ResourceNumberLimitExceededException") => "raise that quota of Glue's",
            Some("InvalidInputException") => {
                "check `registry-name`; Glue also takes no schema past 170,000 characters"
            }
            _ => return Error::transient(cause, "check `region`, the network and the credentials"),
        };
        Error::needs_person(cause, remedy)
    }
}
