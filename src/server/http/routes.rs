//! The table of JSON routes. A handler's own types say how its request is read and what the
//! OpenAPI document says of it, so the two cannot drift apart.

use std::{sync::Arc, time::Duration};

use axum::{
    Extension, Json, Router,
    body::to_bytes,
    extract::{FromRequestParts, Path, Query, Request, State},
    http::{Method, StatusCode},
    routing::{MethodFilter, on},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use tokio::time::timeout;

use super::{ApiError, ApiResult, Code, openapi::Document};
use crate::model::Error;

const MAX_BODY_MIB: usize = 1;
const BODY_TIME: Duration = Duration::from_secs(30);

/// No parameters, no body, or the reply `{}`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Nothing {}

/// A request's parts. Each is a struct, whose fields are the parameters.
pub(crate) struct Input<P = Nothing, Q = Nothing, B = Nothing> {
    pub(crate) path: P,
    pub(crate) query: Q,
    pub(crate) body: B,
}

pub(crate) struct Operation {
    pub(crate) method: Method,
    pub(crate) path: &'static str,
    pub(crate) summary: &'static str,
}

impl Operation {
    pub(crate) const fn new(method: Method, path: &'static str, summary: &'static str) -> Self {
        Self { method, path, summary }
    }
}

/// In a response's extensions: the pattern of the route that gave it.
#[derive(Clone, Copy)]
pub(crate) struct Route(pub(crate) &'static str);

/// Each handler is given the `S`.
pub(crate) struct Routes<S> {
    router: Router<Arc<S>>,
    document: Document,
}

impl<S: Send + Sync + 'static> Routes<S> {
    pub(crate) fn new() -> Self {
        Self { router: Router::new(), document: Document::new() }
    }

    pub(crate) fn add<P, Q, B, R, F>(
        mut self,
        operation: Operation,
        handler: fn(Arc<S>, Input<P, Q, B>) -> F,
    ) -> Self
    where
        P: DeserializeOwned + JsonSchema + Send + 'static,
        Q: DeserializeOwned + JsonSchema + Send + 'static,
        B: DeserializeOwned + JsonSchema + Send + 'static,
        R: Serialize + JsonSchema + Send + 'static,
        F: Future<Output = ApiResult<R>> + Send + 'static,
    {
        self.document.describe::<P, Q, B, R>(&operation);
        let filter = MethodFilter::try_from(operation.method).expect("a standard method");
        let route = Extension(Route(operation.path));
        let answer = move |State(state): State<Arc<S>>, request: Request| async move {
            // In a task of its own, so that a caller who hangs up leaves nothing half done.
            let reply = async {
                let reply = tokio::spawn(handler(state, read(request).await?)).await;
                reply.map_err(Error::internal)?.map(Json)
            };
            (route, reply.await)
        };
        Self { router: self.router.route(operation.path, on(filter, answer)), ..self }
    }

    /// With the OpenAPI document.
    pub(crate) fn finish(self) -> (Router<Arc<S>>, Value) {
        let router = self.router.method_not_allowed_fallback(async || {
            Code::invalid(StatusCode::METHOD_NOT_ALLOWED)
                .with("this route does not take that method", "use one in the Allow header")
        });
        (router, self.document.finish())
    }
}

async fn read<P, Q, B>(request: Request) -> ApiResult<Input<P, Q, B>>
where
    P: DeserializeOwned + Send,
    Q: DeserializeOwned,
    B: DeserializeOwned,
{
    let (mut head, body) = request.into_parts();
    let Ok(Ok(body)) = timeout(BODY_TIME, to_bytes(body, MAX_BODY_MIB << 20)).await else {
        return Err(Code::invalid(StatusCode::PAYLOAD_TOO_LARGE).with(
            format!("the body is larger than {MAX_BODY_MIB} MiB, or did not arrive in time"),
            "send less; long lists of tables can be patterns",
        ));
    };
    let path = Path::from_request_parts(&mut head, &()).await;
    let Path(path) = path.map_err(|refusal| invalid(refusal.body_text()))?;
    let Query(query) =
        Query::try_from_uri(&head.uri).map_err(|refusal| invalid(refusal.body_text()))?;
    Ok(Input { path, query, body: parse(&body)? })
}

/// Whatever type it claims to be, since scripts send JSON with `curl -d`.
fn parse<B: DeserializeOwned>(body: &[u8]) -> ApiResult<B> {
    let (text, _) = encoding_rs::UTF_8.decode_with_bom_removal(body);
    let object = match text.trim() {
        "" => Map::new(),
        _ => serde_json::from_str(&text).map_err(|error| {
            let (line, column) = (error.line(), error.column());
            invalid(format!("the body is not a JSON object: see line {line}, column {column}"))
        })?,
    };
    serde_path_to_error::deserialize(Value::Object(object)).map_err(|error| {
        // What it found may be a secret, so only what it expected is repeated.
        let message = error.inner().to_string();
        invalid(match message.rsplit_once(", expected ") {
            Some((_, expected)) => format!("`{}` is not {expected}", error.path()),
            None => format!("the body: {message}"),
        })
    })
}

fn invalid(cause: String) -> ApiError {
    Code::INVALID.with(cause, "correct the request; /api/v2/openapi.json describes it")
}
