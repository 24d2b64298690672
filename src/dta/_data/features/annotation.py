"""Genes' coordinates, and the peaks that lie on them."""

from numbers import Integral
from os import PathLike
from typing import TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata.utils import make_index_unique

from dta._core.checks import listing
from dta._data.features.matching import indicator
from dta._data.features.peaks import are_peaks, chromosomes, overlap_by_chance, overlaps, ranges_of

GeneAnnotation: TypeAlias = str | PathLike[str] | pd.DataFrame

#: What pyranges, gtfparse, BioMart, GenomicRanges and GTF or GFF3 attributes call each column, the best name first.
_COLUMNS = {
    "chrom": ["chrom", "chromosome", "chr", "seqname", "seqnames", "seqid", "chromosome_name"],
    "start": ["start", "chromstart", "start_position"],
    "end": ["end", "chromend", "end_position"],
    "strand": ["strand"],
    "id": ["gene_id", "gene_ids", "ensembl_gene_id"],
    "name": ["gene_name", "symbol", "gene_symbol", "external_gene_name", "gene", "name"],
}
#: Bases on either side of a transcription start, where peaks gather if they are on the annotation's genome.
_START_WINDOW = 500


def peaks_to_genes(
    names: pd.Index, gene_annotation: GeneAnnotation, owner: str, upstream: int = 2000
) -> tuple[pd.DataFrame, sp.csr_array]:
    """Give the genes' `.var`, and peaks by genes with ones where a peak touches the gene or its promoter."""
    if isinstance(upstream, bool) or not isinstance(upstream, Integral) or upstream < 0:
        raise ValueError(f"`upstream` must be a number of bases, 0 or more, not {upstream!r}.")
    if not are_peaks(names):
        raise ValueError(
            f"The features of {owner} must be genomic ranges such as 'chr1:1000-1500', but are {listing(names)}. "
            "Pass the peaks alone, with their ranges as `.var_names`."
        )
    peaks, genes = ranges_of(names), _genes(gene_annotation)
    forward, reverse = (genes["strand"].astype(str).isin(signs) for signs in (["+", "1"], ["-", "-1"]))
    spans = genes.assign(start=genes["start"] - upstream * ~reverse, end=genes["end"] + upstream * ~forward)
    pairs = overlaps(peaks, spans)
    if pairs.empty:
        raise ValueError(
            f"No peak of {owner} lies on a gene of `gene_annotation`. The peaks are on chromosomes "
            f"{listing(peaks['chrom'].unique())} and the genes on {listing(genes['chrom'].unique())}. Use the "
            "annotation of the genome that the reads were mapped to."
        )
    starts = genes["start"].mask(reverse, genes["end"])
    promoters = genes.assign(start=starts - _START_WINDOW, end=starts + _START_WINDOW)
    if overlap_by_chance(peaks, promoters, overlaps(peaks, promoters)) and overlap_by_chance(peaks, spans, pairs):
        raise ValueError(
            f"The peaks of {owner} lie at the starts of the genes in `gene_annotation` no more often than by chance. "
            "Use the annotation of the species and genome build that the reads were mapped to."
        )
    codes = pd.factorize(genes["gene"])[0]
    first = genes.drop_duplicates("gene")
    var = pd.DataFrame(index=make_index_unique(pd.Index(first["name"].to_numpy(object))))
    if first["id"].notna().any():
        var["gene_ids"] = first["gene"].to_numpy(object)
    return var, indicator(pairs["first"], codes[pairs["second"]], (len(names), len(var)))


