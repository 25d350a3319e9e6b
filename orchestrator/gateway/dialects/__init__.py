"""The providers' API formats, by the word before the slash in `--model`."""

from readproof.orchestrator.gateway.dialects.anthropic import Anthropic
from readproof.orchestrator.gateway.dialects.base import Dialect
from readproof.orchestrator.gateway.dialects.gemini import Gemini
from readproof.orchestrator.gateway.dialects.openai import OpenAI

DIALECTS: dict[str, type[Dialect]] = {"openai": OpenAI, "anthropic": Anthropic, "gemini": Gemini}
