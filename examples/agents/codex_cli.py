"""The Codex CLI, which reads the harness as AGENTS.md, acts through the rollout's MCP server and calls Responses."""

import os

from codex_cli_bin import bundled_codex_path

settings = {
    "model": os.environ["READPROOF_MODEL"],
    "model_provider": "readproof",
    "model_providers.readproof.name": "readproof",
    "model_providers.readproof.base_url": os.environ["OPENAI_BASE_URL"],
    "model_providers.readproof.env_key": "OPENAI_API_KEY",
    "mcp_servers.app.url": os.environ["READPROOF_MCP_URL"],
    "mcp_servers.app.required": "true",
    "web_search": "disabled",  # The provider would run it, at a cost that the cap cannot bound.
    "analytics.enabled": "false",
    "check_for_update_on_startup": "false",
    "features.plugins": "false",  # Codex would fetch their list at each start.
}
flags = [f"--config={name}={value}" for name, value in settings.items()]
command = ["codex", "exec", "--skip-git-repo-check", *flags, "--", os.environ["READPROOF_INSTRUCTION"]]
# A home of its own keeps your login, your settings and other rollouts out of the measurement.
os.execve(bundled_codex_path(), command, os.environ | {"CODEX_HOME": os.environ["TMPDIR"]})
