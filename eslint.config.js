import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target", ".venv", "test-results"] },
  js.configs.recommended,
  {
    rules: {
      eqeqeq: "error",
      "no-var": "error",
      "prefer-const": "error",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
          property,
          message: "Users' text must stay text: build elements with lib/dom.js.",
        })),
      ],
    },
  },
  { files: ["static/**"], languageOptions: { globals: globals.browser } },
  {
    files: ["tests/**", "benches/**", "scripts/**", "*.config.js"],
    languageOptions: { globals: { ...globals.node, ...globals.browser } },
  },
];
