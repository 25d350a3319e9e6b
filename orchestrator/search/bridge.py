"""A lab for synchronous optimisers, which call it from threads of their own."""

from collections.abc import Iterator
from contextlib import contextmanager

from anyio.from_thread import BlockingPortal, start_blocking_portal

from readproof.orchestrator.experiment import Experiment
from readproof.orchestrator.search.lab import Lab, open_lab
from readproof.orchestrator.search.setup import plan_search


@contextmanager
def blocking_lab(experiment: Experiment, *, needs_model: bool = False) -> Iterator[tuple[BlockingPortal, Lab]]:
    """Use it as `portal.call(lab.measure, harness, batch)`, from any thread."""
    plan = plan_search(experiment, needs_model=needs_model, proposes=False)
    failure = None
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(open_lab(plan)) as lab:
        try:
            yield portal, lab
        except BaseException as error:  # noqa: BLE001 - raised below, as itself and not inside a task group's wrapper
            failure = error
    if failure:
        raise failure
