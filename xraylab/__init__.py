"""The `xraylab` command: folder runs, reports, the MCP server and the agent."""
