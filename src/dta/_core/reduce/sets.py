"""One matrix can stack data sets that were normalised differently and measured different features."""

from dataclasses import dataclass

import numpy as np

from dta._core.checks import Cells, listing
from dta._core.graph.clusters import sums_by
from dta._core.linalg import even_sample
from dta._core.reduce.chunks import Chunk, Chunks, values_of, with_values
from dta._core.reduce.contents import ROWS, Contents, unlog
from dta._core.reduce.recipes import FROM_COUNTS, NORMALIZATIONS, Recipe
from dta._core.reduce.survey import Survey

#: A fit learns from at least this many cells, and from more while they hold no more than this many values.
_SAMPLE_CELLS, _SAMPLE_VALUES = 12_000, 40_000_000
_CELLS_PER_SET = 100
#: A feature that a set never detects, where the other sets predict this many detections, was not measured there.
IMPLAUSIBLE = 30
#: A set that lacks at most this share of the features counts as complete.
COMPLETE = 0.1
#: Sets are compared on the features that they share if there are this many; a smaller panel is completed instead.
_ENOUGH_FEATURES = 500


@dataclass(frozen=True)
class Source:
    """A matrix of measurements, with what is known about the data sets in it."""

    chunks: Chunks
    survey: Survey
    cells: Cells
    #: The measured rows, shuffled, and the first of them in each set with their values.
    order: np.ndarray
    rows: np.ndarray
    sample: Chunk
    #: Each cell's set, and for each set its name, what it holds and which features it measured.
    codes: np.ndarray
    names: np.ndarray
    contents: list[Contents]
    measured: np.ndarray

    @classmethod
    def of(
        cls,
        chunks: Chunks,
        survey: Survey,
        cells: Cells,
        rng: np.random.Generator,
        *,
        sets: tuple[np.ndarray, np.ndarray] | None = None,
        measured: np.ndarray | None = None,
        log_base: float | None = None,
        most: int | None = None,
    ) -> "Source":
        """Look at a sample. `sets` are codes and their names; `measured` and `log_base` are what the user declared."""
        codes, names = (np.zeros(chunks.shape[0], np.intp), np.array([""])) if sets is None else sets
        order = survey.shuffled(rng)
        most = most or max(_SAMPLE_CELLS, int(_SAMPLE_VALUES / max(survey.detected.mean(), 1)))
        rows = even_sample(order, codes, most, _CELLS_PER_SET)
        sample, own = chunks.take(rows), codes[rows]
        contents = [Contents.of(sample[np.flatnonzero(own == code)[:ROWS]], log_base) for code in range(len(names))]
        found = _measured(sample, own, len(names)) if len(names) > 1 else np.ones((1, chunks.shape[1]), bool)
        found = found if measured is None else found & measured
        return cls(chunks, survey, cells, order, rows, sample, codes, names, contents, found)

    @property
    def present(self) -> np.ndarray:
        """The sets that have a measured cell."""
        return np.unique(self.codes[self.rows])

    def is_raw(self, recipe: Recipe) -> bool:
        """Tell whether the recipe's normalisation applies, and refuse sets that cannot be brought to one scale."""
        raw = np.array([recipe.is_raw(self.contents[code]) for code in self.present], bool)
        if raw.any() and not raw.all():
            names = self.names[self.present]
            raise ValueError(
                f"In {self.cells.owner}, {listing(names[raw])} holds raw values but {listing(names[~raw])} holds "
                "scaled or transformed ones, which cannot be undone. Give counts for all, in `.X` or with `layer`."
            )
        return bool(raw.all())

    def normalizer(self, normalization: str, factors: np.ndarray) -> "Normalizer":
        """Give the function that brings any of these cells to the common scale."""
        bases = np.array([own.log_base for own in self.contents]) * (normalization in FROM_COUNTS)
        return Normalizer(normalization, factors, bases, self.measured if normalization == "clr" else None)

    def unpaired_features(self, paired: np.ndarray) -> np.ndarray:
        """Mark the features that a set of unpaired cells has. Those of a bridge alone would only set it apart."""
        sizes = np.bincount(self.codes, minlength=len(self.names))
        unpaired = np.bincount(self.codes, ~paired, len(self.names)) > COMPLETE * sizes
        return self.measured[unpaired if unpaired.any() else sizes > 0].max(axis=0)

    def common_features(self, allowed: np.ndarray) -> np.ndarray:
        """Choose the features to compare the sets on, such that a small panel costs the others nothing."""
        measured, sizes = self.measured & allowed, np.bincount(self.codes[self.rows], minlength=len(self.names))
        claims = measured.sum(axis=1) * np.sqrt(np.minimum(sizes, _CELLS_PER_SET))
        used, *others = measured[np.argsort(-claims, stable=True)]
        for own in others:
            if _ENOUGH_FEATURES <= np.count_nonzero(used & own) < (1 - COMPLETE) * used.sum():
                used = used & own
        return used


@dataclass(frozen=True)
class Normalizer:
    """A normalisation, with each set's log base and measured features."""

    name: str
    factors: np.ndarray
    log_bases: np.ndarray
    measured: np.ndarray | None

    def __call__(self, chunk: Chunk, codes: np.ndarray) -> Chunk:
        """Normalise cells, given their sets."""
        measured = None if self.measured is None or self.measured.all() else self.measured[codes]
        return NORMALIZATIONS[self.name](unlog(chunk, self.log_bases[codes]), self.factors, measured)


def _measured(sample: Chunk, codes: np.ndarray, n_sets: int) -> np.ndarray:
    """Find the features that an outer join filled with zeros."""
    hits = sums_by(codes, with_values(sample, (values_of(sample) != 0).astype(np.float32)), n_sets)
    hits, sizes = (hits if isinstance(hits, np.ndarray) else hits.toarray()), np.bincount(codes, minlength=n_sets)
    testable = sizes[:, None] * (hits.sum(axis=0) / np.maximum(sizes @ (hits > 0), 1)) >= IMPLAUSIBLE
    absent = testable & (hits == 0)
    # A rare feature proves nothing alone, but a set that lacks many common ones lacks its undetected ones too.
    partial = absent.sum(axis=1, keepdims=True) > COMPLETE * testable.sum(axis=1, keepdims=True)
    return ~(absent | (partial & (hits == 0) & hits.any(axis=0)))
