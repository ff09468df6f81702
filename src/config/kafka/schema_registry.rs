//! Where the schemas of Avro messages are kept.

use crate::{
    config::{
        S3Uri, Secret, glue::is_region, plain_address, settings::Settings,
        store_uri::admit_aws_endpoint, uri,
    },
    model::{Error, Result},
};

const GLUE: &str = "sink.kafka-config.glue-schema-registry-config";

#[derive(Clone, Debug)]
pub(crate) enum SchemaRegistry {
    /// Any with Confluent's API. An account is a user and a password.
    Confluent { url: String, account: Option<(String, Secret)> },
    #[cfg_attr(not(feature = "glue"), allow(dead_code))]
    Glue(Box<GlueRegistry>),
}

#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "glue"), allow(dead_code))]
pub(crate) struct GlueRegistry {
    pub(crate) name: String,
    pub(crate) region: String,
    pub(crate) endpoint: Option<String>,
    /// Only its keys count, if it has any.
    pub(crate) account: S3Uri,
}

impl SchemaRegistry {
    pub(super) fn load(given: &mut Settings) -> Result<Self> {
        match (given.take_text("sink.schema-registry"), given.has_table(GLUE)) {
            (Some(url), false) => confluent(&url).ok_or_else(|| {
                let remedy = "write http://host:8081, or https://user:password@host";
                Error::usage("`schema-registry` has the wrong form", remedy)
            }),
            (None, true) => Ok(Self::Glue(glue(given)?.into())),
            _ => Err(Error::usage(
                "Avro needs a schema registry, and only one",
                format!("give either `schema-registry` or [{GLUE}]"),
            )),
        }
    }
}

fn confluent(text: &str) -> Option<SchemaRegistry> {
    let mut url = url::Url::parse(text).ok()?;
    let user = uri::decode(url.username()).ok()?;
    let password = Secret::new(uri::decode(url.password().unwrap_or_default()).ok()?);
    url.set_password(None).and(url.set_username("")).ok()?;
    let account = (!user.is_empty()).then_some((user, password));
    Some(SchemaRegistry::Confluent { url: plain_address(url.as_str())?, account })
}

fn glue(given: &mut Settings) -> Result<GlueRegistry> {
    if !cfg!(feature = "glue") {
        return Err(Error::usage(
            format!("[{GLUE}] is set, but this lakefeed was built without the feature `glue`"),
            "use `schema-registry`, or build lakefeed with its default features",
        ));
    }
    let mut key = |name| given.take_text(&format!("{GLUE}.{name}"));
    let wrong =
        |what: &str| Error::usage(format!("[{GLUE}] is incomplete"), format!("give {what}"));
    let account = S3Uri {
        access_key: key("access-key"),
        secret_access_key: key("secret-access-key").map(Secret::new),
        session_token: key("token").map(Secret::new),
        ..S3Uri::default()
    };
    if account.access_key.is_some() != account.secret_access_key.is_some() {
        return Err(wrong("both `access-key` and `secret-access-key`, or neither"));
    }
    let address = |text: String| {
        plain_address(&text).ok_or_else(|| wrong("`endpoint` a plain http:// or https:// address"))
    };
    let endpoint = key("endpoint").map(address).transpose()?;
    if account.access_key.is_none() {
        admit_aws_endpoint(endpoint.as_deref())
            .map_err(|error| error.at(format_args!("[{GLUE}]")))?;
    }
    Ok(GlueRegistry {
        name: key("registry-name").ok_or_else(|| wrong("`registry-name`"))?,
        region: key("region")
            .filter(|region| is_region(region))
            .ok_or_else(|| wrong("`region` a code such as \"eu-west-1\""))?,
        endpoint,
        account,
    })
}
