import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import tseslint from "typescript-eslint";

/** Keeps the files of one layer from importing what matches `regex`. */
function layer(files, regex, message, ignores = []) {
  return {
    files,
    ignores,
    rules: { "no-restricted-imports": ["error", { patterns: [{ regex, message }] }] },
  };
}

export default defineConfig(
  { ignores: ["dist", "gen"] },
  js.configs.recommended,
  tseslint.configs.recommended,
  { ignores: ["web/**"], languageOptions: { globals: globals.node } },
  { files: ["web/**"], languageOptions: { globals: globals.browser } },
  {
    files: ["src/**/*.ts", "web/src/**/*.{ts,tsx}"],
    extends: [tseslint.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      "@typescript-eslint/explicit-module-boundary-types": "error",
      "@typescript-eslint/no-confusing-void-expression": ["error", { ignoreArrowShorthand: true }],
      "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
      "@typescript-eslint/switch-exhaustiveness-check": [
        "error",
        { considerDefaultExhaustiveForUnions: true },
      ],
    },
  },
  layer(
    ["src/domain/**", "src/scheduler/**"],
    "^(?!\\.|@bufbuild/protobuf)|^(\\.\\./)+(store|control|api|server|client|agent|kubernetes|cli)/",
    "The rules do no I/O.",
  ),
  layer(
    ["src/client/**", "src/agent/**", "src/kubernetes/**", "src/cli/**"],
    "^(\\.\\./)+(scheduler|store|control|api(?!/validation)|server)/",
    "Clients reach the server through its API alone, and share only the rules for requests.",
    ["src/cli/commands/serve.ts", "src/cli/commands/store.ts", "src/cli/commands/demo.ts"],
  ),
  layer(
    ["web/**"],
    "^node:|^(\\.\\./)+src/(scheduler(?!/candidate)|store|control|api|server|agent|kubernetes)/",
    "The page runs in a browser. It reaches the server through its API alone, and shares only pure rules.",
  ),
);
