"""`app.cache`: the key under which the result of `prepare` is kept between commands."""

import logging
import os
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from readproof.common.digests import digest_value
from readproof.common.errors import InputError
from readproof.orchestrator.config.confinement import named_files
from readproof.orchestrator.config.suite import Suite


def cache_key(suite: Suite) -> str | None:
    """None if nothing is to be cached. The suite has its digest, and each worker adds what its own machine decides."""
    app, secrets = suite.app, suite.rules.secrets
    if app.cache is None:
        return None
    if made_up := [name for name in secrets if not os.environ.get(name)]:
        logging.getLogger("readproof").warning(
            f"app.cache is not used, since the secret {made_up[0]} is made up anew for each run. Set that variable."
        )
        return None
    inputs = [*map(Path, app.cache), *named_files(app.prepare, app.here), *named_files((*app.env.values(),), app.here)]
    modes = [Path(app.seed, name).lstat().st_mode for name in app.seed_files]
    # Test records are often dated from today.
    given = [datetime.now(UTC).date(), app.here, app.env, suite.rules.secret_values()]
    return digest_value([suite.digest, modes, repr(given), [state for path in inputs for state in _states(path)]])


def _states(path: Path) -> Iterator[str]:
    """A file is not read, since it can be a dump of any size."""
    if not path.exists():
        raise InputError(f"app.cache: there is no {path}")
    for one in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if one.is_file() and not {".git", "__pycache__"} & {*one.relative_to(path).parts}:
            yield repr((one, (found := one.stat()).st_size, found.st_mtime_ns, found.st_ctime_ns))
