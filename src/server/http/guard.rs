//! Which requests are let in. A page in the operator's browser can reach loopback too, from its
//! own origin or by pointing its name there, so the origin and the Host are checked with or
//! without a token.

use std::{net::IpAddr, sync::Arc};

use aws_lc_rs::constant_time::verify_slices_are_equal;
use axum::{
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, Method, header, uri::Authority},
    middleware::Next,
    response::Response,
};

use super::{ApiResult, Code};
use crate::config::Secret;

pub(super) struct Guard {
    pub(super) token: Option<Secret>,
    /// Names that the server goes by, beside those of loopback.
    pub(super) hosts: Vec<String>,
    pub(super) is_loopback: bool,
}

impl Guard {
    fn is_listed(&self, host: &str) -> bool {
        self.hosts.iter().any(|known| known.eq_ignore_ascii_case(host))
    }

    /// No page can be rebound to a bare address, and behind NAT any address may be ours.
    fn goes_by(&self, host: &str) -> bool {
        let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
        address.is_ok_and(|address| address.is_loopback() || !self.is_loopback)
            || host.eq_ignore_ascii_case("localhost")
            || self.is_listed(host)
    }

    fn check_place(&self, method: &Method, headers: &HeaderMap) -> ApiResult<()> {
        let host = text(headers, "host").and_then(|host| host.parse::<Authority>().ok());
        let Some(host) = host.filter(|host| self.goes_by(host.host())) else {
            return Err(Code::FORBIDDEN.with(
                "the request's Host is not a name of this server",
                "use its address, or start it with --allow-host NAME",
            ));
        };
        let is_own_origin = headers.get(header::ORIGIN).is_none_or(|origin| {
            let named = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
            named.is_some_and(|(_, named)| named.eq_ignore_ascii_case(host.as_str()))
        });
        // An image or a script tag sends no origin. A link from elsewhere may be followed.
        let is_link = method == Method::GET && text(headers, "sec-fetch-dest") == Some("document");
        let is_own_page =
            matches!(text(headers, "sec-fetch-site"), None | Some("same-origin" | "none"));
        if is_own_origin && (is_own_page || is_link) {
            return Ok(());
        }
        Err(Code::FORBIDDEN.with(
            "the request comes from a page of another origin",
            "use the server's own dashboard; a proxy in front of it must pass the Host header on",
        ))
    }

    fn check_token(&self, headers: &HeaderMap) -> ApiResult<()> {
        let Some(token) = &self.token else { return Ok(()) };
        match offered_token(headers) {
            Some(offered)
                if verify_slices_are_equal(&offered, token.expose().as_bytes()).is_ok() =>
            {
                Ok(())
            }
            _ => Err(Code::UNAUTHORIZED.with(
                "the request lacks the server's token, or has another",
                "send it as `Authorization: Bearer TOKEN`; `lakefeed changefeed` reads \
                 LAKEFEED_TOKEN or --token-file",
            )),
        }
    }
}

/// TiCDC's clients can only log in with a user and a password, so the password may be the token.
fn offered_token(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (scheme, credentials) = text(headers, "authorization")?.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(credentials.trim().into()),
        "basic" => {
            let pair = base64_simd::STANDARD.decode_to_vec(credentials.trim()).ok()?;
            pair.splitn(2, |byte| *byte == b':').nth(1).map(Vec::from)
        }
        _ => None,
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

pub(super) async fn require_own_place(
    State(guard): State<Arc<Guard>>,
    request: Request,
    next: Next,
) -> ApiResult<Response> {
    guard.check_place(request.method(), request.headers())?;
    let mut response = next.run(request).await;
    let headers = response.headers_mut();
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    Ok(response)
}

pub(super) async fn require_token(
    State(guard): State<Arc<Guard>>,
    request: Request,
    next: Next,
) -> ApiResult<Response> {
    guard.check_token(request.headers())?;
    Ok(next.run(request).await)
}
