// Grafana's file provider takes every JSON file under its folder for a dashboard, and follows no link to a folder.
// So `dashboards` holds no package.json: its scripts end in .mjs, and its `node_modules` is a link.

import { readdirSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../../../web/tests/support.js";

function filesUnder(folder) {
  return readdirSync(join(ROOT, "dashboards", folder), { withFileTypes: true }).flatMap((entry) => {
    const path = join(folder, entry.name);
    return entry.isDirectory() ? filesUnder(path) : [path];
  });
}

/** The names of all that Grafana would load, so that a stray JSON file fails the dashboards' tests. */
export const DASHBOARDS = filesUnder(".")
  .filter((path) => path.endsWith(".json"))
  .map((path) => path.slice(0, -".json".length));
