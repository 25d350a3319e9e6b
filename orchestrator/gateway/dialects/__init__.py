"""The providers' API formats."""

from readproof.orchestrator.gateway.dialects.anthropic import Anthropic
from readproof.orchestrator.gateway.dialects.base import MainDialect
from readproof.orchestrator.gateway.dialects.completions import ChatCompletions
from readproof.orchestrator.gateway.dialects.gemini import Gemini

# By the word before the slash in `--model`: the dialect into which calls in another provider's are translated.
DIALECTS: dict[str, type[MainDialect]] = {"openai": ChatCompletions, "anthropic": Anthropic, "gemini": Gemini}
