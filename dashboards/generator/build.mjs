// Writes the dashboards and the alert rules as JSON. With --check, it only fails if a file is out of date.

import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { alerts } from "./alerts.mjs";
import { overview } from "./overview.mjs";
import { pipeline } from "./pipeline.mjs";
import { session } from "./session.mjs";
import { team } from "./team.mjs";

const FILES = {
  "dashboards/overview.json": overview().build(),
  "dashboards/session.json": session().build(),
  "dashboards/pipeline.json": pipeline().build(),
  "dashboards/team.json": team().build(),
  "config/grafana/provisioning/alerting/hooktel.json": alerts(),
};

/**
 * The SDK tucks links and annotations away in a menu, and has no value for their usual place.
 * @param {string} key
 * @param {unknown} value
 */
function withoutMenus(key, value) {
  return key === "placement" && value === "inControlsMenu" ? undefined : value;
}

for (const [name, content] of Object.entries(FILES)) {
  const path = join(import.meta.dirname, "../..", name);
  const json = `${JSON.stringify(content, withoutMenus, 2)}\n`;
  if (!process.argv.includes("--check")) {
    writeFileSync(path, json);
  } else if (!existsSync(path) || readFileSync(path, "utf8") !== json) {
    console.error(`${name} is out of date: run \`npm run dashboards\` in web`);
    process.exitCode = 1;
  }
}
