import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import rankdata
from sklearn.neighbors import KNeighborsClassifier

import dta
from dta import metrics


def literal_foscttm(first, second):
    distances = cdist(first, second)
    return np.mean([np.diag(rankdata(distances, axis=axis)) - 1 for axis in (0, 1)]) / (len(first) - 1)


@pytest.fixture(scope="module")
def aligned():
    mdata = dta.datasets.multiome((300, 240), n_genes=100, n_features=200)
    paired = mdata.obs_names[mdata.obs["paired"]]
    dta.tl.align(mdata, anchors=paired[:60], refine=False, mass=1.0)
    return mdata, paired[60:], paired[:60]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("tied", [False, True])
def test_foscttm_is_the_mean_rank_of_the_true_match(seed, tied):
    rng = np.random.default_rng(seed)
    first = rng.normal(size=(1100, 3))
    second = first + rng.normal(size=first.shape)
    if tied:
        first, second = first.round(), second.round()
    assert metrics.foscttm(first + 1e6, second + 1e6) == pytest.approx(literal_foscttm(first, second), abs=1e-6)


def test_a_collapsed_embedding_scores_as_chance():
    assert metrics.foscttm(np.full((20, 3), 0.1), np.full((20, 3), 0.1)) == 0.5


def test_a_sample_estimates_foscttm_and_ranks():
    rng = np.random.default_rng(0)
    first = rng.normal(size=(2000, 3))
    second = first + rng.normal(size=first.shape)
    whole, sampled, again = (metrics.foscttm(first, second, max_cells=size) for size in (2000, 500, 500))
    assert whole != sampled == again == pytest.approx(whole, abs=0.02)
    assert metrics.partner_rank(first, rng.permutation(2000), max_cells=500)["mean"] == pytest.approx(1000, rel=0.1)


def test_partner_rank_counts_the_true_match_s_neighbours():
    rng = np.random.default_rng(0)
    points, true, assigned = rng.integers(6, size=(80, 2)), rng.permutation(80)[:50], rng.integers(80, size=50)
    ranks = rankdata(cdist(points[true], points), axis=1)[np.arange(50), assigned][10:] - 1
    assigned[:10] = -1
    expected = {"mean": ranks.mean(), "median": np.median(ranks), "matched": 0.8}
    assert metrics.partner_rank(points, assigned, true).to_dict() == pytest.approx(expected)


def test_label_transfer_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(300, 2))
    labels = np.where(points[:, 0] + rng.normal(size=300) > 0, "T", "B")
    expected = KNeighborsClassifier(5).fit(points[100:], labels[100:]).score(points[:100], labels[:100])
    found = metrics.label_transfer_accuracy(points[:100], labels[:100], points[100:], labels[100:], n_neighbors=5)
    assert found == pytest.approx(expected)


def test_tied_votes_share_the_credit_and_missing_labels_are_left_out():
    assert metrics.label_transfer_accuracy([0, 9], ["T", None], [0, 1, 2], [np.nan, "T", "B"], n_neighbors=2) == 0.5


def test_a_placeholder_is_no_label_when_scoring():
    assert metrics.label_transfer_accuracy([0, 9], ["T", "Unknown"], [0, 8], ["unknown", "T"], n_neighbors=1) == 1


def test_relative_error_of_the_mean_is_one():
    measured = np.random.default_rng(0).normal(3, [1, 5], size=(50, 2))
    assert metrics.feature_mapping_error(np.tile(measured.mean(axis=0), (50, 1)), measured, relative=True) == (
        pytest.approx(1)
    )


def test_a_result_is_scored_by_name_without_its_anchors(aligned):
    mdata, hidden, anchors = aligned
    rna, atac = (mdata[mod][hidden] for mod in ("rna", "atac"))
    projection, points = np.asarray(rna.obsm["X_dta_atac"]), np.asarray(atac.obsm["dta_rep"])
    assert metrics.foscttm(mdata) == pytest.approx(literal_foscttm(rna.obsm["X_dta"], atac.obsm["X_dta"]))
    assert metrics.foscttm(mdata, space="projection") == pytest.approx(literal_foscttm(projection, points))
    assert metrics.feature_mapping_error(mdata) == pytest.approx(np.mean((projection - points) ** 2), rel=1e-5)
    back = np.mean(np.square(atac.obsm["X_dta_rna"] - np.asarray(rna.obsm["dta_rep"])))
    assert metrics.feature_mapping_error(mdata, target="rna") == pytest.approx(float(back), rel=1e-5)

    names = mdata["atac"].obs_names
    rows = names.get_indexer(rna.obs["dta_partner"].astype(object)), names.get_indexer(hidden)
    assert metrics.partner_rank(mdata).equals(metrics.partner_rank(mdata["atac"].obsm["dta_rep"], *rows))

    free = [mdata[mod][~mdata[mod].obs_names.isin(anchors)] for mod in ("atac", "rna")]
    arrays = [part for side in free for part in (side.obsm["X_dta"], side.obs["cell_type"])]
    one_way, other_way = (metrics.label_transfer_accuracy(mdata, "cell_type", source=mod) for mod in ("rna", "atac"))
    assert one_way == metrics.label_transfer_accuracy(*arrays)
    assert metrics.label_transfer_accuracy(mdata, "cell_type") == pytest.approx((one_way + other_way) / 2)


def test_cells_without_a_projection_are_not_dropped_from_the_score(aligned):
    mdata = aligned[0].copy()
    mdata["rna"].obsm["X_dta_atac"][:] = np.nan
    assert metrics.foscttm(mdata, space="projection") == 0.5
    assert metrics.label_transfer_accuracy(mdata, "cell_type", source="atac", space="projection") == 0
    assert metrics.feature_mapping_error(mdata, relative=True) == pytest.approx(1, abs=0.05)


def test_anchors_alone_cannot_be_scored(aligned):
    mdata, hidden, _ = aligned
    with pytest.raises(ValueError, match="cross_validate"):
        metrics.foscttm(mdata[~mdata.obs_names.isin(hidden)].copy())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda mdata: metrics.foscttm(np.eye(3)), "`other` must be a dense array"),
        (lambda mdata: metrics.foscttm(mdata["rna"], np.eye(3)), "not AnnData"),
        (lambda mdata: metrics.foscttm(np.eye(3), np.eye(4)), "shapes"),
        (lambda mdata: metrics.foscttm([0, np.nan], [0, 1]), "NaN"),
        (lambda mdata: metrics.foscttm(mdata, "projection"), "leave it out"),
        (lambda mdata: metrics.foscttm(mdata, space="umap"), "`space`"),
        (lambda mdata: metrics.partner_rank([0, 1], [0, 2]), "`assigned`"),
        (lambda mdata: metrics.label_transfer_accuracy([0, 1], [0, 1], [0, 1], ["B", "T"]), "no label in common"),
        (lambda mdata: metrics.feature_mapping_error([0, 1], [1, 1], relative=True), "constant"),
    ],
)
def test_bad_input_is_named(aligned, call, message):
    with pytest.raises(ValueError, match=message):
        call(aligned[0])
