// The shapes of the daemon's answers. Only the type checker reads this file.

/**
 * @template T
 * @typedef {{rows: T[], offset: number, page_size: number, total: number}} Listing
 */

/**
 * @typedef {"agent_tool" | "session_id" | "project" | "git_branch" | "model" | "tool_name" | "tool_type"
 *   | "bash_cli" | "mcp_server" | "skill" | "subagent_type" | "outcome" | "error_type" | "summary" | "error"
 *   | "message" | "label" | "detail" | "fate" | "earlier_fate"} TextField
 * @typedef {"duration_ms" | "wait_ms" | "turn_wall_ms" | "exit_code" | "cost_usd" | "turn_cost_usd"
 *   | "fate_cost_usd" | "fate_lines"} NumberField
 * @typedef {{id: number, time: string, event_id: string, event_type: string}
 *   & Partial<Record<TextField, string>> & Partial<Record<NumberField, number>>} Event
 */

/**
 * @typedef {Record<"calls" | "failures" | "passed_calls" | "unknown_calls" | "total_ms" | "requests" | "model_ms"
 *   | "input_tokens" | "output_tokens" | "cache_read_tokens" | "cache_write_tokens" | "unpriced_requests"
 *   | "partly_priced_requests" | "timed_calls" | "untimed_calls" | "untimed_requests", number>
 *   & Record<"failure_rate" | "p95_ms" | "cost_usd", number | null>} Figures
 * @typedef {Figures & Partial<Record<"day" | "model" | "project" | "agent_tool" | "git_branch" | "pull_request",
 *   string | null>>} ReportRow
 * @typedef {Figures & {value: string, count: number}} Share
 * @typedef {{calls: number, passed: number, failures: number, tokens: number}} Bucket
 * @typedef {{total: Figures, prompts: number, start_ms: number, step_ms: number, buckets: Bucket[],
 *   breakdowns: Record<string, Share[]>}} Overview
 */

/**
 * @typedef {{kind: "permission" | "question", since: string}
 *   & Record<"tool_name" | "bash_cli" | "mcp_server" | "mcp_tool" | "summary", string | null>} Wait
 * @typedef {Figures & {waits_for: Wait | null, prompts: number, landed_share: number | null}
 *   & Record<"session_id" | "short_id" | "agent_tool" | "state" | "first_time" | "last_time", string>
 *   & Record<"project" | "git_branch" | "title" | "fate", string | null>} Session
 * @typedef {{event_id: string, is_request: boolean, name: string, progress: string, fill: string, start_ms: number, end_ms: number}
 *   & Record<"summary" | "error" | "in_subagent", string | null>
 *   & Record<"wait_ms" | "duration_ms" | "cost_usd" | "context_tokens", number | null>} Work
 * @typedef {{name: string, bars: {fill: string, start: number, length: number}[]}} Lane
 * @typedef {{turn_id: string, number: number, prompt: string | null, start_ms: number, end_ms: number,
 *   wall_ms: number, outcome: string | null, figures: Figures, lanes: Lane[], work?: Listing<Work>}} Turn
 * @typedef {{kind: string, time: string, event_id: string}
 *   & Record<"name" | "in_subagent" | "summary" | "outcome" | "error_type" | "error", string | null>
 *   & Record<"duration_ms" | "wait_ms" | "cost_usd", number | null>} Step
 * @typedef {{event_id: string, name: string, summary: string | null}} Cause
 * @typedef {{time: string, tokens: number, requests: number, in_subagent: string | null, causes: Cause[]}} Jump
 * @typedef {{time: string, cause: string, pause_ms: number, tokens: number, extra_usd: number | null}} CacheRewrite
 * @typedef {{sizes: {time: string, context_tokens: number, cost_usd: number | null}[], peak_tokens: number | null,
 *   context_window: number | null, compactions: string[], jumps: Jump[], cache_rewrites: CacheRewrite[]}} Context
 * @typedef {Record<"edits" | "lines_added" | "lines_removed" | "uncounted_edits", number>} Edits
 * @typedef {Edits & {files: (Edits & {path: string})[], commits_without_hash: number, pull_requests: number[],
 *   commits: {commit: string, time: string, git_branch: string | null}[], by_branch: ReportRow[],
 *   by_pull_request: ReportRow[]}} Changes
 * @typedef {Record<"landed" | "reverted" | "committed" | "uncommitted" | "gone" | "unknown", number>} Lines
 * @typedef {{fate: string, cause: string | null, lines: Lines, landed_share: number | null,
 *   commits: {commit: string, time: string, on_default_branch: boolean, lines: number}[]}} Code
 * @typedef {Record<"wall_ms" | "model_ms" | "tool_ms" | "wait_ms" | "other_ms", number>} TimeSplit
 * @typedef {{session: Session, time: TimeSplit, context: Context, changes: Changes, code: Code, open: Work[],
 *   anatomy: {paid_for: Record<string, number> | null},
 *   subagents: (Figures & {subagent_type: string | null})[], replay: Listing<Step>, turns: Listing<Turn>}
 *   & Record<"slowest" | "failed" | "dearest" | "work", Listing<Work>>} SessionDetail
 */

