"""Keeping the credentials of a Compose project out of what its services print."""

from collections.abc import Mapping

from readproof.common.secrets import SHORTEST, Secrets
from readproof.scorer.judging.values.secrecy import is_credential, without_credentials
from readproof.workers.sandbox.project import Model, has_marker, plain


class Credentials:
    """The declared secrets, and each variable of a service whose name says that it is a credential."""

    def __init__(self, model: Model, secrets: Mapping[str, str]) -> None:
        values = {}
        for service, settings in model["services"].items():
            for name, value in settings.get("environment", {}).items():
                # What a marker stands for is among the declared ones.
                if value and len(value) >= SHORTEST and not has_marker(value) and is_credential("", name, value):
                    values[name if name not in values else f"{name}_of_{service}"] = plain(value)
        self._secrets = Secrets({**values, **secrets})

    def hide(self, text: str) -> str:
        return without_credentials(self._secrets.hide(text))
