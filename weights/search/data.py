"""From a user's folders to a task: simulated flare on scenes, or scenes with their labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, repeat
from pathlib import Path

import numpy as np
from numpy.random import Generator
from rich.progress import track

from weights.errors import UserError
from weights.search.labels import classes_in, merged, read_labelled
from weights.search.settings import Settings
from weights.search.tasks import IGNORED, Restoration, Segmentation, Task
from weights.training.batches import Batches, batches
from weights.training.console import CONSOLE
from weights.training.dataset import Dataset
from weights.training.folders import Pair, read_pictures
from weights.training.samples import Sampler

POOL_PIXELS = 1 << 24  # of the flare samples that all candidates share
VALIDATION_PAIRS, TEST_PAIRS = 96, 256
TEST_SEED = 2**31  # beyond any --seed
LABELLED_HELD_OUT = 5  # one picture in this many validates: rare classes need many


@dataclass(frozen=True, kw_only=True)
class Data:
    task: Task
    batches: Batches  # for long training, which would wear out the task's own samples
    digest: str
    test: Sequence[Pair] = ()  # only reported: no choice depends on it


def flare_data(settings: Settings, scenes: Sequence[Path], test: Path | None = None) -> Data:
    side, seed = settings.sample_size, settings.seed
    settings.hardware.check_possible(outputs=3, trained_size=side)
    data, unseen = _scenes(scenes, side), test and _scenes([test], side)
    training, held_out = data.split()
    sampler, rng = training.sampler(side, seed), np.random.default_rng(seed)
    count = min(settings.steps * settings.batch_size, max(POOL_PIXELS // side**2, 1))
    samples = track(range(count), "Adding flare", console=CONSOLE, transient=True)
    pool = [sampler(rng, side) for _ in samples]
    validation = _flared(held_out.sampler(side, seed + 1), rng, side, min(VALIDATION_PAIRS, count))
    return Data(
        task=Restoration(training=pool, validation=validation, side=side),
        batches=batches(sampler, side, settings.batch_size, wide_share=0),
        digest=data.digest(),
        test=_test_pairs(unseen, side) if unseen else (),
    )


def _scenes(folders: Sequence[Path], side: int) -> Dataset:
    return Dataset([x for each in folders for x in read_pictures(each, 2 * side).values()], (), ())


def _test_pairs(scenes: Dataset, side: int) -> list[Pair]:
    """The same for every search, so that their results can be compared."""
    sampler, rng = scenes.sampler(side, TEST_SEED), np.random.default_rng(TEST_SEED)
    return _flared(sampler, rng, side, TEST_PAIRS)


def _flared(sampler: Sampler, rng: Generator, side: int, count: int) -> list[Pair]:
    """Pairs with some flare. The PSNR of a clean one is so high that it would swamp the mean."""
    pairs = (sampler(rng, side) for _ in repeat(None))
    return list(islice((pair for pair in pairs if not np.array_equal(*pair)), count))


def labelled_data(
    settings: Settings, folders: Sequence[tuple[Path, Path]], test: tuple[Path, Path] | None = None
) -> Data:
    """Each of `folders`, and `test`, is a folder of pictures and the folder of their labels."""
    size = settings.hardware.size
    if settings.sample_size > min(size):
        raise UserError(
            f"a sample of {settings.sample_size} pixels a side cannot be cut from {size} frames; "
            "give a larger --size or a smaller --sample-size"
        )
    settings.hardware.check_possible(outputs=1, trained_size=None)
    found = read_labelled(folders, size)
    classes = settings.classes or classes_in(found, settings.ignore)
    pairs = merged(found, classes, settings.ignore)
    validation = pairs[::LABELLED_HELD_OUT]
    training = [pair for index, pair in enumerate(pairs) if index % LABELLED_HELD_OUT] or pairs
    names = tuple(name for name, _ in classes)
    task = Segmentation(
        training=training, validation=validation, side=settings.sample_size, classes=names
    )
    unseen = merged(read_labelled([test], size), classes, settings.ignore) if test else []
    for part, use in (training, "train"), (validation, "validate"), (unseen, "test"):
        if part and all((target == IGNORED).all() for _, target in part):
            raise UserError(f"every label that would {use} is ignored; check --ignore")
    return Data(
        task=task,
        batches=partial(task.batch, count=settings.batch_size),
        digest=Dataset((), (), pairs).digest(),
        test=unseen,
    )
