import gzip

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import dta

GENES = pd.DataFrame(
    {"chrom": "chr1", "start": [5000, 20000], "end": [9000, 30000], "name": ["A", "NA"], "strand": ["+", "-"]}
)
FILES = {
    "genes.bed": "track x\nchr1\t5000\t8000\tA\t0\t+\nchr1\t5000\t9000\tA\t0\t+\nchr1\t20000\t30000\tNA\t0\t-\n",
    "genes.gtf": (
        '#!genome-build x\n1\te\tgene\t5001\t9000\t.\t+\t.\tgene_id "G1"; gene_name "A";\n'
        '1\te\texon\t5001\t5100\t.\t+\t.\tgene_id "G1"; gene_name "A";\n'
        '1\te\tgene\t20001\t30000\t.\t-\t.\tgene_id "G2"; gene_name "NA";\n'
    ),
    "from_r.bed": '"chr1"\t5000\t9000\t"A "\t0\t"+"\n"chr1"\t20000\t30000\t NA\t0\t"-"\n',
    "from_pandas.gtf": (
        '1\te\tgene\t5001\t9000\t.\t+\t.\t"gene_id ""A"";"\n1\te\tgene\t20001\t30000\t.\t-\t.\t"gene_id ""NA"";"\n'
    ),
    "exons.gtf": (
        '1\te\texon\t5001\t5100\t.\t+\t.\tgene_id "A";\n1\te\texon\t8901\t9000\t.\t+\t.\tgene_id "A";\n'
        '1\te\texon\t20001\t30000\t.\t-\t.\tgene_id "NA";\n'
    ),
    "genes.gff3": (
        "##gff-version 3\n1\te\tchromosome\t1\t90000\t.\t.\t.\tID=chromosome:1;Name=1\n"
        "1\te\tgene\t5001\t9000\t.\t+\t.\tID=gene:G1;Name=A\n1\te\tmRNA\t5001\t9000\t.\t+\t.\tParent=gene:G1;Name=A-201\n"
        "1\te\tncRNA_gene\t20001\t30000\t.\t-\t.\tID=gene:G2;Name=NA\n"
    ),
}
EXPECTED = {"A": 2 + 4, "NA": 32}


@pytest.fixture
def atac():
    names = [f"chr1:{start}-{start + 500}" for start in (2500, 2501, 8300, 9000, 19000, 31000)]
    return ad.AnnData(sp.csr_matrix(2.0 ** np.arange(6)[None]), var=pd.DataFrame(index=names))


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("name", FILES)
def test_peaks_on_the_body_and_promoter_are_summed(atac, tmp_path, name, suffix):
    with (gzip.open if suffix else open)(path := tmp_path / f"{name}{suffix}", "wt") as file:
        file.write(FILES[name])
    assert dta.pp.gene_activity(atac, path).to_df().iloc[0].to_dict() == EXPECTED


def test_frames_and_backed_peaks(atac, tmp_path):
    atac.write(tmp_path / "atac.h5ad")
    backed = ad.read_h5ad(tmp_path / "atac.h5ad", backed="r")
    for genes in (GENES, GENES.set_index("name").rename(columns={"chrom": "Chromosome"})):
        assert dta.pp.gene_activity(backed, genes).to_df().iloc[0].to_dict() == EXPECTED
    assert dta.pp.gene_activity(atac, GENES, upstream=0).X.toarray().tolist() == [[4, 0]]


def test_bad_input_is_named(atac, tmp_path):
    with pytest.raises(ValueError, match="No peak of the AnnData lies on a gene"):
        dta.pp.gene_activity(atac, GENES.assign(chrom="NC_000001.11"))
    (tmp_path / "genes.bed").write_text("chr1\t5000\t9000\n")
    with pytest.raises(ValueError, match="no named genes"):
        dta.pp.gene_activity(atac, tmp_path / "genes.bed")
    atac.var_names = list("abcdef")
    with pytest.raises(ValueError, match="must be genomic ranges"):
        dta.pp.gene_activity(atac, GENES)


@pytest.mark.parametrize("start", ["", "#N/A", "inf", "5000?"])
def test_a_gene_with_a_broken_coordinate_is_named(atac, start):
    with pytest.raises(ValueError, match="start or end of 'A' is not a number"):
        dta.pp.gene_activity(atac, GENES.assign(start=[start, 20000]))


def test_an_annotation_of_another_genome_is_refused():
    starts = np.unique(np.random.default_rng(0).integers(1000, 30_000_000, 2000))
    genes = pd.DataFrame({"chrom": "1", "start": starts, "end": starts + 5000, "name": starts.astype(str)})
    atac = ad.AnnData(np.ones((2, len(starts))), var=pd.DataFrame(index=[f"1:{at}-{at + 500}" for at in starts]))
    assert dta.pp.gene_activity(atac, genes).var["n_peaks"].min() == 1
    with pytest.raises(ValueError, match="no more often than by chance"):
        dta.pp.gene_activity(atac, genes.assign(start=starts + 50_000, end=starts + 55_000))


def test_mouse_genes_fit_mouse_peaks_only(data_dir):
    genes = data_dir / "genes_mm10.bed.gz"
    assert dta.pp.gene_activity(dta.io.read(data_dir / "snare_cortex_10k.h5mu")["atac"][:50], genes).X.nnz > 1000
    with pytest.raises(ValueError, match="species and genome build"):
        dta.pp.gene_activity(dta.io.read(data_dir / "batch_atac_bmmc.h5ad")[:50], genes)
