pub mod backend;
pub mod corpus;
pub mod history;
pub mod loki;
pub mod recording;
pub mod repository;
mod sandbox;
pub mod spool_logs;
pub mod transcript;

use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

pub use sandbox::*;
pub use serde_json::{Value, json};

pub static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
    #[expect(deprecated, reason = "it is the provider that the product uses")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap()
});

pub fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos() as i64
}

/// Waits for something that happens by itself. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(40), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn text<'a>(record: &'a Value, field: &str) -> &'a str {
    record[field].as_str().unwrap_or_default()
}

pub fn of_type<'a>(records: &'a [Value], event_type: &str) -> Vec<&'a Value> {
    records.iter().filter(|record| record["event_type"] == event_type).collect()
}

pub fn closings(records: &[Value]) -> Vec<&Value> {
    records
        .iter()
        .filter(|record| record["tool_type"].is_string() && record["outcome"].is_string())
        .collect()
}

/// The values of some fields of each record, as rows that a test can spell out.
pub fn table(records: &[&Value], fields: &[&str]) -> Value {
    let row = |record: &&Value| fields.iter().map(|field| record[field].clone()).collect::<Value>();
    records.iter().map(row).collect()
}

pub fn payload(event: &str, more: Value) -> Value {
    let mut payload = json!({"hook_event_name": event, "session_id": "s1", "prompt_id": "t1", "cwd": "/nowhere/shop"});
    payload.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    payload
}

pub fn bash(event: &str, id: &str, command: &str) -> Value {
    payload(
        event,
        json!({"tool_name": "Bash", "tool_use_id": id, "tool_input": {"command": command}, "duration_ms": 5}),
    )
}

pub struct Reply {
    pub status: u16,
    pub headers: reqwest::header::HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

/// A GET, or with a body a POST.
pub fn try_http(
    url: &str,
    headers: &[(&str, &str)],
    body: Option<Vec<u8>>,
) -> reqwest::Result<Reply> {
    static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(|| {
        reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .timeout(Duration::from_secs(60))
            .build()
            .unwrap()
    });
    RUNTIME.block_on(async {
        let request = body.map_or_else(|| CLIENT.get(url), |body| CLIENT.post(url).body(body));
        let response = headers
            .iter()
            .fold(request, |request, (name, value)| request.header(*name, *value))
            .send()
            .await?;
        Ok(Reply {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            body: response.bytes().await?.to_vec(),
        })
    })
}

pub fn http(url: &str, headers: &[(&str, &str)], body: Option<Vec<u8>>) -> Reply {
    try_http(url, headers, body).unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut encoder, bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn gunzip(bytes: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    std::io::Read::read_to_end(&mut flate2::read::GzDecoder::new(bytes), &mut plain).unwrap();
    plain
}

pub fn contains(bytes: &[u8], needle: &str) -> bool {
    memchr::memmem::find(bytes, needle.as_bytes()).is_some()
}
