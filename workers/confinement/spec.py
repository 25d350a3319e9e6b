"""What a worker is told about confinement."""

from msgspec import Struct

from readproof.journal.verdict import Confinement


class ConfinementSpec(Struct, frozen=True):
    """How agents are to be confined, and what is kept from them. All paths are absolute."""

    mode: Confinement = "off"
    # The agent's own folder, which it can always write in.
    folder: str = ""
    # Files and folders that it must not read.
    hidden: tuple[str, ...] = ()
    # Those that it can read but not change.
    read_only: tuple[str, ...] = ()
    journal: str = ""
    # Ranges of IPv4 addresses that it must not reach, such as those of containers.
    unreachable: tuple[str, ...] = ()
    # Set by a machine that can hide files and processes, but cannot give an agent a network of its own.
    shares_network: bool = False

    @property
    def confines(self) -> bool:
        return self.mode in ("auto", "strict")

    @property
    def reaches_other_machines(self) -> bool:
        """Whether it has a network of its own with a way out."""
        return self.mode == "auto" and not self.shares_network

    @property
    def stated(self) -> Confinement:
        """What verdicts say. A part of confinement is not claimed as the whole."""
        return "off" if self.shares_network else self.mode
