//! What a cloud said when a request failed. `object_store` tells it only as text.

use object_store::client::HttpError;

use super::environment;
use crate::model::Error;

/// The answer to a request that was made without `object_store`'s clients.
#[derive(Debug, thiserror::Error)]
#[error("HTTP {status}")]
pub(in crate::store) struct Refusal {
    pub(in crate::store) status: u16,
    pub(in crate::store) code: Option<String>,
}

/// Of a reply's body only the code is kept: the rest can echo a token or a signature.
pub(in crate::store) struct Reply {
    /// `None` if no reply came.
    pub(in crate::store) status: Option<u16>,
    code: Option<String>,
    summary: String,
}

impl Reply {
    pub(in crate::store) fn of(error: &object_store::Error) -> Self {
        // The outer layers name the object, whose name could pass for a part of the reply.
        let outermost: &(dyn std::error::Error + 'static) = error;
        let causes = || std::iter::successors(Some(outermost), |error| error.source());
        let innermost = causes().last().unwrap_or(outermost);
        let text = innermost.to_string();
        let (status, code) = match (innermost.downcast_ref(), status_and_body(&text)) {
            (Some(Refusal { status, code }), _) => (*status, code.clone()),
            (None, Some((status, body))) => (status, code(body)),
            (None, None) => {
                let cause = text.lines().next().unwrap_or_default();
                let summary = match origin(&error.to_string()) {
                    Some(origin) => format!("no reply from {origin}: {cause}"),
                    // A URL that holds a SAS token is withheld.
                    None if causes().any(|e| e.is::<HttpError>()) => format!("no reply: {cause}"),
                    None => cause.to_owned(),
                };
                return Self { status: None, code: None, summary };
            }
        };
        let summary = match &code {
            Some(code) => format!("{code} (HTTP {status})"),
            None => format!("HTTP {status}"),
        };
        Self { status: Some(status), code, summary }
    }

    pub(in crate::store) fn code(&self) -> Option<&str> {
        self.code.as_deref()
    }

    pub(in crate::store) fn cause(&self, action: &str) -> String {
        format!("{action}: {}", self.summary)
    }

    /// Whether a 404 is about more than one object.
    pub(in crate::store) fn lacks_bucket(&self) -> bool {
        matches!(self.code(), Some("NoSuchBucket" | "ContainerNotFound"))
    }

    /// Whether a 409 or a 412 is about something other than a rival. Azure has many such.
    pub(in crate::store) fn is_about_settings(&self) -> bool {
        let topics = ["Encryption", "Tier", "Archived", "Immutable", "Lease", "Container"];
        self.code().is_some_and(|code| topics.iter().any(|topic| code.contains(topic)))
    }

    /// Whether the object is in a class that must be thawed first.
    pub(in crate::store) fn is_frozen(&self) -> bool {
        matches!(self.code(), Some("InvalidObjectState" | "BlobArchived" | "BlobBeingRehydrated"))
    }

    /// Whether a policy, a lock or a lack of rights stood in the way, and not bad credentials.
    pub(in crate::store) fn forbids(&self) -> bool {
        let topics = ["Denied", "Permission", "Immutable", "Retention", "Hold", "NotAllowed"];
        matches!(self.status, Some(403 | 405 | 409))
            && self.code().is_none_or(|code| topics.iter().any(|topic| code.contains(topic)))
    }

    /// For a failure that has no better explanation.
    pub(in crate::store) fn outage(&self, action: &str) -> Error {
        Error::transient(self.cause(action), "check the endpoint and that the store is running")
    }

    /// For a failure to get an access token.
    pub(in crate::store) fn no_token(&self, action: &str, remedy: &str) -> Error {
        match self.status {
            Some(400 | 401 | 403) => Error::needs_person(
                self.cause(&format!("{action}: the credentials were refused")),
                remedy,
            ),
            _ => Error::transient(self.cause(&format!("{action}: found no credentials")), remedy),
        }
    }
}

fn status_and_body(text: &str) -> Option<(u16, &str)> {
    if let Some(rest) = text.strip_prefix("Server returned non-2xx status code: ") {
        Some((rest.get(..3)?.parse().ok()?, rest))
    } else if let Some(body) = text.strip_prefix("Server returned error response: ") {
        Some((200, body))
    } else if text.starts_with("Received redirect without LOCATION") {
        Some((301, ""))
    } else {
        None
    }
}

/// As a store's XML or OAuth's JSON gives it.
fn code(body: &str) -> Option<String> {
    let (_, rest) = ["<Code>", "\"error\":"].iter().find_map(|start| body.split_once(start))?;
    let word = rest.trim_start_matches([' ', '"']).split(['<', '"']).next()?;
    (!word.is_empty() && environment::is_plain(word)).then(|| word.to_owned())
}

/// The scheme, host and port of the first URL in `text`.
fn origin(text: &str) -> Option<String> {
    let address = text.split(' ').find(|word| word.starts_with("http"))?;
    Some(url::Url::parse(address).ok()?.origin().ascii_serialization())
}

/// `noun` is the cloud's word for a bucket.
pub(in crate::store) fn no_bucket(action: &str, noun: &str) -> Error {
    Error::needs_person(
        format!("{action}: the {noun} does not exist"),
        format!("create the {noun}, or correct its name or the endpoint in the URI"),
    )
}
