"""Features that are named by genomic ranges."""

import re

import numpy as np
import pandas as pd

_PEAK = re.compile(r"^([\w.]+?)[:_.-](\d+)[:_.-](\d{3,})$")
_SAMPLED = 100
#: Bases by which ranges are moved to see what overlaps by chance: beyond a peak or a bin, within a gene-rich region.
_SHIFT = 137_317
#: Overlaps count as chance within this odds ratio of the moved ranges', unless too few or nearly all ranges overlap.
_CHANCE_ODDS, _FEWEST_OVERLAPS, _NEARLY_ALL = 2.0, 20, 0.9


def are_peaks(names: pd.Index) -> bool:
    """Tell whether features are named by genomic ranges."""
    return len(names) > 0 and all(_PEAK.match(str(name)) for name in names[:_SAMPLED])


def chromosomes(names: pd.Series) -> pd.Series:
    """Spell UCSC's and Ensembl's chromosomes alike."""
    return names.map({name: re.sub("^CHR", "", str(name).upper()).replace("MT", "M") for name in names.unique()})


def ranges_of(names: pd.Index) -> pd.DataFrame:
    """Give `chrom`, `start` and `end` of the names that are ranges, indexed by their positions."""
    parts = pd.Series(names, dtype=object).str.extract(_PEAK).dropna()
    start, end = (parts[column].astype(np.int64) for column in (1, 2))
    return pd.DataFrame({"chrom": chromosomes(parts[0]), "start": start, "end": end})[start < end]


def overlaps(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """List overlapping ranges by their index in `first` and `second`, with the bases `shared` and in `either`."""
    import bioframe

    sides = [
        side[["chrom", "start", "end"]].reset_index(drop=True).astype({"chrom": object}) for side in (first, second)
    ]
    found = bioframe.overlap(*sides, how="inner", return_input=False, return_index=True)
    first, second = first.iloc[found["index"].to_numpy(np.int64)], second.iloc[found["index_"].to_numpy(np.int64)]
    starts, ends = (np.array([first[edge], second[edge]]) for edge in ("start", "end"))
    sizes = {"shared": ends.min(0) - starts.max(0), "either": ends.max(0) - starts.min(0)}
    return pd.DataFrame({"first": first.index, "second": second.index, **sizes})


def overlap_by_chance(first: pd.DataFrame, second: pd.DataFrame, pairs: pd.DataFrame) -> bool:
    """Tell whether two sets of ranges, whose `overlaps` are `pairs`, overlap about as much when one is moved."""
    moved = overlaps(first.assign(start=first["start"] + _SHIFT, end=first["end"] + _SHIFT), second)
    for side, total in (("first", len(first)), ("second", len(second))):
        seen, expected = pairs[side].nunique(), moved[side].nunique()
        # Bins that tile the genome overlap everything on any build.
        if min(seen, expected) < _FEWEST_OVERLAPS or seen > _NEARLY_ALL * total:
            return False
        if not 1 / _CHANCE_ODDS < seen * (total - expected) / (expected * (total - seen)) < _CHANCE_ODDS:
            return False
    return True


def best_overlaps(names: pd.Index, wanted: pd.Index, owner: str) -> pd.DataFrame:
    """Give each peak the wanted peak that it overlaps most, as rows of `overlaps`.

    A peak or bin that spans several is neither split, which would turn counts into fractions, nor copied, which would
    count its fragments twice. It cannot tell the others apart, so they stay unmeasured.
    """
    first, second = ranges_of(names), ranges_of(wanted)
    pairs = overlaps(first, second)
    best = pairs.sort_values(["shared", "either", "second"], ascending=[False, True, True]).drop_duplicates("first")
    one_peak_set = 2 * (best["shared"] == best["either"]).sum() > len(best)
    if not one_peak_set and overlap_by_chance(first, second, pairs):
        raise ValueError(
            f"The peaks of {owner} seem to be on another genome build: {len(best) / len(first):.0%} of them overlap "
            "the other peaks, which is little better than chance. Lift them over to the same build."
        )
    return best
