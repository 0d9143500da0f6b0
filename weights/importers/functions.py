"""Element-wise functions that become tables, under Keras's names."""

import math
from typing import Any

import numpy as np

from weights.graph import Floats

_ERF_GRID = np.linspace(-5, 5, 20_001)
_ERF = np.array([math.erf(x) for x in _ERF_GRID])


def sigmoid(x: Floats) -> Floats:
    return (1 + np.tanh(x / 2)) / 2


def softplus(x: Floats) -> Floats:
    return np.logaddexp(x, 0)


def erf(x: Floats) -> Floats:
    return np.interp(x, _ERF_GRID, _ERF)


def elu(x: Floats, alpha: float = 1.0) -> Floats:
    return np.where(x < 0, alpha * np.expm1(x), x)


def selu(x: Floats, alpha: float = 1.67326324, gamma: float = 1.05070099) -> Floats:
    return gamma * elu(x, alpha)


def gelu(x: Floats, approximate: bool | str = False) -> Floats:
    if approximate in (True, "tanh"):
        return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    return x * (1 + erf(x / math.sqrt(2))) / 2


def hard_sigmoid(x: Floats, alpha: float = 1 / 6, beta: float = 0.5) -> Floats:
    return (alpha * x + beta).clip(0, 1)


FUNCTIONS: dict[str, Any] = {
    "abs": lambda x: np.abs(x),
    "celu": lambda x, alpha=1.0: alpha * elu(x / alpha),
    "cos": lambda x: np.cos(x),
    "elu": elu,
    "erf": erf,
    "erfc": lambda x: 1 - erf(x),
    "exp": lambda x: np.exp(x),
    "gelu": gelu,
    "hard_shrink": lambda x, threshold=0.5: x * (np.abs(x) > threshold),
    "hard_sigmoid": hard_sigmoid,
    "hard_silu": lambda x: x * hard_sigmoid(x),
    "hard_tanh": lambda x: x.clip(-1, 1),
    "log": lambda x: np.log(x),
    "log_sigmoid": lambda x: -softplus(-x),
    "mish": lambda x: x * np.tanh(softplus(x)),
    "reciprocal": lambda x: 1 / x,
    "round": lambda x: np.rint(x),
    "selu": selu,
    "sigmoid": sigmoid,
    "sign": lambda x: np.sign(x),
    "silu": lambda x, alpha=1.0: x * sigmoid(alpha * x),
    "sin": lambda x: np.sin(x),
    "soft_shrink": lambda x, threshold=0.5: x - x.clip(-threshold, threshold),
    "softplus": softplus,
    "softsign": lambda x: x / (1 + np.abs(x)),
    "sqrt": lambda x: np.sqrt(x),
    "square": lambda x: x * x,
    "squareplus": lambda x, b=4: (x + np.sqrt(x * x + b)) / 2,
    "tanh": lambda x: np.tanh(x),
    "tanh_shrink": lambda x: x - np.tanh(x),
    "thresholded_relu": lambda x, alpha=1.0: x * (x > alpha),
}
SYNONYMS = {"absolute": "abs", "exponential": "exp", "hard_swish": "hard_silu", "swish": "silu"}
FUNCTIONS |= {name: FUNCTIONS[usual] for name, usual in SYNONYMS.items()}

# Beyond these, a function is within a tenth of a pixel's step of its limit.
DOMAINS = {"erf": 3.0, "hard_tanh": 1.0, "sigmoid": 8.0, "tanh": 4.0}
