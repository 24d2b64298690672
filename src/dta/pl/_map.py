"""Draw cells on a two-dimensional map."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dta._core.encoder import Placed
from dta._core.graph.layout import Layout
from dta._core.graph.neighbors import nearest
from dta._core.predict.mapping import place_on_map
from dta._core.sizes import LANDMARKS
from dta._data.reference import landmark_rows
from dta._data.result import Result
from dta._data.stacked import stacked_basis, stacked_rows
from dta.pl._style import FAINT, GREY, INK, dot, frame, legend_beside, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: More dots than this only hide each other.
MOST_DOTS = 60_000
MOST_LINES = 400
#: Beyond this many colours the eye cannot match a dot to the legend, so groups are numbered as well.
_UNNUMBERED = 9
_MARK_CANDIDATES = 300
_LEGEND_ROWS = 26
_MOST_NAMED = 3 * _LEGEND_ROWS


@dataclass(frozen=True)
class Map:
    """The cells of all sides, stacked. They are drawn in random order, so that no group covers another."""

    locate: Callable[[np.ndarray], np.ndarray]
    rows: np.ndarray
    places: np.ndarray
    caption: str
    size: float
    #: The map of other cells, drawn in grey beneath these.
    backdrop: "Map | None" = None

    @classmethod
    def of(cls, result: Result, basis: str | np.ndarray | None = None, size: float | None = None) -> "Map":
        """Use the user's `basis` or a reference's map, or else lay out the joint embedding, always in the same way."""
        if basis is None and "reference" in result.record:
            basis = np.concatenate([side.adata.obsm[result.keys.map] for side in result.sides])
        rng, n_cells = np.random.default_rng(0), sum(side.adata.n_obs for side in result.sides)
        rows = rng.permutation(n_cells)[:MOST_DOTS]
        locate: Callable[[np.ndarray], np.ndarray]
        if basis is None:
            locate = Layout.of(np.concatenate([side.embedding for side in result.sides]), rng)
        else:
            locate = stacked_basis(result, basis).__getitem__
        caption = f"{len(rows):,} of {n_cells:,} cells" if len(rows) < n_cells else ""
        return cls(locate, rows, locate(rows), caption, size or float(np.clip(30_000 / len(rows), 0.8, 20)))

    @classmethod
    def over(cls, result: Result, query: Result, basis: str | np.ndarray | None, size: float | None) -> "Map":
        """Put mapped cells on the map of `result`: where `map_cells` did, or else among the nearest fitted cells."""
        fitted, (new,) = cls.of(result, basis, size), query.sides
        side = result.sides[0] if new.mod is None else result.side(new.mod)
        places = new.adata.obsm.get(result.keys.map)
        # Each stored coordinate is that of a landmark, which tells this map from any other of the same result.
        if places is None or not np.isin(places[np.isfinite(places)], fitted.places).all():
            rows = landmark_rows(result, side, LANDMARKS)
            landmarks = fitted.locate(stacked_rows(result, result.index(side), rows))
            places = place_on_map(landmarks, Placed.among(side.points[rows], new.points))
            places[new.column("novelty").isna()] = np.nan
        return replace(cls.of(query, places, size or 1.5 * fitted.size), backdrop=fitted)

    def groups(self, ax: "Axes", title: str, values: pd.Categorical, colors: Any, *, counted: bool = False) -> None:
        """Colour the cells by group, with a legend that can give each group's size."""
        from matplotlib.colors import to_rgba_array

        codes, colors = values.codes[self.rows], to_rgba_array(colors)
        self._start(ax, title, codes < 0)
        self._dots(ax, codes >= 0, color=colors[codes[codes >= 0]])
        if len(np.unique(values.codes)) > _MOST_NAMED:
            return
        names = [literal(name) for name in values.categories]
        sizes = np.bincount(values.codes[values.codes >= 0], minlength=len(names))
        if counted:
            names = [f"{name} ({size:,})" for name, size in zip(names, sizes, strict=True)]
        if len(names) > _UNNUMBERED:
            # Clusters already have short numbers, which a second numbering would confuse.
            short = max(map(len, names)) <= 3
            marks = names if short else [str(number + 1) for number in range(len(names))]
            self._mark(ax, codes, marks)
            names = names if short else [f"{mark}  {name}" for mark, name in zip(marks, names, strict=True)]
        entries = [
            (dot(color), name) for color, name, size in zip(colors, names, sizes, strict=True) if size or counted
        ]
        entries += [(dot(self._blank), "none")] * bool((values.codes < 0).any())
        entries += [(dot(FAINT), "reference")] * (self.backdrop is not None)
        handles, texts = zip(*entries, strict=True)
        legend_beside(ax, handles, texts, -(-len(entries) // _LEGEND_ROWS))

    def shades(self, ax: "Axes", title: str, values: np.ndarray, label: str = "", **style: Any) -> None:
        """Colour the cells by one number each, beside a colour bar with the `label`."""
        values = values[self.rows]
        known = np.isfinite(values)
        self._start(ax, title, ~known)
        color_bar(ax, self._dots(ax, known, c=values[known], **style), label)

    def lines(self, ax: "Axes", pairs: np.ndarray, **style: Any) -> None:
        """Join pairs of cells, or a random sample of them."""
        from matplotlib.collections import LineCollection

        pairs = np.random.default_rng(0).permutation(pairs)[:MOST_LINES]
        ax.add_collection(LineCollection(list(self.locate(pairs.ravel()).reshape(-1, 2, 2)), **style), autolim=False)

    def _start(self, ax: "Axes", title: str, missing: np.ndarray) -> None:
        frame(ax, title, self.caption)
        ax.set(xticks=[], yticks=[])
        ax.spines[:].set_visible(False)
        if self.backdrop is not None:
            self.backdrop._dots(ax, slice(None), color=FAINT)
        if missing.any():
            self._dots(ax, missing, color=self._blank)

    @property
    def _blank(self) -> str:
        """The colour of cells without a value."""
        return FAINT if self.backdrop is None else GREY

    def _dots(self, ax: "Axes", chosen: np.ndarray | slice, **style: Any) -> Any:
        x, y = self.places[chosen].T
        return ax.scatter(x, y, s=self.size, linewidths=0, rasterized=True, **style)

    def _mark(self, ax: "Axes", codes: np.ndarray, marks: Sequence[str]) -> None:
        """Write each group's mark where the group is densest, away from the marks so far. Small groups go first."""
        from matplotlib.patheffects import withStroke

        placed = np.isfinite(self.places).all(axis=1)
        clear = placed.copy()
        spacing = 0.045 * np.ptp(self.places[placed], axis=0).max()
        # A mark hides the dot beneath it, so on a stray cell it would seem to stand in empty space.
        placed[placed] = nearest(self.places[placed], 3).distances[:, -1] <= spacing / 2
        for code in np.argsort(np.bincount(codes[codes >= 0], minlength=len(marks)), kind="stable").tolist():
            rows = np.flatnonzero((codes == code) & placed)[:_MARK_CANDIDATES]
            if not len(rows):
                continue
            own = self.places[rows]
            density = np.exp(-np.sum(((own[:, None] - own) / (spacing or 1)) ** 2, axis=2)).sum(axis=1)
            x, y = own[np.argmax(density * np.where(clear[rows], 1, 0.2))]
            clear &= np.hypot(*(self.places - (x, y)).T) > spacing
            halo = [withStroke(linewidth=2, foreground="white")]
            ax.text(
                x, y, marks[code], ha="center", va="center", size="x-small", weight="bold", color=INK, path_effects=halo
            )


def color_bar(ax: "Axes", shaded: Any, label: str, **options: Any) -> None:
    """Put a slim colour bar to the right of the axes."""
    bar = ax.figure.colorbar(shaded, cax=ax.inset_axes((1.03, 0.25, 0.03, 0.5)), **options)
    bar.set_label(label, fontsize="small")
    bar.ax.tick_params(labelsize="small")
    bar.ax.spines[:].set_visible(False)
