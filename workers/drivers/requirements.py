"""What each surface needs to have installed."""

import shutil
from importlib.util import find_spec

from readproof.common.errors import InputError
from readproof.common.process.portable import IS_LINUX
from readproof.journal.meta import SurfaceName

# Each program, with the Debian package that has it.
_DESKTOP = {"Xvfb": "xvfb", "xdotool": "xdotool"}
_RDP = {"freerdp-shadow-cli": "freerdp2-shadow-x11", "xfreerdp": "freerdp2-x11"}
_PROGRAMS = {"desktop": _DESKTOP, "rdp": _DESKTOP | _RDP}


def missing_packages(surface: SurfaceName) -> list[str]:
    return [package for name, package in _PROGRAMS.get(surface, {}).items() if not shutil.which(name)]


def require(surface: SurfaceName) -> None:
    if surface == "dom":
        return
    if surface in _PROGRAMS and not IS_LINUX:
        raise InputError(f"--surface {surface} needs Linux; on this system, use dom or pixels")
    commands = []
    if packages := missing_packages(surface):
        commands.append(f"apt-get install {' '.join(packages)}")
    if not (find_spec("rapidocr") and find_spec("onnxruntime")):
        commands.append("pip install 'readproof[ocr]'")
    if commands:
        raise InputError(f"--surface {surface} needs more than is installed; run: {' && '.join(commands)}")
