"""Keeping money and time for the held-out runs, and fitting those runs to what is left."""

import math

import anyio

from readproof.journal.ledger import read_ledger
from readproof.orchestrator.runner.questions import PROPOSING
from readproof.orchestrator.search.evaluator import Evaluator
from readproof.orchestrator.search.shares import EXPLORING_SHARE

_MARGIN = 1.25


def set_aside(lab: Evaluator) -> None:
    """Money is kept back only if rollouts cost any."""
    model = lab.plan.base.model
    priced = model is not None and bool(model.price.input or model.price.output)
    lab.allow(money=EXPLORING_SHARE if priced else 1, time=EXPLORING_SHARE)


def affordable_rollouts(lab: Evaluator, rollouts_so_far: int) -> float:
    """By what training rollouts cost and took. Call it once the whole budget is allowed again."""
    limits = [math.inf]
    model, metering = lab.plan.base.model, lab.plan.metering
    if model and metering:
        books = read_ledger(lab.plan.folder.ledger)
        if each := float(books.spent - books.by_task[PROPOSING]) / max(1, rollouts_so_far):
            # The last call needs room for its whole reservation.
            left = metering.cap - books.spent - model.dearest(8_000, model.max_output_tokens)
            limits.append(float(left) / (each * _MARGIN))
    if lab.rolled:
        now = anyio.current_time()
        limits.append((lab.deadline - now) / ((now - lab.started) / lab.rolled * _MARGIN))
    return min(limits)
