"""The default method on plain arrays whose answer is known."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from speed_data import choose_anchors
from speed_data import views as simulated_views

import dta
from dta._core import pipeline
from dta._core.model import Domain, Settings, Status
from dta._core.refinement import geometry
from dta._core.refinement.bridge import undo_shift

N_TYPES = 6


class Views:
    """Two noisy non-linear views of typed cells. `keep` gives each side's share of every type."""

    def __init__(self, n=900, n_anchors=60, keep=(1, 1), seed=0):
        rng = np.random.default_rng(seed)
        types = np.arange(n) % N_TYPES
        latent = rng.normal(0, 3, (N_TYPES, 6))[types] + rng.normal(size=(n, 6))
        shares = [np.broadcast_to(own, N_TYPES)[types] for own in keep]
        anchors = rng.choice(np.flatnonzero(shares[0] * shares[1]), n_anchors, replace=False)
        self.cells = [rng.permutation(np.union1d(anchors, np.flatnonzero(rng.random(n) < own))) for own in shares]
        self.types = [types[own] for own in self.cells]
        self.points = [
            np.tanh(latent[own] @ rng.normal(0, 0.2, (6, 30))) + rng.normal(0, 0.15, (len(own), 30))
            for own in self.cells
        ]
        self.anchors = self.rows(anchors)
        self.hidden = self.rows(np.setdiff1d(np.intersect1d(*self.cells), anchors))

    def rows(self, cells):
        return np.column_stack([np.argsort(own)[np.searchsorted(np.sort(own), cells)] for own in self.cells])

    def align(self, **options):
        return pipeline.align(*map(Domain, self.points), self.anchors, Settings(**options), np.random.default_rng(0))

    def foscttm(self, result):
        return dta.metrics.foscttm(
            *(side.embedding[rows] for side, rows in zip(result.sides, self.hidden.T, strict=True))
        )


def test_beats_the_published_method_and_keeps_true_anchors():
    views = Views()
    result = views.align()
    assert views.foscttm(result) < 0.5 * views.foscttm(views.align(refine=False))
    assert result.mass == 1
    assert not result.suspect.any()
    assert np.median(result.anchor_agreement) > 0.9


def test_different_proportions_leave_surplus_cells_among_their_own_kind():
    views = Views(2_000, 100, keep=([1, 1, 1, 0.2, 0.2, 0.2], [0.2, 0.2, 0.2, 1, 1, 1]))
    result, even = views.align(), Views(2_000, 100)
    assert views.foscttm(result) < even.foscttm(even.align()) + 0.01
    first = result.sides[0]
    assert (first.status == Status.SURPLUS).mean() > 0.3
    assert (first.status == Status.NO_COUNTERPART).mean() < 0.01
    assert np.isfinite(first.projection[first.status == Status.SURPLUS]).all()


@pytest.mark.parametrize("seed", range(3))
def test_private_types_are_found_and_stay_apart(seed):
    views = Views(keep=([1, 1, 1, 1, 1, 0], [0, 1, 1, 1, 1, 1]), seed=seed)
    result = views.align()
    assert result.mass == pytest.approx(540 / 690, abs=0.05)
    for side, kind in ((0, 0), (1, 5)):
        own, other = result.sides[side], result.sides[1 - side]
        private = views.types[side] == kind
        assert ((own.status == Status.NO_COUNTERPART) == private).mean() > 0.98
        gaps = cdist(own.embedding, other.embedding).min(axis=1)
        assert np.median(gaps[private]) > 3 * np.median(gaps[~private])


def test_a_given_mass_is_transported_even_past_the_private_cells():
    views = Views(keep=([1, 1, 1, 1, 0, 1], [1, 0, 1, 1, 1, 1]))
    result = views.align(mass=0.95)
    assert result.mass == 0.95
    assert result.plan.coupling.sum() == 60 + round(0.95 * 690)


def test_few_anchors_raise_few_false_alarms():
    noisy = [Views(1_500, 15, seed=seed) for seed in range(4)]
    for views in noisy:
        views.points = [own + np.random.default_rng(0).normal(0, 0.5, own.shape) for own in views.points]
    assert np.mean([side.status == Status.NO_COUNTERPART for views in noisy for side in views.align().sides]) < 0.05


