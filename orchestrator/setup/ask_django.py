"""A program for a Django project's own Python, which prints what its settings say. It cannot import readproof."""

import json
import sys
from contextlib import redirect_stdout, suppress
from importlib import import_module
from pathlib import Path


def _settings() -> dict[str, object]:
    import_module("django").setup()
    settings, urls = import_module("django.conf").settings, import_module("django.urls")
    database, hosts = settings.DATABASES["default"], set(settings.ALLOWED_HOSTS)
    own = (getattr(m, "__file__", None) for name, m in list(sys.modules.items()) if "settings" in name)
    found = {
        "engine": database["ENGINE"],
        "name": str(database["NAME"]),
        "databases": len(settings.DATABASES),
        "is_for_development": bool(
            settings.DEBUG and not settings.SECURE_SSL_REDIRECT and (not hosts or hosts & {"*", "127.0.0.1"})
        ),
        "source": "".join(Path(file).read_text(errors="replace") for file in own if file),
    }
    for name in ("admin:index", "wagtailadmin_home"):
        with suppress(urls.NoReverseMatch):
            found["entry"] = urls.reverse(name)
    if "django.contrib.auth" in settings.INSTALLED_APPS:
        user = import_module("django.contrib.auth").get_user_model()
        found["user_fields"] = [user.USERNAME_FIELD, *user.REQUIRED_FIELDS]
    return found


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        answer = _settings()
    print(json.dumps(answer))
