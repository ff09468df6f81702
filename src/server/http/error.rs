//! Errors in TiCDC's shape, with its codes and statuses.

use axum::{
    Json,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::model::{Error, ErrorKind};

pub(crate) type ApiResult<T> = Result<T, ApiError>;

/// A status, and the name that follows `CDC:`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Code(pub(crate) StatusCode, pub(crate) &'static str);

impl Code {
    pub(crate) const INVALID: Self = Self::bad_request("ErrAPIInvalidParam");
    pub(crate) const UNAUTHORIZED: Self = Self(StatusCode::UNAUTHORIZED, "ErrUnauthorized");
    pub(crate) const FORBIDDEN: Self = Self(StatusCode::FORBIDDEN, "ErrRequestForbidden");
    pub(crate) const INTERNAL: Self =
        Self(StatusCode::INTERNAL_SERVER_ERROR, "ErrInternalServerError");
    pub(crate) const NOT_READY: Self = Self(StatusCode::SERVICE_UNAVAILABLE, "ErrServerIsNotReady");

    pub(crate) const fn bad_request(name: &'static str) -> Self {
        Self(StatusCode::BAD_REQUEST, name)
    }

    /// With the name of [`Self::INVALID`].
    pub(crate) const fn invalid(status: StatusCode) -> Self {
        Self(status, Self::INVALID.1)
    }

    pub(crate) fn with(self, cause: impl Into<String>, remedy: impl Into<String>) -> ApiError {
        self.of(Error::usage(cause, remedy))
    }

    pub(crate) fn of(self, error: Error) -> ApiError {
        ApiError { code: self, error }
    }
}

#[derive(Debug)]
pub(crate) struct ApiError {
    code: Code,
    error: Error,
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let code = match error.kind() {
            ErrorKind::Usage => Code::INVALID,
            ErrorKind::Transient => Code::NOT_READY,
            ErrorKind::NeedsPerson => Code::INTERNAL,
        };
        code.of(error)
    }
}

#[derive(Serialize, JsonSchema)]
pub(super) struct ErrorReply {
    /// The code in brackets, and the cause.
    error_msg: String,
    /// Such as `CDC:ErrChangeFeedNotExists`.
    error_code: String,
    /// What to do about it.
    remedy: String,
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let Code(status, name) = self.code;
        let reply = ErrorReply {
            error_msg: format!("[CDC:{name}]{}", self.error.cause()),
            error_code: format!("CDC:{name}"),
            remedy: self.error.remedy().to_owned(),
        };
        let challenge =
            (self.code == Code::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (status, challenge, Json(reply)).into_response()
    }
}
