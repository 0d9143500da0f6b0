import socket
from functools import partial

import pytest

from tests.weights.search.fakes import Recorder, searched, train, train_but_die_once
from weights.errors import UserError
from weights.search import workers
from weights.search.ledger import Ledger

distributed = pytest.importorskip("distributed")


@pytest.fixture
def unbroken(tmp_path):
    return searched(Ledger(tmp_path / "unbroken"), Recorder(), candidates=12)


def test_a_dead_local_worker_stops_the_search_which_then_resumes(tmp_path, unbroken):
    work, ledger = partial(train_but_die_once, tmp_path / "died"), Ledger(tmp_path / "broken")
    with pytest.raises(UserError, match="a worker died"), workers.local_workers(work, 2) as submit:
        searched(ledger, submit, candidates=12)
    with workers.local_workers(work, 2) as submit:
        assert searched(ledger, submit, candidates=12) == unbroken


def test_a_cluster_loses_no_candidate_when_a_worker_is_killed(tmp_path, unbroken, cluster):
    work = partial(train_but_die_once, tmp_path / "died")
    with workers.dask_workers(work, cluster.scheduler_address) as submit:
        assert searched(Ledger(tmp_path / "cluster"), submit, candidates=12) == unbroken
    assert (tmp_path / "died").exists()


def test_an_address_with_no_scheduler_is_refused(monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(UserError, match="no Dask scheduler answers"):
            workers.dask_workers(train, address).__enter__()
