"""What specialists can call: built-in tools, users' functions and MCP servers."""
