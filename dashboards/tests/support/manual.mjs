// The queries that the manual shows.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../../../web/tests/support.js";

/** The manual's queries in one language, by the comment above each. */
export function documented(language) {
  const [, block] = readFileSync(join(ROOT, "docs/queries.md"), "utf8").match(new RegExp(`\`\`\`${language}\n(.*?)\`\`\``, "s"));
  return Object.fromEntries([...block.matchAll(/^# ?(.*)\n([^#]+)/gm)].map(([, comment, query]) => [comment, query.trim()]));
}
