//! Who may call: a token on every route but `/health`, and no other site's page.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

use super::{Failure, Hub, discard, otlp};

/// Browsers share cookies between the ports of a host, so each installation has its own name.
pub fn cookie_name(hub: &Hub) -> String {
    format!("hooktel_{}", hub.installation.instance_id)
}

pub async fn to_write(State(hub): State<Arc<Hub>>, request: Request, next: Next) -> Response {
    guard(&hub, true, request, next).await
}

pub async fn to_read(State(hub): State<Arc<Hub>>, request: Request, next: Next) -> Response {
    guard(&hub, false, request, next).await
}

async fn guard(hub: &Hub, ingest_suffices: bool, request: Request, next: Next) -> Response {
    let Err(failure) = check(hub, ingest_suffices, &request) else {
        return next.run(request).await;
    };
    let (head, body) = request.into_parts();
    discard(body).await;
    let mut response = if head.uri.path().starts_with("/v1/") {
        otlp::refusal(&head.headers, failure)
    } else {
        failure.into_response()
    };
    if response.status() == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}

fn check(hub: &Hub, ingest_suffices: bool, request: &Request) -> Result<(), Failure> {
    let text = |name| {
        request.headers().get(name).map(|value: &HeaderValue| value.to_str().unwrap_or_default())
    };
    let own = |origin: &str| {
        origin.split_once("://").is_some_and(|(_, host)| Some(host) == text(header::HOST))
    };
    if text(header::ORIGIN).is_some_and(|origin| !own(origin)) {
        return Err(Failure(
            StatusCode::FORBIDDEN,
            "requests from another site's page are refused".to_owned(),
        ));
    }
    let bearer = text(header::AUTHORIZATION)
        .and_then(|value| value.split_once(' ').or(value.split_once("%20")));
    let bearer = bearer
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| token.trim());
    let in_query = request
        .uri()
        .query()
        .unwrap_or_default()
        .split('&')
        .filter_map(|pair| pair.strip_prefix("token="));
    let cookie = cookie_name(hub) + "=";
    let in_cookie = text(header::COOKIE)
        .unwrap_or_default()
        .split(';')
        .filter_map(|pair| pair.trim().strip_prefix(&cookie));
    let offered: Vec<&str> = bearer.into_iter().chain(in_query).chain(in_cookie).collect();
    let has =
        |token: &str| offered.iter().any(|offer| offer.as_bytes().ct_eq(token.as_bytes()).into());
    match (has(&hub.installation.token), has(&hub.installation.ingest_token)) {
        (true, _) => Ok(()),
        (_, true) if ingest_suffices => Ok(()),
        (_, true) => Err(Failure(
            StatusCode::FORBIDDEN,
            "the ingest token only writes; `hooktel token` prints the one that reads".to_owned(),
        )),
        _ => Err(Failure(
            StatusCode::UNAUTHORIZED,
            "a token is needed: `hooktel open` opens the page with one, and `hooktel token` prints it".to_owned(),
        )),
    }
}

pub async fn harden(mut response: Response) -> Response {
    const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
        base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";
    for (name, value) in [
        ("content-security-policy", POLICY),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
        ("cache-control", "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
