"""Makes sure that a run's folder is new, or is this same run's to resume."""

import json
from dataclasses import asdict
from pathlib import Path

from weights.errors import UserError
from weights.files import write_whole
from weights.training.settings import Settings

RECORD = "run.json"
LATER_SETTINGS = {"task": Settings.task, "shares": list(Settings.shares), "teacher": None}


def claim(out: Path, settings: Settings, pictures: str) -> None:
    """`pictures` is a digest of the training data, which may move as long as it does not change."""
    facts = {k: v for k, v in asdict(settings).items() if k not in ("scenes", "flares", "pairs")}
    text = json.dumps(facts | {"pictures": pictures}, indent=2)
    if not out.exists() or not any(out.iterdir()):
        write_whole(out / RECORD, text.encode())
        return
    try:
        # A run from before a setting existed had its default.
        recorded = LATER_SETTINGS | json.loads((out / RECORD).read_bytes())
        changed = [key for key, value in json.loads(text).items() if recorded[key] != value]
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        raise UserError(
            f"{out} holds files that are not a training run; give a new --out"
        ) from None
    if changed:
        raise UserError(
            f"{out} holds a run with other {', '.join(changed)}; "
            "repeat its command to resume it, or give a new --out"
        )
