"""The JSON documents that `--json` prints and that the MCP tools return. docs/integrations.md describes them."""
