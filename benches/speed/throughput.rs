//! How fast the daemon takes native telemetry, and an event that follows a long transcript.

use std::io::Write;

use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use prost::Message;

use crate::support::corpus::Scenario;
use crate::support::*;
use crate::{exporter, median_millis, millis, percentile, sandbox, sink};

pub fn gateway() {
    let (_, _, whole) = Scenario::named("claude-code/tools.protobuf")
        .exports()
        .into_iter()
        .find(|(signal, ..)| *signal == "logs")
        .unwrap();
    let recorded = ExportLogsServiceRequest::decode(&whole[..]).unwrap();
    // Only records that the policy keeps, so that none is counted for being dropped.
    let batch = |size: usize| {
        let mut request = recorded.clone();
        let logs = &mut request.resource_logs[0].scope_logs[0].log_records;
        logs.retain(|log| {
            !["hook_", "managed_"].iter().any(|noise| loki::shown(&log.body).contains(noise))
        });
        *logs = logs.iter().cycle().take(size).cloned().collect();
        request.encode_to_vec()
    };
    let (bare, sandbox) = (sink(), sandbox(&exporter(&sink())));
    let (url, token) = sandbox.serve();
    let post = |base: &str, body: &Vec<u8>| {
        assert!(
            http(
                &format!("{base}/v1/logs?token={token}"),
                &[("content-type", "application/x-protobuf")],
                Some(body.clone())
            )
            .status
                < 300
        )
    };
    let (large, typical) = (batch(512), batch(50));
    let [committed, discarded] = [&url, &bare].map(|base| {
        millis(|| {
            std::thread::scope(|scope| {
                (0..2).for_each(|_| _ = scope.spawn(|| (0..200).for_each(|_| post(base, &large))))
            })
        })
    });
    sandbox.flush();
    assert_eq!(
        sandbox.status()["exporters"]["main"]["streams"]["native_logs"]["delivered"],
        400 * 512
    );
    println!(
        "  {:.0} records/s kept and committed while exporting, {:.0} x the time of a receiver that discards",
        400.0 * 512.0 / committed * 1000.0,
        committed / discarded
    );
    let [answers, baseline] = [&url, &bare]
        .map(|base| (0..300).map(|_| millis(|| post(base, &typical))).collect::<Vec<_>>());
    let (median, tail) = (percentile(answers.clone(), 50), percentile(answers, 99));
    println!(
        "  a batch of 50: median {median:.1} ms, p99 {tail:.1} ms (discarding: {:.2} ms)",
        percentile(baseline, 50)
    );
}

/// One tool call as Claude Code writes it, with 4 KB of output, which a transcript holds twice.
fn exchange(session: usize, number: usize) -> String {
    let (id, output) = (
        format!("{session:08}-{number:027}"),
        "fn main() { println!(\"a line of some source file\"); }\n".repeat(75),
    );
    let usage = json!({"input_tokens": 6, "cache_creation_input_tokens": 310, "cache_read_input_tokens": 14_200, "output_tokens": 42});
    let call = json!({"type": "tool_use", "id": id, "name": "Bash", "input": {"command": format!("git show HEAD~{number}:src/main.rs | head -75")}});
    let mut rows = vec![
        json!({"type": "assistant", "requestId": id, "message": {"model": "claude-opus-5-6", "content": [call], "stop_reason": "tool_use", "usage": usage}}),
        json!({"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": id, "content": output}]}, "toolUseResult": {"stdout": output}}),
    ];
    rows.splice(
        ..0,
        number
            .is_multiple_of(10)
            .then(|| json!({"type": "user", "promptId": id, "message": {"content": "Go on."}})),
    );
    let common = json!({"sessionId": format!("{session:036}"), "uuid": id, "parentUuid": id, "cwd": "/home/dev/shop", "version": "2.1.358", "gitBranch": "main"});
    let line = |mut row: Value| {
        row.as_object_mut().unwrap().extend(common.as_object().unwrap().clone());
        row["timestamp"] =
            jiff::Timestamp::from_second(1_790_000_000 + (session * 5000 + number * 5) as i64)
                .unwrap()
                .to_string()
                .into();
        format!("{row}\n")
    };
    rows.into_iter().map(line).collect()
}

pub fn transcript() {
    let [large, small] = [21_000, 1].map(|calls| {
        let sandbox = sandbox("");
        let path = sandbox.write(
            "transcript.jsonl",
            (0..calls).map(|number| exchange(0, number)).collect::<String>(),
        );
        let (mut file, mut number) =
            (std::fs::OpenOptions::new().append(true).open(&path).unwrap(), calls);
        let mut step = || {
            number += 1;
            file.write_all(exchange(0, number).as_bytes()).unwrap();
            sandbox.spool("claude-code", now(), &payload("Stop", json!({"transcript_path": path})));
            sandbox.flush();
        };
        (millis(&mut step), median_millis(100, step), path.metadata().unwrap().len() / 1_000_000)
    });
    println!(
        "  an event that follows a {} MB transcript: {:.1} ms, {:.2} x one that follows a new transcript; the first read takes {:.0} ms",
        large.2,
        large.1,
        large.1 / small.1,
        large.0
    );
}
