import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target", "fuzz/target"] },
  js.configs.recommended,
  { files: ["src/server/**/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["scripts/**/*.js", "src/agents/**/*.js"], languageOptions: { globals: globals.node } },
  { files: ["tests/**/*.js", "benches/**/*.js"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