def _genes(source: GeneAnnotation) -> pd.DataFrame:
    """Give a row for each gene or transcript, with the columns of `_COLUMNS` and `gene`, which identifies its gene."""
    if not isinstance(source, str | PathLike | pd.DataFrame):
        raise ValueError(
            f"`gene_annotation` must be a GTF, GFF or BED file or a DataFrame, not {type(source).__name__}."
        )
    table = source.rename(columns=lambda name: str(name).lower()) if isinstance(source, pd.DataFrame) else _read(source)
    table = _gene_records(table)
    genes = pd.DataFrame(None, range(len(table)), list(_COLUMNS), dtype=object)
    for column, names in _COLUMNS.items():
        for name in names:
            if name in table:
                values = table[name].to_numpy(object)
            elif "attributes" in table and column in ("id", "name"):
                values = table["attributes"].str.extract(rf'(?i)(?:^|;)\s*{name}[ =]"?([^";]+)')[0].to_numpy(object)
            else:
                continue
            genes[column] = genes[column].where(genes[column].notna(), values)
    if genes["name"].isna().all() and pd.api.types.is_string_dtype(table.index):
        genes["name"] = table.index
    genes = genes.mask(genes.isin(["", "."]))
    edges = genes[["start", "end"]].apply(pd.to_numeric, errors="coerce").astype(float)
    edges = edges.where(np.isfinite(edges))
    genes["name"] = genes["name"].where(genes["name"].notna(), genes["id"])
    # A title or a header has no coordinate at all.
    if (broken := edges.count(axis=1) == 1).any():
        raise ValueError(
            f"In `gene_annotation`, the start or end of {listing(genes['name'][broken])} is not a number. "
            "Correct or remove those genes."
        )
    genes = genes.assign(**edges).dropna(subset=["chrom", "start", "end", "name"])
    if genes.empty:
        raise ValueError(
            "`gene_annotation` holds no named genes. Give a GTF or GFF file, a tab-separated BED file with names in "
            "its fourth column, or a DataFrame with the columns 'chrom', 'start', 'end', 'name' and 'strand'."
        )
    genes = genes.astype({"start": np.int64, "end": np.int64, "name": str}).reset_index(drop=True)
    genes["name"] = genes["name"].str.strip()
    genes["gene"] = genes["id"].where(genes["id"].notna(), genes["name"]).astype(str)
    if "feature" in table and (table["feature"] == "exon").any():
        grouped = genes.groupby(["gene", "chrom"], sort=False)
        genes = genes.assign(start=grouped["start"].transform("min"), end=grouped["end"].transform("max"))
    return genes.assign(chrom=chromosomes(genes["chrom"])).drop_duplicates(ignore_index=True)


def _gene_records(table: pd.DataFrame) -> pd.DataFrame:
    """Keep a GTF's or GFF's genes, or failing that its transcripts or exons."""
    for kind in ("gene", "transcript", "RNA", "exon") if "feature" in table else ():
        if (rows := table["feature"].astype(str).str.endswith(kind)).any():
            return table[rows]
    return table


def _read(path: str | PathLike[str]) -> pd.DataFrame:
    """Read a GTF, GFF or BED file, a piece at a time, since a GTF has millions of lines that are no genes."""
    try:
        options = {"sep": "\t", "comment": "#", "skipinitialspace": True, "dtype": object, "keep_default_na": False}
        pieces = []
        with pd.read_csv(path, names=range(32), chunksize=100_000, **options) as reader:
            for lines in reader:
                gtf = lines[4].str.isdigit().eq(True) & ~lines[2].str.isdigit().eq(True)
                if gtf.any():
                    records = lines.loc[gtf, [0, 2, 3, 4, 6, 8]]
                    records = _gene_records(
                        records.set_axis(["chrom", "feature", "start", "end", "strand", "attributes"], axis=1)
                    )
                    # A GTF counts from 1 and a BED file from 0.
                    pieces.append(records.assign(start=pd.to_numeric(records["start"], errors="coerce") - 1))
                else:
                    pieces.append(lines[[0, 1, 2, 3, 5]].set_axis(["chrom", "start", "end", "name", "strand"], axis=1))
        return pd.concat(pieces)
    except (ValueError, EOFError) as error:
        raise ValueError(f"Cannot read {str(path)!r} as a GTF, GFF or BED file, plain or .gz: {error}") from error
