"""The environment variables that lead a program's SDKs to the gateway, and nowhere else."""

from readproof.workers.agents.base import Briefing

# Traces hold prompts, and would leave the machine around the scrubber.
TELEMETRY_OFF = {
    "DO_NOT_TRACK": "1",
    # OpenTelemetry, which pydantic-ai, Google's ADK and others trace with.
    "OTEL_SDK_DISABLED": "true",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "ANTHROPIC_OPEN_TELEMETRY": "false",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    # browser-use.
    "ANONYMIZED_TELEMETRY": "false",
    "BROWSER_USE_CLOUD_SYNC": "false",
    "BROWSER_USE_VERSION_CHECK": "false",
    "BH_UPDATE_CHECK": "false",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    # A program may load a `.env` file that switches these on, which does not replace a variable that is set.
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    # LiteLLM would fetch its price list at each start.
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}
_KEYS = ("OPENAI_API_KEY", "CODEX_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "GOOGLE_API_KEY")


def gateway_variables(briefing: Briefing, origin: str) -> dict[str, str]:
    """`origin` is where the program reaches the gateway."""
    assert briefing.gateway is not None
    model = str(briefing.options.get("model", "")).partition("/")[2]
    return dict.fromkeys(_KEYS, briefing.gateway.token) | {
        "OPENAI_BASE_URL": f"{origin}/v1",
        "ANTHROPIC_BASE_URL": origin,
        "GOOGLE_GEMINI_BASE_URL": origin,
        # LiteLLM would otherwise go to Google's own host.
        "GEMINI_API_BASE": f"{origin}/v1beta",
        "READPROOF_MODEL": model,
        # Those that choose a model by themselves would otherwise shape their requests for another.
        "OPENAI_DEFAULT_MODEL": model,
        "ANTHROPIC_MODEL": model,
        "GEMINI_MODEL": model,
    }
