"""The messages between the orchestrator and the keeper of its staging servers."""

from msgspec import Struct

from readproof.workers.sandbox.app import AppSpec


class KeeperConfig(Struct, frozen=True, tag=True):
    """The first request: the app, and the secrets that its commands and stores use."""

    app: AppSpec
    secrets: dict[str, str]


class Hold(Struct, frozen=True, tag=True):
    """A request for the sole use of one of the app's servers. It is answered by `Held`, and in the end `Released`."""

    server: int


class Held(Struct, frozen=True, tag=True):
    """The event that a rollout can use the server. The reply is true to have it reset again, or else releases it."""


class Released(Struct, frozen=True, tag=True):
    """The last event: the server is free for others, and was reset unless there is a `failure`."""

    failure: str | None
