"""The real `gepa.optimize` through our adapter."""

import gepa
import pytest

from readproof.orchestrator import PlatformError, load_experiment
from readproof.orchestrator.adapters.gepa import gepa_adapter

RULE = "Before you open a chart, match the date of birth."


def optimise(provider, tmp_path, cap):
    provider.brain = lambda prompt: f"```\n{RULE if 'another subject' in prompt else 'Hurry.'}\n```"
    settings = provider.settings(agent="scripted", max_spend=cap, tasks="mockmed/lookalike", screenshots="none")
    with gepa_adapter(load_experiment(runs=tmp_path, **settings)) as adapter:
        return gepa.optimize(
            adapter.seed_candidate,
            adapter.examples(range(2)),
            adapter.examples(range(100, 102)),
            adapter=adapter,
            reflection_lm=adapter.reflection_lm,
            reflection_minibatch_size=2,
            max_metric_calls=8,
        )


def test_gepa_fixes_lookalike_from_read_back(provider, tmp_path):
    result = optimise(provider, tmp_path, 1)
    assert result.best_candidate == {"AGENTS.md": RULE}
    assert result.val_aggregate_scores == [-1, 1]


def test_the_cap_stops_gepa_though_it_swallows_a_proposers_errors(provider, tmp_path, fake_rollouts):
    with pytest.raises(PlatformError, match="cap"):
        optimise(provider, tmp_path, 0)
    assert provider.calls == []
