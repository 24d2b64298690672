from functools import partial

import mudata
import numpy as np
import pytest
import scipy.sparse as sp
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import dta
from dta.datasets._counts import draw_counts

SIMULATORS = {
    "atac": partial(dta.datasets.multiome, n_genes=60, n_features=80),
    "protein": partial(dta.datasets.multiome, mod2="protein", n_genes=60),
    "swiss_roll": dta.datasets.swiss_roll,
    "helices": dta.datasets.helices,
    "splatter": partial(dta.datasets.splatter, n_genes=60),
}
simulators = pytest.mark.parametrize("simulate", SIMULATORS.values(), ids=SIMULATORS)


def dense(adata):
    return adata.X.toarray() if sp.issparse(adata.X) else np.asarray(adata.X)


def logged(adata):
    counts = dense(adata)
    return np.log1p(counts / counts.sum(axis=1, keepdims=True) * np.median(counts.sum(axis=1)))


@simulators
def test_the_seed_decides_the_data(simulate):
    first, again, other = simulate(50, rng=1), simulate(50, rng=np.random.default_rng(1)), simulate(50, rng=2)
    for mod in first.mod:
        np.testing.assert_array_equal(dense(first[mod]), dense(again[mod]))
        assert first[mod].obs.equals(again[mod].obs)
        assert not np.array_equal(dense(first[mod]), dense(other[mod]))


@simulators
def test_order_reveals_neither_pairs_nor_types(simulate):
    first, second = simulate(500, private=0.2).mod.values()
    partners = second.obs_names.get_indexer(first.obs_names)
    assert abs(stats.spearmanr(np.flatnonzero(partners >= 0), partners[partners >= 0])[0]) < 0.2
    for obs in (first.obs, first.obs.sort_index()):
        assert abs(stats.spearmanr(np.arange(500), obs["cell_type"].cat.codes)[0]) < 0.2


@simulators
def test_private_populations_and_unequal_sides(simulate):
    mdata = simulate((300, 200), private=(0.1, 0.25))
    first, second = mdata.mod.values()
    assert (first.n_obs, second.n_obs, mdata.obs["paired"].sum()) == (300, 200, 150)
    assert set(mdata.obs_names[mdata.obs["paired"]]) == set(first.obs_names) & set(second.obs_names)
    for own, other, n_private in ((first, second, 30), (second, first, 50)):
        assert own.obs["private"].sum() == n_private
        np.testing.assert_array_equal(own.obs["private"], ~own.obs["cell_type"].isin(other.obs["cell_type"]))
        assert list(own.obs["cell_type"]) == list(mdata.obs.loc[own.obs_names, "cell_type"])


@simulators
@pytest.mark.parametrize(
    ("n_cells", "private", "named"),
    [(0, 0, "n_cells"), (10.5, 0, "n_cells"), ((5, 5, 5), 0, "n_cells"), (10, 1, "private"), (10, np.nan, "private")],
)
def test_impossible_sizes_are_refused(simulate, n_cells, private, named):
    with pytest.raises(ValueError, match=named):
        simulate(n_cells, private=private)


def test_a_simulation_can_be_saved(tmp_path):
    mdata = SIMULATORS["atac"](40, private=0.2)
    mdata.write_h5mu(tmp_path / "cells.h5mu")
    assert list(mudata.read_h5mu(tmp_path / "cells.h5mu").obs["cell_type"]) == list(mdata.obs["cell_type"])


def test_counts_are_poisson_across_blocks():
    rates = np.tile(np.float32([0, 0.05, 1, 8]), (200_000, 1))
    counts = draw_counts(lambda rows: rates[rows], rates.shape, np.random.default_rng(0)).toarray()
    for rate, column in zip(rates[0], counts.T, strict=True):
        seen = np.bincount(column.astype(int), minlength=12)[:12] / len(column)
        np.testing.assert_allclose(seen, stats.poisson.pmf(np.arange(12), rate), atol=0.004)


