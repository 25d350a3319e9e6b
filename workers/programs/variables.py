"""The environment variables that lead a program's SDKs to the gateway, and nowhere else."""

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
    "BROWSER_USE_NO_UPDATE_CHECK": "1",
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
# What each SDK expects after the gateway's origin. The last is LiteLLM's.
_PATHS = {
    "OPENAI_BASE_URL": "/v1",
    "ANTHROPIC_BASE_URL": "",
    "GOOGLE_GEMINI_BASE_URL": "",
    "GEMINI_API_BASE": "/v1beta",
}
# Frameworks that choose a model by themselves would otherwise shape their requests for another.
_MODELS = ("READPROOF_MODEL", "OPENAI_DEFAULT_MODEL", "ANTHROPIC_MODEL", "GEMINI_MODEL")
GATEWAY_VARIABLES = (*_KEYS, *_PATHS, *_MODELS)


def gateway_variables(origin: str, token: str, model: str) -> dict[str, str]:
    """`origin` is where the program reaches the gateway, and `model` is PROVIDER/NAME."""
    addresses = {name: origin + path for name, path in _PATHS.items()}
    return addresses | dict.fromkeys(_KEYS, token) | dict.fromkeys(_MODELS, model.partition("/")[2])
