from functools import partial

import numpy as np
import pytest

from tests.weights.search.fakes import Killed, Recorder, screen, searched, settings, trial
from weights.errors import UserError
from weights.search.genome import COLUMNS, MAX_PARAMETERS, ROWS, Genome, Kind, Node
from weights.search.hardware import Hardware
from weights.search.ledger import Ledger, opened
from weights.search.trial import Ranking, Trial, cheapest_near


def genome(*nodes, output):
    return Genome(tuple(Node(kind, 8, 3, first, second) for kind, first, second in nodes), output)


def test_only_the_nodes_that_the_output_needs_become_blocks():
    nodes = (Kind.CONV_BLOCK, 0, 0), (Kind.RES_BLOCK, 0, 0), (Kind.STRIDED, 1, 2), (Kind.SUM, 3, 1)
    blocks = genome(*nodes, output=4).blueprint().blocks[1:]
    assert [(b.kind, b.inputs, b.channels, b.scale) for b in blocks] == [
        (Kind.CONV_BLOCK, (0,), 8, 1),
        (Kind.STRIDED, (1,), 16, 2),
        (Kind.SUM, (2, 1), 8, 1),
    ]


def test_a_node_that_does_nothing_makes_no_new_network():
    nodes = (Kind.CONV_BLOCK, 0, 0), (Kind.RELU, 1, 0), (Kind.CONCAT, 1, 2)
    assert genome(*nodes, output=3).blueprint() == genome(*nodes, output=1).blueprint()


def test_forced_mutation_always_changes_the_network_and_lets_inactive_genes_drift():
    rng, changed = np.random.default_rng(0), []
    parent = Genome.random(rng)
    for _ in range(100):
        child = parent.mutated(rng)
        assert child.blueprint() != parent.blueprint()
        assert len(child.blueprint().blocks) <= COLUMNS + 1 < len(child.nodes) == ROWS * COLUMNS
        changed.append(sum(a != b for a, b in zip(parent.nodes, child.nodes, strict=True)))
        parent = child
    assert np.mean(changed) > 2


def test_the_score_is_the_papers_weighted_sum():
    ranking = Ranking(settings(cost="parameters", cost_weight=0.1))
    found = ranking.score(trial(parameters=MAX_PARAMETERS / 4), accuracy=0.5)
    assert found == pytest.approx(0.1 * 0.75 + 0.9 * 0.5)


def test_the_planners_cost_is_area_at_a_rate_and_cycles_without_one():
    small, fast = trial("small", share=0.1, cycles=16384), trial("fast", share=0.6, cycles=8192)
    at_rate = settings().hardware
    fastest = Hardware(at_rate.board, type(at_rate.mode)(size=at_rate.size))
    assert Ranking(settings()).front([small, fast]) == [small]
    assert Ranking(settings(hardware=fastest)).front([small, fast]) == [fast]
    assert Ranking(settings(hardware=fastest)).smallness(fast) == 0.5


def test_the_front_holds_what_nothing_beats_at_its_cost():
    points = {"a": (1, 0.1), "b": (2, 0.1), "c": (2, 0.3), "d": (1.5, 0.4), "e": (3, 0.5)}
    trials = [trial(name, quality, share=share) for name, (quality, share) in points.items()]
    refused = Trial(name="f", layers="", quality=9, refusal="too big")
    assert [each.name for each in Ranking(settings()).front([*trials, refused])] == ["b", "e"]


@pytest.mark.parametrize(("tolerance", "expected"), [(0.02, "c"), (0.2, "a"), (0, "e")])
def test_pruning_chooses_the_cheapest_that_training_brings_near_the_whole(tolerance, expected):
    after = {"a": 0.7, "b": 0.75, "c": 0.79, "d": 0.795, "e": 0.8}
    front, asked = [trial(name, 0.1) for name in after], set()

    def trained(each):
        asked.add(each.name)
        return trial(each.name, after[each.name])

    assert cheapest_near(front[-1], front, trained, tolerance).name == expected
    assert len(asked) < len(front)


def test_evolution_climbs_higher_than_random_search(tmp_path):
    def best(method, seed):
        ledger = Ledger(tmp_path / f"{method}{seed}")
        found = searched(ledger, Recorder(), method=method, seed=seed, candidates=150, offspring=2)
        return max(each.quality for each in found)

    assert sum(best("evolve", seed) - best("random", seed) for seed in range(3)) >= 3


def test_the_seed_decides_the_candidates_and_none_comes_twice(tmp_path):
    first, again, other = (
        [each.name for each in searched(Ledger(tmp_path / str(n)), Recorder(), seed=seed)]
        for n, seed in enumerate([1, 1, 2])
    )
    assert first == again != other
    assert len(set(first)) == 40


def test_what_does_not_fit_is_never_trained(tmp_path):
    ledger, submit = Ledger(tmp_path), Recorder()
    searched(ledger, submit, partial(screen, most_blocks=4))
    recorded = [ledger.find(path.stem) for path in tmp_path.glob("trials/*.json")]
    refused = {each.name for each in recorded if each.refusal}
    assert refused
    assert len(submit.trained) == 40
    assert refused.isdisjoint(submit.trained)


def test_a_search_ends_early_when_only_the_head_fits(tmp_path):
    assert len(searched(Ledger(tmp_path), Recorder(), partial(screen, most_blocks=1))) == 1


@pytest.mark.parametrize("method", ["evolve", "random"])
def test_a_search_killed_again_and_again_trains_each_candidate_once(tmp_path, method):
    unbroken = Recorder()
    expected = searched(Ledger(tmp_path / "unbroken"), unbroken, method=method)
    ledger, trained = Ledger(tmp_path / "broken"), []
    for limit in 3, 0, 8, 13:
        with pytest.raises(Killed):
            searched(ledger, submit := Recorder(limit), method=method)
        trained += submit.trained
    submit = Recorder()
    assert searched(ledger, submit, method=method) == expected
    assert trained + submit.trained == unbroken.trained


def test_a_folder_serves_one_search_at_a_time(tmp_path):
    with opened(tmp_path, settings(), "pictures"):
        with pytest.raises(UserError, match="a search is running"):
            opened(tmp_path, settings(), "pictures").__enter__()
    with opened(tmp_path, settings(), "pictures"):
        pass


def test_a_search_resumes_only_with_its_own_settings_and_pictures(tmp_path):
    with opened(tmp_path, settings(), "pictures"):
        pass
    with pytest.raises(UserError, match="other seed, pictures"):
        opened(tmp_path, settings(seed=1), "others").__enter__()


def test_a_damaged_trial_is_named(tmp_path):
    ledger = Ledger(tmp_path)
    (first,) = searched(ledger, Recorder(), candidates=1)
    ledger.path(first.name, ".json").write_text("{")
    with pytest.raises(UserError, match=f"{first.name}.json is damaged"):
        searched(ledger, Recorder(), candidates=1)
