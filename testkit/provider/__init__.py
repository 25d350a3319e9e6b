"""A paid provider on loopback. It speaks four wire formats, refuses what they forbid, and makes its own bill."""

from testkit.provider.careful import careful
from testkit.provider.server import KEY, KEYS, PRICE, Call, Provider, texts
from testkit.provider.wire import Reply, ToolUse

__all__ = ["KEY", "KEYS", "PRICE", "Call", "Provider", "Reply", "ToolUse", "careful", "texts"]
