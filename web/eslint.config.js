// ESLint runs in the repository's root, so that it also finds the JavaScript outside this folder.

import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target", "fuzz/target"] },
  js.configs.recommended,
  { files: ["web/page/**/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["dashboards/generator/**/*.mjs", "src/agents/**/*.js"], languageOptions: { globals: globals.node } },
  {
    files: ["web/tests/**/*.js", "web/bench.js", "dashboards/tests/**/*.mjs"],
    languageOptions: { globals: { ...globals.node, ...globals.browser } },
  },
];
