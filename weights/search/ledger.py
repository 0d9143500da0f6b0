"""A search's folder: whose it is, and every trial that has ended."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, cast

from filelock import FileLock, Timeout

from weights.errors import UserError
from weights.files import write_whole
from weights.search.settings import Settings
from weights.search.trial import Outcome, Trial
from weights.training.claim import claim

LOCK, TRIALS = ".lock", "trials"


@dataclass(frozen=True)
class Ledger:
    out: Path

    def path(self, name: str, suffix: str) -> Path:
        return self.out / TRIALS / f"{name}{suffix}"

    def find(self, name: str) -> Trial | None:
        path = self.path(name, ".json")
        try:
            return Trial.from_json(json.loads(path.read_bytes()))
        except FileNotFoundError:
            return None
        except (ValueError, LookupError, TypeError):
            raise UserError(f"{path} is damaged; delete it to try that candidate again") from None

    def record(self, outcome: Outcome) -> None:
        """The trial's own file comes last, so a trial that is found has its models."""
        facts = json.dumps(asdict(outcome.trial), indent=1).encode()
        for suffix, data in (*outcome.files.items(), (".json", facts)):
            write_whole(self.path(outcome.trial.name, suffix), data)


@contextmanager
def opened(out: Path, settings: Settings, pictures: str) -> Iterator[Ledger]:
    """The ledger in a new folder, or in one that this same search has left."""
    claim(out, cast(Any, settings), pictures)
    try:
        lock = FileLock(out / LOCK).acquire(blocking=False)
    except Timeout:
        raise UserError(f"a search is running in {out}; let it end, or give a new --out") from None
    with lock:
        yield Ledger(out)
