"""What an agent that is a program is given: its folder, its variables, its MCP server and its way to the gateway."""