/**
 * @typedef {{event_id: string, label: string, time: string, automatic: boolean}
 *   & Record<"project" | "agent_tool" | "message", string | null>} Mark
 * @typedef {{value: number, low: number, high: number} | null} Estimate
 * @typedef {{tool_mix: Record<string, {share: number, failure_rate: Estimate} | undefined>}
 *   & Record<"calls" | "turns" | "sessions" | "decided_turns", number>
 *   & Record<"failure_rate" | "check_failure_rate" | "checked_share" | "landed_share" | "corrections_per_turn", Estimate>
 *   & Record<"ms_per_turn" | "typical_ms_per_turn" | "usd_per_turn" | "typical_usd_per_turn", Estimate>} Period
 * @typedef {{mark: Mark, verdict: string, message: string, changes: string[], open_questions: {message: string}[],
 *   before: Period, after: Period}} Comparison
 * @typedef {{id: string, finding: string, subject: string, message: string, suggestion: string, cited: number,
 *   fixed: boolean, stake_ms: number, stake_usd: number | null, session_id: string | null,
 *   cost_ms: number, cost_usd: number | null, arithmetic: string | null, paste: {place: string, text: string} | null,
 *   items: {name: string, count: number, stake_ms: number, stake_usd: number | null, alike?: string[]}[],
 *   evidence: {event_ids: string[], session_ids: string[]}}} Finding
 */

/**
 * @typedef {Record<"prompts" | "granted" | "denied" | "unanswered" | "untimed_prompts", number>
 *   & Record<"wait_ms" | "longest_wait_ms", number | null>} Prompts
 * @typedef {Prompts & {command: string, agent_tool: string, allow_rules: string[], rules_go: string | null,
 *   why_no_rule: string | null}} PromptRow
 * @typedef {{kind: string, name: string, agent_tools: string[], path: string, sessions: number}} Unneeded
 * @typedef {{agent_tool: string, window_ms: number, used_percent: number, resets_at: string}} PlanWindow
 * @typedef {{daily_usd: number | null, today: Pick<Figures, "cost_usd" | "unpriced_requests" | "partly_priced_requests">,
 *   plan_windows: PlanWindow[]}} Budget
 */

/**
 * @typedef {{message: string, fix: string}} Problem
 * @typedef {{state: "failing" | "degraded" | "unchecked" | "healthy", message: string, fix: string | null,
 *   problems: Problem[], last_check_holds: boolean}} Headline
 * @typedef {{name: string, state: "ok" | "failed" | "unproven", evidence: string, does_not_prove?: string,
 *   fix?: string}} Receipt
 * @typedef {{verdict: string, checked_at: string, receipts: Receipt[]}} Check
 * @typedef {Record<"pending" | "delivered" | "rejected" | "unconfirmed" | "filtered" | "expired", number>
 *   & {last_reply: {ok: boolean, message: string, time: string} | null}} Account
 * @typedef {{stream: string, first_id: number, last_id: number, time: string, message: string}} Refusal
 * @typedef {object} Status
 * @property {Headline} now
 * @property {Record<"spooled" | "turned_away" | "received" | "stored" | "settling", number>
 *   & {dropped: Record<string, number>}} payloads
 * @property {{kept: number, expired: number}} records
 * @property {{bytes: number, content: string}} store
 * @property {Record<string, {endpoint: string | null, streams: Record<string, Account>}>} exporters
 */

/**
 * Each route's answer.
 * @typedef {object} Answers
 * @property {Budget} budget
 * @property {{finding: Finding, steps: Listing<Event>} | null} cited
 * @property {Event | null} event
 * @property {{records: Event[], next: string | null}} feed
 * @property {{findings: Finding[], left_out: number, comparison: Comparison | null}} findings
 * @property {Mark[]} marks
 * @property {{sample: boolean, is_empty: boolean, waiting: number, headline: Headline}} now
 * @property {Overview} overview
 * @property {{rows: PromptRow[], total: Prompts, imported_calls: number}} permissions
 * @property {{status: Status, check: Check | null, refusals: Record<string, Refusal[]>}} pipeline
 * @property {{rows: ReportRow[], total: Figures}} report
 * @property {SessionDetail | null} session
 * @property {Listing<Session>} sessions
 * @property {{unused: Unneeded[], used: number, not_judged: number, unreadable: string[]}} unused
 */

export {};
