//! The live page's files, which are built into the program.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::header::{CONTENT_TYPE, SET_COOKIE};
use axum::routing::get;

use super::{Hub, access};

macro_rules! files {
    ($($name:literal),*) => { &[$((concat!("/", $name), include_str!(concat!("page/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files!(
    "style.css",
    "icon.svg",
    "app.js",
    "api.js",
    "charts.js",
    "detail.js",
    "dom.js",
    "feed.js",
    "findings.js",
    "format.js",
    "live.js",
    "overview.js",
    "pipeline.js",
    "place.js",
    "session.js",
    "sessions.js",
    "waterfall.js"
);

pub fn routes() -> Router<Arc<Hub>> {
    // The token moves into a cookie that scripts cannot read, and the page then takes it out of the address.
    let index = async |State(hub): State<Arc<Hub>>| {
        let cookie = format!(
            "{}={}; HttpOnly; SameSite=Strict; Path=/; Max-Age=2592000",
            access::cookie_name(&hub),
            hub.installation.token
        );
        (
            [(CONTENT_TYPE, "text/html; charset=utf-8".to_owned()), (SET_COOKIE, cookie)],
            include_str!("page/index.html"),
        )
    };
    FILES.iter().fold(Router::new().route("/", get(index)), |routes, &(path, text)| {
        let kind = match path.rsplit('.').next() {
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/javascript; charset=utf-8",
        };
        routes.route(path, get(move || async move { ([(CONTENT_TYPE, kind)], text) }))
    })
}