def test_false_anchors_are_marked_and_not_forced_to_match():
    views = Views(n_anchors=100)
    clean = views.foscttm(views.align())
    views.anchors[:20, 1] = np.roll(views.anchors[:20, 1], 1)
    result = views.align()
    assert views.foscttm(result) < clean + 0.005
    assert result.suspect[:20].mean() >= 0.75
    assert result.suspect[20:].mean() <= 0.03
    rows, partners = views.anchors[result.suspect].T
    assert (result.sides[0].status[rows] != Status.ANCHOR).all()
    assert (result.sides[0].partner[rows] != partners).mean() > 0.9


def test_unrelated_anchors_are_refused_unless_too_few_to_tell():
    views = Views(n_anchors=80)
    views.anchors[:, 1] = np.roll(views.anchors[:, 1], 1)
    with pytest.raises(ValueError, match="80 anchors agree no better than chance"):
        views.align()
    assert views.align(refine=False).plan.coupling[tuple(views.anchors.T)].all()
    views.anchors = views.anchors[:25]
    with pytest.warns(UserWarning, match="25 anchors are too few") as caught:
        dta.DTA().fit(*views.points, views.anchors)
    assert caught[0].filename == __file__


def test_a_batch_effect_on_the_anchors_is_undone():
    views = Views()
    clean = views.foscttm(views.align())
    for own, rows in zip(views.points, views.anchors.T, strict=True):
        own[rows] += np.random.default_rng(1).normal(0, 1.5 * own.std(axis=0))
    result = views.align()
    assert views.foscttm(result) < clean + 0.005
    assert result.mass > 0.95


def test_modes_of_a_merged_graph_serve_as_well(monkeypatch):
    views = Views(2_000, 100)
    whole = views.foscttm(views.align())
    monkeypatch.setattr(geometry, "_MODE_CELLS", 600)
    assert views.foscttm(views.align()) < whole + 0.003


def test_units_and_origin_do_not_matter():
    views = Views()
    plain = views.foscttm(views.align())
    views.points = [views.points[0] * 1e-12, views.points[1] * 1e9 + 1e12]
    assert views.foscttm(views.align()) == pytest.approx(plain, abs=0.001)


@pytest.mark.parametrize("make", [dta.datasets.swiss_roll, dta.datasets.helices])
def test_curved_data_is_no_worse_than_with_the_published_method(make):
    scores = {}
    for refine in (False, True):
        mdata = make(1_000)
        dta.tl.align(mdata, *mdata.mod, anchors=mdata.obs_names[::33], use_rep="X", refine=refine)
        scores[refine] = dta.metrics.foscttm(mdata)
    assert scores[True] <= scores[False] + 0.001


@pytest.mark.parametrize("refine", [False, True])
def test_the_unit_of_the_weights_does_not_matter(refine):
    views = Views(300, 30)
    domains = [Domain(own, weights=np.full(300, 1 / 300)) for own in views.points]
    result = pipeline.align(*domains, views.anchors, Settings(refine=refine, mass=1), np.random.default_rng(0))
    np.testing.assert_allclose(result.plan.coupling.sum(axis=1), 1 / 300, rtol=1e-3)
    assert views.foscttm(result) == pytest.approx(views.foscttm(views.align(refine=refine, mass=1)), abs=0.005)


def test_a_type_that_one_side_has_only_among_the_anchors_stays_where_it_is():
    views = Views(1_800, 180)
    anchors = views.anchors[:, 0]
    rows = np.union1d(anchors, np.flatnonzero(views.types[0] != 2))
    points, anchors = views.points[0][rows].astype(np.float32), np.searchsorted(rows, anchors)
    moves = np.linalg.norm(undo_shift(points, anchors, np.random.default_rng(0)) - points, axis=1)
    assert moves[views.types[0][rows] == 2].mean() < 0.25 * np.linalg.norm(points.std(axis=0))


def test_a_population_of_the_bridge_that_lies_far_off_is_brought_back():
    views = Views(1_800, 180)
    points, anchors = views.points[0].astype(np.float32), views.anchors[:, 0]
    island = anchors[views.types[0][anchors] == 2]
    shifted = np.hstack([points, np.zeros((len(points), 1), np.float32)])
    shifted[anchors, -1] = 1
    shifted[island, -1] = 2 * np.linalg.norm(points.std(axis=0))
    moved = undo_shift(shifted, anchors, np.random.default_rng(0))
    assert np.abs(moved[anchors, -1]).mean() < 0.2 * shifted[anchors, -1].mean()


def test_a_small_side_beside_a_large_one_is_placed_as_well():
    mdata = simulated_views(2_000, 50_000)
    anchors = choose_anchors(mdata, 100)
    dta.tl.align(mdata, anchors=anchors, use_rep="X")
    assert dta.metrics.foscttm(mdata) < 0.008
