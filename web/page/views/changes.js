// What a session changed: files, commits and pull requests, and what became of its code.

import { clock, cost, counted, exact, joined, moment } from "../core/format.js";
import { h } from "../core/render.js";
import { shareIfLanded } from "../parts/figures.js";
import { numbers, table } from "../parts/table.js";
import { card, empty, note } from "../parts/widgets.js";

/** @import { Changes, Code, Edits, Lines, ReportRow } from "../core/types.js" */

// These are the words of `hooktel show`.
const FATES = new Map(
  Object.entries({
    landed: "landed",
    reverted: "landed, and was reverted",
    committed: "is committed, but not on the default branch",
    uncommitted: "is not committed",
    discarded: "was discarded",
  }),
);

/** @type {[state: keyof Lines, words: string][]} */
const LINE_STATES = [
  ["landed", "landed"],
  ["reverted", "reverted"],
  ["committed", "committed elsewhere"],
  ["uncommitted", "uncommitted"],
  ["gone", "changed or dropped"],
  ["unknown", "not known"],
];

/**
 * @param {string} heading
 * @param {"lines_added" | "lines_removed"} side
 * @returns {import("../parts/table.js").Column<Edits>}
 */
function lineColumn(heading, side) {
  const known = (/** @type {Edits} */ file) =>
    file.uncounted_edits === file.edits && file[side] === 0 ? null : file[side];
  return numbers(heading, known, (lines, file) => `${exact(lines)}${file.uncounted_edits > 0 ? "+" : ""}`);
}

/**
 * The folder that holds all the paths, with its last slash.
 * @param {string[]} paths
 */
function commonFolder(paths) {
  const folders = paths[0]?.match(/[^/\\]*[/\\]/g) ?? [];
  while (!paths.every((path) => path.startsWith(folders.join("")))) folders.pop();
  return folders.join("");
}

/** @param {Changes} changes */
function files({ files, edits, lines_added, lines_removed, uncounted_edits }) {
  if (edits === 0) return empty("No tool edited a file. What a shell command changes is not seen.");
  const folder = commonFolder(files.map((file) => file.path));
  /** @type {import("../parts/table.js").Column<typeof files[number]>[]} */
  const columns = [
    {
      heading: "File",
      class: "wide mono",
      cell: (file) => file.path.slice(folder.length),
      sortBy: (file) => file.path,
    },
    numbers("Edits", (file) => file.edits, exact),
    lineColumn("Added", "lines_added"),
    lineColumn("Removed", "lines_removed"),
  ];
  const counts =
    uncounted_edits < edits || lines_added > 0
      ? ` added ${counted(lines_added, "line")} and removed ${exact(lines_removed)}`
      : "";
  const unknown = uncounted_edits > 0 ? ` The size of ${exact(uncounted_edits)} of them is unknown.` : "";
  return [
    note(`${counted(edits, "edit")}${counts}.${unknown} What a shell command changes is not seen.`),
    folder && h("p", { class: "note" }, "In ", h("code", {}, folder)),
    files.length > 0 && table("files", columns, files, (file) => file.path),
  ];
}

/** @param {Changes} changes */
function commits({ commits, commits_without_hash, pull_requests }) {
  /** @type {import("../parts/table.js").Column<typeof commits[number]>[]} */
  const columns = [
    { heading: "Commit", class: "mono", cell: (it) => it.commit },
    { heading: "Branch", cell: (it) => it.git_branch, sortBy: (it) => it.git_branch ?? "" },
    { heading: "When", class: "number", cell: (it) => clock(it.time), sortBy: (it) => it.time },
  ];
  const isEmpty = commits.length + commits_without_hash + pull_requests.length === 0;
  return [
    isEmpty && empty("No commit or pull request was seen."),
    pull_requests.length > 0 &&
      h("p", {}, `Pull requests opened: ${pull_requests.map((number) => `#${number}`).join(", ")}`),
    commits.length > 0 && table("commits", columns, commits, (it) => it.commit),
    commits_without_hash > 0 && note(`${counted(commits_without_hash, "commit")} printed no hash.`),
  ];
}

/** @param {ReportRow[]} rows */
function costs(rows) {
  const nameOf = (/** @type {ReportRow} */ row) =>
    row.pull_request ? joined(`pull request #${row.pull_request}`, row.project) : `branch ${row.git_branch}`;
  /** @type {import("../parts/table.js").Column<ReportRow>[]} */
  const columns = [
    { heading: "Work for", class: "wide", cell: nameOf },
    numbers("Calls", (row) => row.calls, exact),
    numbers(
      "Cost",
      (row) => row.cost_usd,
      (_, row) => cost(row),
    ),
  ];
  return table("branches", columns, rows, nameOf);
}

/** @param {Changes} changed */
export function changes(changed) {
  const parts = [...changed.by_branch, ...changed.by_pull_request];
  return [
    card("Files", files(changed)),
    h(
      "div",
      { class: "cards" },
      card("Commits and pull requests", commits(changed)),
      parts.length > 0 && card("This session's cost", costs(parts)),
    ),
  ];
}

/** @param {Code} code */
function verdictOf(code) {
  const words = FATES.get(code.fate);
  const share = shareIfLanded(code);
  if (words) return `Its code ${words}${share ? ` (${share})` : ""}.`;
  return code.cause && `What became of its code is not known: ${code.cause}.`;
}

/** @param {Lines} lines */
function lineCounts(lines) {
  const total = LINE_STATES.reduce((sum, [state]) => sum + lines[state], 0);
  const parts = LINE_STATES.filter(([state]) => lines[state] > 0).map(
    ([state, words]) => `${exact(lines[state])} ${words}`,
  );
  return total > lines.unknown && note(`Of ${counted(total, "line")}: ${parts.join(", ")}.`);
}

/** @param {Code} code */
function commitsWithItsLines({ commits, lines }) {
  // Once all has landed, a commit on another branch is only a copy that a rebase or a squash left.
  const shown = commits.filter((it) => it.on_default_branch || lines.committed > 0);
  /** @type {import("../parts/table.js").Column<typeof commits[number]>[]} */
  const columns = [
    { heading: "Commit", class: "mono", cell: (it) => it.commit.slice(0, 10) },
    { heading: "Branch", cell: (it) => (it.on_default_branch ? "default" : "other") },
    { heading: "When", class: "number", cell: (it) => moment(it.time), sortBy: (it) => Date.parse(it.time) },
    numbers("Lines", (it) => it.lines, exact),
  ];
  return shown.length > 0 && table("code", columns, shown, (it) => it.commit);
}

/** @param {Code} code A session that wrote none has no card. */
export function fateCard(code) {
  const verdict = verdictOf(code);
  return verdict && card("Its code", h("p", {}, verdict), lineCounts(code.lines), commitsWithItsLines(code));
}
