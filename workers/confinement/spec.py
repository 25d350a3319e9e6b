"""What a worker is told about confinement."""

from msgspec import Struct


class ConfinementSpec(Struct, frozen=True):
    """How agents are to be confined, and what is kept from them."""
