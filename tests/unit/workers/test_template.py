"""Sharing the result of `prepare`. Two objects stand for two workers, since a file's lock tells them apart too."""

import os
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import anyio
import anyio.lowlevel
import pytest

from readproof.common.concurrency import gather
from readproof.common.errors import PlatformError
from readproof.common.process.scratch import MOST_CACHED, cached_folder
from readproof.workers.sandbox.resources import Resources
from readproof.workers.sandbox.template import FILES, SharedTemplate

pytestmark = pytest.mark.anyio


async def make(folder):
    (folder / FILES).mkdir()
    await anyio.lowlevel.checkpoint()
    (folder / FILES / "records").write_text("whole")
    return [folder.name]


@pytest.fixture
def get(tmp_path):
    with ExitStack() as held:
        yield lambda make=make, resources=None: SharedTemplate(tmp_path, held).get(make, resources or Resources())


async def test_workers_that_start_together_make_one_template(get, tmp_path):
    made = await gather(partial(get) for _ in range(4))
    (folder,) = tmp_path.glob("template-*")
    assert {(one.folder, *one.facts) for one in made} == {(str(folder), folder.name)}


async def test_a_template_that_failed_is_not_used_and_can_be_kept(get, tmp_path):
    async def fail(folder):
        await make(folder)
        raise PlatformError("no such table")

    async with Resources() as resources:
        with pytest.raises(PlatformError):
            await get(fail, resources)
        made = await get()
        resources.keep_in = tmp_path / "kept"
    assert (tmp_path / "kept/records").read_text() == "whole"
    assert [str(path) for path in tmp_path.glob("*template-*")] == [made.folder]


async def test_what_a_killed_worker_left_is_removed(get, tmp_path):
    (tmp_path / "template-half").mkdir()
    (tmp_path / "template.json").write_text('{"folder": "')
    made = await get()
    assert [str(path) for path in tmp_path.glob("template-*")] == [made.folder]


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_text("written by an instance")])
async def test_a_template_that_was_changed_is_made_anew_and_left_to_its_users(get, harm):
    first = await get()
    harm(Path(first.folder, FILES, "records"))
    assert await anyio.Path((await get()).folder, FILES, "records").read_text() == "whole"
    assert await anyio.Path(first.folder).exists()


def test_the_cache_keeps_the_latest_templates_and_those_in_use(tmp_path):
    with cached_folder(tmp_path, "in-use") as in_use:
        os.utime(in_use, (0, 0))
        for number in range(1, MOST_CACHED + 3):
            with cached_folder(tmp_path, str(number)) as folder:
                os.utime(folder, (number, number))
    kept = {path.name.removeprefix("cached-") for path in tmp_path.iterdir()}
    assert kept == {"in-use", *map(str, range(3, MOST_CACHED + 3))}
