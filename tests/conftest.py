from pathlib import Path

import pytest

from weights import calibration


@pytest.fixture(scope="session")
def outside_data() -> Path:
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the thesis's model and other people's photographs in ../shared/data")
    return folder


@pytest.fixture
def brief_calibration(monkeypatch):
    monkeypatch.setattr(calibration, "PICTURES", 16)
    monkeypatch.setattr(calibration, "SIDE", 32)
