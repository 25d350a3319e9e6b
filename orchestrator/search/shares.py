"""How a search's limits are divided between exploring and the held-out runs."""

import math

from readproof.common.errors import InputError
from readproof.orchestrator.config.experiment import Experiment
from readproof.scorer.analysis.gate import GateThresholds

EXPLORING_SHARE = 0.6


def exploring_rollouts(experiment: Experiment, tasks: int) -> float:
    """The part of --max-rollouts for training cases. A limit that leaves no whole round is refused."""
    limit, k, pairs = experiment.max_rollouts, experiment.k, GateThresholds().min_pairs
    if limit is None:
        return math.inf
    held_out = 2 * tasks * (experiment.held_out or (pairs if experiment.as_published else math.ceil(pairs / tasks)))
    # The base's cases come in doubling batches, except as published.
    base = (
        k if experiment.as_published else experiment.repeats * 2 ** max(0, math.ceil(math.log2(k / experiment.repeats)))
    )
    one_round = tasks * (base + 3 * k * experiment.repeats)
    if limit < one_round + held_out:
        raise InputError(
            f"--max-rollouts {limit} is too few: one round takes {one_round} and the held-out runs {held_out}; "
            f"give at least {one_round + held_out}, or lower --k, --held-out or the number of tasks"
        )
    if experiment.held_out or experiment.as_published:
        return limit - held_out
    return min(limit - held_out, max(one_round, int(limit * EXPLORING_SHARE)))
