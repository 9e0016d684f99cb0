// What a session changed: files, commits and pull requests.

import { clock, cost, counted, exact, joined } from "../core/format.js";
import { h } from "../core/render.js";
import { numbers, table } from "../parts/table.js";
import { card, empty, note } from "../parts/widgets.js";

/** @import { Changes, Edits, ReportRow } from "../core/types.js" */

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
