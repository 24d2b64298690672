"""Antibodies under their vendors' names, and the genes of their targets."""

import re
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
import pandas as pd

_GREEK = str.maketrans(dict(zip("αβγδεζκλ", "abgdezkl", strict=True)))
_GREEK_WORDS = re.compile("ALPHA|BETA|GAMMA|DELTA|EPSILON|ZETA|KAPPA|LAMBDA")
#: What vendors and pipelines add: the product line, the assay, a barcode or its number, a metal tag.
_LABELS = re.compile(
    r"\|.*PABO$|TOTAL[\W_]?SEQ(?:[\W_]?[A-D](?:\d{4})?(?![A-Z\d]))?|(?<![A-Z\d])ANTI(?=CD\d)|(?<![A-Z\d])"
    r"(?:ANTI|ADT|PROT|PROTEIN|ANTIBODY|CITE|ABSEQ|PABO|TS[ABC]|RECOMBINANT|(?:[A-D]|ADT|AHS|AMM)\d{4}|[ACGT]{8,}"
    r"|1[4-7]\d(?:PR|ND|SM|EU|GD|TB|DY|HO|ER|TM|YB|LU)|(?:PR|ND|SM|EU|GD|TB|DY|HO|ER|TM|YB|LU)1[4-7]\d(?:DI)?)"
    r"(?![A-Z\d])|^AB[\W_]|(?<=\d)[_.-]AB$"
)
_SPECIES = re.compile(r"(?:HUMAN|MOUSE|RAT|HU|MS|RT)+")
_ISOTYPE = re.compile(r"ISOTYPE|ISO$|CTRL|CONTROL|^(?:MOUSE|RAT|HAMSTER)(?=IGG\d)")
#: After a marker, a copy number or a clone such as UCHT1; not a phosphosite or another CD number.
_CLONE = re.compile(r"\d|(?!CD\d|P?[STY]\d+$|PHOSPHO)(?=.*\d)(?=.*[A-Z]).{3,}")
#: Least share of names that only an antibody can have, in a panel; it is about 0.7 in real ones and 0 among genes.
_PANEL_SHARE = 0.15
_SAMPLED = 300


class Marker(NamedTuple):
    """The target of an antibody."""

    name: str
    human: list[str]
    mouse: list[str]


class Keys(NamedTuple):
    """Ever looser forms of an antibody's name."""

    #: Without case, punctuation and vendors' labels.
    spelling: str
    #: Also without the species.
    bare: str
    #: The same for all aliases and clones.
    marker: str


def _words(name: str) -> list[str]:
    name = _GREEK_WORDS.sub(lambda word: word[0][0], name.translate(_GREEK).upper())
    return re.findall(r"[A-Z\d]+", name)


def _joined(words: list[str]) -> str:
    """Drop punctuation, except between digits: CD3-1 is not CD31."""
    return re.sub(r"(?<!\d)\.|\.(?!\d)", "", ".".join(words))


@cache
def markers() -> dict[str, Marker]:
    """Read the built-in table, by every name of each marker."""
    table: dict[str, Marker] = {}
    for line in files(__package__).joinpath("antibodies.txt").read_text(encoding="utf-8").splitlines():
        if line and not line.startswith("#"):
            names, human, mouse = (field.split() for field in f"{line}||".split("|")[:3])
            mouse = mouse or [gene.capitalize() for gene in human]
            keys = [_joined(_words(name)) for name in names]
            genes = ([gene for gene in own if gene != "-"] for own in (human, mouse))
            table |= dict.fromkeys(keys, Marker(keys[0], *genes))
    return table


@cache
def _gene_keys() -> set[str]:
    return {_joined(_words(gene)) for marker in markers().values() for gene in marker.human + marker.mouse}


@lru_cache(maxsize=10_000)
def antibody_keys(name: str) -> Keys:
    """Reduce a name to the forms by which antibodies are compared."""
    plain = _LABELS.sub(" ", name.translate(_GREEK).upper())
    words = _words(plain if re.search("[A-Z]", plain) else name)
    spelling = _joined(words) or name
    if _ISOTYPE.search(spelling) and not re.match("(?i)anti", name):
        # A control is defined by its host, mostly mouse, and its chains, mostly with kappa.
        control = re.sub("ISOTYPE|ISO$|CTRL|CONTROL|MOUSE", "", spelling).removesuffix("K") + " isotype"
        return Keys(spelling, control, control)
    words = [word for word in words if not _SPECIES.fullmatch(word)]
    bare = _joined(words) or spelling
    return Keys(spelling, bare, _marker(words) or bare)


def _marker(words: list[str]) -> str | None:
    """Find the longest known name at the start, if what follows is only an alias, a clone or a copy number."""
    for n_words in range(len(words), 0, -1):
        head, rest = _joined(words[:n_words]), words[n_words:]
        if head in markers() or (n_words == 1 and re.fullmatch(r"CD\d+[A-Z]?", head)):
            name = markers()[head].name if head in markers() else head
            if len(rest) > 1 and re.fullmatch(r"\d", rest[0]) and _marker(rest[1:]) == name:
                return name
            other = _marker(rest)
            return name if not rest or other == name or (not other and _CLONE.fullmatch(_joined(rest))) else None
    return None


def _shares(var: pd.DataFrame) -> tuple[float, float]:
    """Give the shares of features that must be antibodies, and that may be."""
    types = set(var["feature_types"].dropna()) if "feature_types" in var else set()
    if types and types <= {"Antibody Capture", "ADT"}:
        return 1.0, 1.0
    if types & {"Gene Expression", "GEX"} or not len(var):
        return 0.0, 0.0
    must, may = [], []
    for name in map(str, var.index[:: len(var) // _SAMPLED + 1]):
        keys = antibody_keys(name)
        may.append(keys.marker in markers() or keys.spelling != _joined(_words(name)))
        must.append(may[-1] and _joined(_words(name)) not in _gene_keys())
    return float(np.mean(must)), float(np.mean(may))


def is_panel(var: pd.DataFrame) -> bool:
    """Tell whether features are antibodies, by their declared type or by names that no gene has."""
    return _shares(var)[0] >= _PANEL_SHARE


def are_panels(*tables: pd.DataFrame) -> bool:
    """Tell whether all hold antibodies. Names such as CD4 and CD14 are taken for antibodies beside a clear panel."""
    return any(map(is_panel, tables)) and all(is_panel(var) or _shares(var)[1] > 0.5 for var in tables)
