// The page's files are plain scripts that share one scope. NODE_PATH leads to these two packages.
module.exports = [
  require("@eslint/js").configs.recommended,
  { languageOptions: { sourceType: "script", globals: require("globals").browser } },
  { rules: { "no-redeclare": ["error", { builtinGlobals: false }] } },
];
