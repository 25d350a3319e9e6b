from importlib.util import find_spec

import pytest

from readproof.common.errors import InputError
from readproof.workers.drivers.requirements import require


def needs(surface):
    try:
        require(surface)
    except InputError as error:
        pytest.skip(str(error))
    if surface != "pixels" and not find_spec("_tkinter"):
        pytest.skip("needs a Python with tkinter")
