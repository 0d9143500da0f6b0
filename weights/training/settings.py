"""Everything that decides what a training run produces."""

from dataclasses import dataclass, replace
from pathlib import Path

FLARE, RCC = TASKS = "flare", "rcc"
TRANSFER = "flarenet-tl"
THESIS_SAMPLES = 23_644  # an epoch
Shares = tuple[float, ...]  # of simulated samples: night flare, day flare and clean
USUAL_SHARES: Shares = 0.31, 0.52, 0.17
USUAL_LOSS = (
    ("rmse", 1.5),
    ("mae", 1.5),
    ("dark", 0.7),
    ("edges", 1.0),
    ("sparse_ssim", 4.0),
    ("harm", 6.0),
)


@dataclass(frozen=True, kw_only=True)
class Settings:
    task: str = FLARE
    scenes: tuple[Path, ...] = ()
    flares: tuple[Path, ...] = ()
    pairs: tuple[Path, ...] = ()
    architecture: str = "flarenet"
    encoder: str | None = None  # the file that `TRANSFER` takes its encoder from
    freeze_encoder: bool = False
    start: str | None = None  # a model to fine-tune, in place of a new `architecture`
    teacher: str | None = None  # a model whose results mostly replace the targets
    bgr: bool = False
    size: int = 256
    shares: Shares = USUAL_SHARES
    wide_share: float = 0.1
    clean_tries: int = 4
    schedule: str = "anneal"
    loss: tuple[tuple[str, float], ...] = USUAL_LOSS
    learning_rate: float = 2e-3
    batch_size: int = 8
    draft_steps: int = 0
    steps: int = 2000
    qat_steps: int = 200
    epoch_steps: int = 100
    precision: str = "w8a8"
    bfloat16: bool = False
    seed: int = 0


FINE_TUNING_RATE = 3e-4
SCHEDULES = "anneal", "thesis"


def for_task(settings: Settings, task: str) -> Settings:
    """RCC has no clean pictures to spare and no field of view, and is judged by its PSNR."""
    if task == FLARE:
        return settings
    return replace(
        settings,
        task=task,
        architecture="magic",
        wide_share=0.0,
        loss=(("rmse", 1.0),) if settings.loss == USUAL_LOSS else settings.loss,
    )


def defaults(schedule: str, architecture: str) -> Settings:
    """The thesis trains its two networks differently (sections 4.1.1 and 4.1.2)."""
    if schedule != "thesis":
        return Settings()
    rate, batch_size, epochs = (1e-4, 8, 100) if architecture == TRANSFER else (1e-3, 12, 200)
    epoch_steps = THESIS_SAMPLES // batch_size
    return Settings(
        wide_share=0.0,
        clean_tries=1,
        schedule=schedule,
        loss=(("ssim", 1.0),),
        learning_rate=rate,
        batch_size=batch_size,
        steps=epochs * epoch_steps,
        qat_steps=5 * epoch_steps,
        epoch_steps=epoch_steps,
    )
