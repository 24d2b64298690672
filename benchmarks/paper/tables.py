"""Our means beside the published ones, as Markdown."""

import re
from itertools import product
from pathlib import Path

import pandas as pd

from .data import DATA_SETS
from .methods import ALIGNERS, METHODS
from .study import PERCENTS

#: Each table's measures: the column's heading, and whether more is better.
TABLES = {
    "Table 1": {"mse_network": ("Network", False), "mse_ridge": ("Kernel ridge", False)},
    "Table 2": {"adaptation_1": ("1 neighbour", True), "adaptation_10": ("10 neighbours", True)},
    "Table 3a": {"foscttm_projection": ("Barycentric", False), "foscttm_latent": ("Own space", False)},
    "Table 3b": {"foscttm_10d": ("10-d", False), "foscttm_2d": ("2-d", False)},
    "Table 4a": {"partial_1": ("1 neighbour", True), "partial_10": ("10 neighbours", True)},
    "Table 4b": {"shared_right": ("Shared", True), "private_unmatched": ("Private", True)},
    "Table 4c": {"partial_1_half": ("1 neighbour", True), "partial_10_half": ("10 neighbours", True)},
    "Partner rank": {"rank_mean": ("Mean", False), "rank_median": ("Median", False)},
}
#: Data sets whose published figures are filed under another name.
_PUBLISHED_AS = {"neurips_cite": "rna_adt", "neurips_multiome": "rna_atac", "neurips_cite_partial": "rna_adt_partial"}


def render(results: pd.DataFrame) -> dict[str, str]:
    """Lay out every table that has results. The best aligning method is bold, and the paper's figure in brackets."""
    published = pd.read_csv(Path(__file__).with_name("published.csv"), comment="#", dtype=str, index_col=[0, 1, 2])
    figures = published.stack().dropna().to_dict()
    return {
        title: _table(results.dropna(subset=list(measures), how="all"), measures, figures)
        for title, measures in TABLES.items()
        if set(measures) <= set(results)
    }


def update_page(page: Path, tables: dict[str, str]) -> None:
    """Replace what stands between `<!-- Table 1 -->` and the next `<!-- end -->`, and so on."""
    text = page.read_text(encoding="utf-8")
    for title, table in tables.items():
        text = re.sub(f"(?s)(<!-- {title} -->).*?(<!-- end -->)", rf"\1\n\n{table}\n\n\2", text)
    page.write_text(text, encoding="utf-8")


def _table(results: pd.DataFrame, measures: dict[str, tuple[str, bool]], figures: dict[tuple, str]) -> str:
    columns = list(product(measures, PERCENTS))
    headings = [
        f"{measures[measure][0]} {percent}%" if percent == PERCENTS[0] else f"{percent}%"
        for measure, percent in columns
    ]
    lines = [["Method", "Runs", *headings], [":--", *["--:"] * (len(columns) + 1)]]
    for name in (name for name in DATA_SETS if name in set(results["data"])):
        groups = results[results["data"] == name].groupby(["method", "percent"])
        means, sizes = groups[list(measures)].mean(), groups.size()
        lines.append([f"*{DATA_SETS[name].title}*", *[""] * (len(columns) + 1)])
        for method in (method for method in METHODS if method in means.index):
            runs = "-".join(map(str, sorted({sizes[method].min(), sizes[method].max()})))
            cells = []
            for measure, percent in columns:
                theirs = figures.get((_PUBLISHED_AS.get(name, name), method, measure, str(percent)))
                ours = _cell(means[measure], method, percent, measures[measure][1])
                cells.append(f"{ours} ({theirs})" if theirs else ours)
            lines.append([METHODS[method], runs, *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(means: pd.Series, method: str, percent: int, more_is_better: bool) -> str:
    if pd.isna(value := means.get((method, percent))):
        return "-"
    digits = 0 if str(means.name).startswith("rank") else 3
    rivals = means.xs(percent, level="percent").reindex(list(ALIGNERS))
    text, best = (f"{number:.{digits}f}" for number in (value, rivals.max() if more_is_better else rivals.min()))
    return f"**{text}**" if method in ALIGNERS and text == best else text
