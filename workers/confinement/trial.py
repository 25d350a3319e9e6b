"""Finding out, before any rollout, how far this machine can confine an agent."""

import shutil

from msgspec.structs import replace

from readproof.common.errors import InputError, PlatformError, describe
from readproof.common.process.portable import IS_LINUX
from readproof.common.process.scratch import scratch_folder
from readproof.workers.confinement.place import open_confined
from readproof.workers.confinement.spec import ConfinementSpec

# Each program, with the Debian package that has it.
_PACKAGES = {"bwrap": "bubblewrap", "slirp4netns": "slirp4netns"}


async def possible_confinement(spec: ConfinementSpec) -> tuple[ConfinementSpec, str | None]:
    """As much of `spec` as works here, and a warning if that is not all of it. Raises rather than weaken `strict`."""
    if not spec.confines or (cause := await obstacle(spec)) is None:
        return spec, None
    if spec.mode == "strict":
        raise InputError(f"--confine strict is impossible on this machine: {cause}")
    if (worse := await obstacle(partly := replace(spec, shares_network=True))) is None:
        reach = "Files and processes are hidden from it, but it can reach the instances' ports"
        return partly, f'The agent is not fully confined, so verdicts say "off": {cause}. {reach}.'
    reach = "It can reach the store, the signing key and the journal"
    return replace(spec, mode="off"), f'The agent is not confined, so verdicts say "off": {worse}. {reach}.'


async def obstacle(spec: ConfinementSpec) -> str | None:
    if not IS_LINUX:
        return "confinement needs Linux"
    for name in _PACKAGES if spec.reaches_other_machines else ["bwrap"]:
        if not shutil.which(name):
            return f"{name} is not installed (apt-get install {_PACKAGES[name]})"
    with scratch_folder() as scratch:
        try:
            async with open_confined(spec, scratch, ()):
                return None
        except (PlatformError, OSError) as error:
            return describe(error).rstrip(".")
