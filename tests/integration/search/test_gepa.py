"""The real `gepa.optimize` through our adapter."""

from pathlib import Path

import gepa
import pytest

from readproof.journal.harness import Harness
from readproof.orchestrator import PlatformError, load_experiment
from readproof.orchestrator.adapters.gepa import gepa_adapter

RULE = "Before you open a chart, match the date of birth."


def optimise(provider, tmp_path, cap, *, stopper=False, max_metric_calls=8, **settings):
    provider.brain = lambda prompt: f"```\n{RULE if 'another subject' in prompt else 'Hurry.'}\n```"
    usual = {"agent": "scripted", "max_spend": cap, "tasks": "mockmed/lookalike", "screenshots": "none"}
    with gepa_adapter(load_experiment(runs=tmp_path, **provider.settings(**usual | settings))) as adapter:
        result = gepa.optimize(
            adapter.seed_candidate,
            adapter.examples(range(2)),
            adapter.examples(range(100, 102)),
            adapter=adapter,
            reflection_lm=adapter.reflection_lm,
            reflection_minibatch_size=2,
            max_metric_calls=max_metric_calls,
            stop_callbacks=adapter.stopper if stopper else None,
            skip_perfect_score=False,
        )
    return result, adapter.ended_early


def test_gepa_fixes_lookalike_from_read_back(provider, tmp_path):
    result, ended_early = optimise(provider, tmp_path, 1)
    assert result.best_candidate == {"AGENTS.md": RULE}
    assert result.val_aggregate_scores == [-1, 1]
    assert ended_early is None


def test_gepa_can_write_guards_and_carries_procedures_through(provider, tmp_path):
    enforced = Harness.read(Path(__file__).parents[3] / "examples" / "enforced").files
    guards = enforced.pop("guards.toml")
    Harness(enforced).write(tmp_path / "mine")
    provider.brain = lambda prompt: f"```toml\n{guards}```" if "guards.toml, which must stay valid" in prompt else ""
    settings = provider.settings(agent="scripted", max_spend=1, tasks="mockmed/lookalike", screenshots="none")
    with gepa_adapter(load_experiment(runs=tmp_path, harness=tmp_path / "mine", max_steps=8, **settings)) as adapter:
        result = gepa.optimize(
            {"guards.toml": ""} | adapter.seed_candidate,
            adapter.examples(range(1)),
            adapter=adapter,
            reflection_lm=adapter.reflection_lm,
            reflection_minibatch_size=1,
            max_metric_calls=3,
        )
    assert result.best_candidate == enforced | {"guards.toml": guards.strip()}
    assert result.val_aggregate_scores[0] == -1 < result.val_aggregate_scores[1]


@pytest.mark.parametrize("stopper", [False, True])
def test_at_the_cap_gepa_stops_and_returns_its_best_so_far(provider, tmp_path, fake_rollouts, capsys, stopper):
    # One reflection fits, and its usage leaves no room for another.
    provider.meddle = lambda call: call.answer.update(usage={"prompt_tokens": 1, "completion_tokens": 4_000})
    result, ended_early = optimise(provider, tmp_path, 0.1, stopper=stopper, max_metric_calls=10**6)
    assert result.best_candidate == {"AGENTS.md": RULE}
    assert "the cap of $0.10 is reached" in ended_early
    assert len(provider.calls) == 1
    assert (result.total_metric_calls < 20) == stopper
    assert "Traceback" not in capsys.readouterr().out


def test_a_cap_that_pays_for_no_rollout_returns_the_seed(provider, tmp_path, fake_rollouts):
    result, ended_early = optimise(provider, tmp_path, 0, agent="model", max_metric_calls=10**6)
    assert len(result.candidates) == 1
    assert "cap" in ended_early
    assert provider.calls == []


def test_a_refused_key_is_raised_though_gepa_swallows_a_proposers_errors(provider, tmp_path, fake_rollouts):
    provider.meddle = lambda call: call.refuse(401, {"message": "Incorrect API key"})
    with pytest.raises(PlatformError, match="refused"):
        optimise(provider, tmp_path, 1, stopper=True)