@pytest.mark.parametrize("mod2", ["atac", "protein"])
def test_multiome_cells_are_recognisable_within_their_type(mod2):
    mdata = dta.datasets.multiome(400, mod2=mod2, n_types=1)
    assert sp.issparse(mdata[mod2].X) and (mdata[mod2].X.data % 1 == 0).all()
    first, second = (PCA(10, random_state=0).fit_transform(logged(mdata[mod][mdata.obs_names])) for mod in mdata.mod)
    predicted = Ridge().fit(first[:200], second[:200]).predict(first[200:])
    assert 0.01 < dta.metrics.foscttm(predicted, second[200:]) < 0.3


@pytest.mark.parametrize("simulate", [dta.datasets.swiss_roll, dta.datasets.helices])
def test_each_shape_is_a_smooth_image_of_the_other(simulate):
    mdata = simulate(1000)
    first, second = (dense(adata[mdata.obs_names]) for adata in mdata.mod.values())
    assert KNeighborsRegressor(3).fit(first[:800], second[:800]).score(first[800:], second[800:]) > 0.95


def test_private_regions_are_the_ends_of_the_sheet():
    position = dta.datasets.swiss_roll(300, private=0.2).obs.groupby("cell_type", observed=True)["position"]
    assert position.max()["swiss_roll_only"] < position.min()["type_1"]
    assert position.max()["type_5"] < position.min()["s_curve_only"]


@pytest.mark.parametrize(("effect", "low", "high"), [(0, 0.35, 0.65), (0.3, 0.95, 1)])
def test_batches_differ_by_the_batch_effect_alone(effect, low, high):
    adata = dta.datasets.splatter_batches(200, n_batches=2, batch_effect=effect)
    points = PCA(5, random_state=0).fit_transform(logged(adata))
    batch, kind = (
        KNeighborsClassifier().fit(points[:200], labels[:200]).score(points[200:], labels[200:])
        for labels in (adata.obs["batch"].to_numpy(str), adata.obs["cell_type"].to_numpy(str))
    )
    assert low <= batch <= high
    assert kind > 0.9


def test_each_batch_has_its_own_size_and_private_type():
    obs = dta.datasets.splatter_batches((50, 100, 40), private=(0.2, 0, 0.5), n_genes=20).obs
    assert obs["batch"].value_counts(sort=False).tolist() == [50, 100, 40]
    private = obs.loc[obs["private"], ["batch", "cell_type"]].astype(str).value_counts().to_dict()
    assert private == {("batch_1", "batch_1_only"): 10, ("batch_3", "batch_3_only"): 20}
    assert not obs["batch"].is_monotonic_increasing


def test_mnist_double_halves_and_turns_each_image():
    images = np.random.default_rng(0).integers(256, size=(30, 28, 28))
    mdata = dta.datasets.mnist_double(images, np.arange(30) % 10, angle=90, blur=0, private=([0], [1, 2]))
    first, second = mdata.mod.values()
    assert set(first.obs["cell_type"]) ^ set(second.obs["cell_type"]) == {"0", "1", "2"}
    assert (first.n_obs, second.n_obs) == (24, 27)
    for name in mdata.obs_names[mdata.obs["paired"]]:
        original = dense(first[name]).reshape(28, 28)
        source = np.abs(images / 255 - original).sum(axis=(1, 2)).argmin()
        assert mdata.obs.loc[name, "cell_type"] == str(source % 10)
        halved = (original[::2, ::2] + original[1::2, ::2] + original[::2, 1::2] + original[1::2, 1::2]) / 4
        np.testing.assert_allclose(dense(second[name]).reshape(14, 14), np.rot90(halved), atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "n_digits", "private", "message"),
    [
        ((4, 64), 4, ((), ()), "28, 28"),
        ((4, 784), 3, ((), ()), "one label"),
        ((4, 784), 4, ([9], ()), "does not hold"),
        ((4, 784), 4, ([1], [1]), "both sides"),
    ],
)
def test_mnist_double_refuses_what_is_not_mnist(shape, n_digits, private, message):
    with pytest.raises(ValueError, match=message):
        dta.datasets.mnist_double(np.ones(shape), np.arange(n_digits), private=private)
