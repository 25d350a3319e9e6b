"""The three wire formats, by the word before the slash in `--model`."""

from readproof.orchestrator.gateway.providers.anthropic import Anthropic
from readproof.orchestrator.gateway.providers.base import Provider
from readproof.orchestrator.gateway.providers.gemini import Gemini
from readproof.orchestrator.gateway.providers.openai import OpenAI

PROVIDERS: dict[str, type[Provider]] = {"openai": OpenAI, "anthropic": Anthropic, "gemini": Gemini}
