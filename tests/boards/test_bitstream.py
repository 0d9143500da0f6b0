import pytest

from boards.catalogue import find_board
from boards.mmcm import MMCM
from boards.on_board import open_platform
from boards.pll import PLL
from weights.errors import UserError


@pytest.mark.parametrize(
    ("input_mhz", "output_mhz", "dividers"),
    [(25, 110, (5, 22, 5)), (100, 104, (25, 26, 6)), (25, 100, (1, 4, 6))],
)
def test_the_pll_makes_the_clock_exactly_with_its_oscillator_in_range(
    input_mhz, output_mhz, dividers
):
    assert PLL.dividers(input_mhz, output_mhz) == dividers


def test_a_clock_that_the_pll_cannot_make_is_refused_with_one_that_it_can():
    with pytest.raises(UserError, match=r"cannot make 103 MHz.*--clock 103\.125"):
        open_platform(find_board("ulx3s"), 103)
    open_platform(find_board("ulx3s"), 103.125)


@pytest.mark.parametrize("output_mhz", [300, 250, 148.5, 20])
def test_the_mmcm_makes_the_clock_exactly_with_its_oscillator_in_range(output_mhz):
    divider, feedback, output = MMCM.dividers(300, output_mhz)
    assert 800 <= 300 * feedback / divider <= 1600
    assert 300 * feedback / divider / output == pytest.approx(output_mhz)


@pytest.mark.parametrize("name", ["arty-z7", "zedboard", "kv260"])
def test_a_board_with_no_uart_is_refused_with_those_that_have_one(name):
    with pytest.raises(UserError, match=f"{name}; choose one of zcu104, zcu102, ulx3s, ecpix5,"):
        open_platform(find_board(name), 100)
