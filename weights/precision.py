"""The word lengths that `--precision wNaM` names."""

import re
from typing import NamedTuple

from weights.errors import UserError

AUTO, THESIS = "auto", "thesis"
BITS = range(2, 17)


class Precision(NamedTuple):
    weight_bits: int
    activation_bits: int
    unseen: float = 1e-8  # the share of values expected beyond all that calibration saw

    @classmethod
    def parse(cls, text: str) -> "Precision":
        match = re.fullmatch(r"w([0-9]{1,2})a([0-9]{1,2})", text)
        if not match or not all(int(bits) in BITS for bits in match.groups()):
            raise UserError(
                f"unknown precision {text!r}; use {AUTO}, {THESIS}, or wNaM such as w8a8 "
                f"with N and M from {BITS[0]} to {BITS[-1]}"
            )
        return cls(int(match[1]), int(match[2]))

    def __str__(self) -> str:
        return f"w{self.weight_bits}a{self.activation_bits}"

    @property
    def weight_limit(self) -> int:
        return 2 ** (self.weight_bits - 1) - 1
