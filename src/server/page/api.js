// The daemon's answers, and how to ask for them.

/**
 * @typedef {Partial<Record<"agent_tool" | "session_id" | "turn_id" | "root_turn_id" | "agent_id" | "model" | "tool_name"
 *   | "tool_type" | "bash_cli" | "mcp_server" | "skill" | "subagent_type" | "in_subagent_type" | "outcome" | "summary"
 *   | "error" | "message" | "verdict" | "finding" | "label", string>>} Texts
 * @typedef {Partial<Record<"duration_ms" | "wait_ms" | "attempts" | "turn_wall_ms" | "turn_calls" | "turn_failures"
 *   | "turn_cost_usd" | "turn_input_tokens" | "turn_output_tokens" | "turn_cache_read_tokens" | "turn_cache_write_tokens", number>>} Numbers
 * @typedef {{id: number, timestamp: number, event_type: string} & Texts & Numbers & Record<string, unknown>} Event
 * @typedef {Record<"calls" | "failures" | "total_ms" | "requests" | "model_ms" | "input_tokens" | "output_tokens"
 *   | "cache_read_tokens" | "cache_write_tokens" | "unpriced_requests" | "timed_calls" | "untimed_calls" | "untimed_requests", number>
 *   & Record<"failure_rate" | "p95_ms" | "cost_usd", number | null>} Figures
 */

/**
 * One view: it draws into its element, and is asked again when there is news, at most once in `pace` milliseconds.
 * @typedef {{element: HTMLElement, refresh: () => Promise<void>, pace: number, take?: (events: Event[]) => void}} View
 */

/**
 * @param {string} question
 * @param {URLSearchParams} [parameters]
 */
export async function ask(question, parameters) {
  const response = await fetch(`/api/${question}?${parameters ?? ""}`);
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}
