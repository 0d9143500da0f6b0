"""Filling in the scripts of `boards/templates`."""

import re
from collections.abc import Iterable
from importlib.resources import files


def template(name: str, **values: str) -> str:
    """The template with each `@key@` replaced. What is put in is not searched again."""
    text = files("boards").joinpath("templates", name).read_text()
    return re.sub(r"@(\w+)@", lambda match: values[match[1]], text)


def tcl_word(text: str) -> str:
    """One word that Tcl reads as `text` and never runs."""
    if re.fullmatch(r"[\w./-]+", text):
        return text
    if re.fullmatch(r"[\w .,:;'/-]*", text):
        return f"{{{text}}}"
    return re.sub(r"[^\w./-]", lambda match: f"\\u{ord(match[0]):04x}", text)


def tcl_words(words: Iterable[object]) -> str:
    return " ".join(tcl_word(str(word)) for word in words)
