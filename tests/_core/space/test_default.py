"""The default method on plain arrays whose answer is known."""

from itertools import product

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from speed_data import views as simulated_views

import dta
from dta._core import fit
from dta._core.links.graph import bridge_numbers
from dta._core.model import Covariates, Link, Settings, View
from dta._core.space.parameters import Parameters
from dta._mudata import new_mudata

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
        return dta.DTA(**options).fit(*self.points, self.anchors)

    def foscttm(self, embeddings):
        embeddings = getattr(embeddings, "embeddings_", embeddings)
        return dta.metrics.foscttm(*(own[rows] for own, rows in zip(embeddings, self.hidden.T, strict=True)))


def undo_shift(points, anchors):
    rng, link = np.random.default_rng(0), Link((0, 1), np.column_stack([anchors, anchors]))
    bridges = bridge_numbers(0, len(points), [link])
    correction = fit.prepare(View(points), rng.permutation(len(points)), Covariates([]), rng, bridges=bridges)
    return points if correction is None else correction.points


def test_beats_the_published_method_and_keeps_true_anchors():
    views = Views()
    result = views.align()
    assert views.foscttm(result) < 0.5 * views.foscttm(views.align(refine=False))
    assert result.mass_ > 0.95
    assert not result.suspect_.any()
    assert np.median(result.anchor_agreement_) > 0.9


def test_different_proportions_leave_surplus_cells_among_their_own_kind():
    views = Views(2_000, 100, keep=([1, 1, 1, 0.2, 0.2, 0.2], [0.2, 0.2, 0.2, 1, 1, 1]))
    result, even = views.align(), Views(2_000, 100)
    assert views.foscttm(result) < even.foscttm(even.align()) + 0.01
    status = result.statuses_[0]
    assert (status == "surplus").mean() > 0.3
    assert (status == "no_counterpart").mean() < 0.01
    assert np.isfinite(result.projections_[0][status == "surplus"]).all()


@pytest.mark.parametrize("seed", range(3))
def test_private_types_are_found_and_stay_apart(seed):
    views = Views(keep=([1, 1, 1, 1, 1, 0], [0, 1, 1, 1, 1, 1]), seed=seed)
    result = views.align()
    assert result.mass_ == pytest.approx(540 / 690, abs=0.05)
    for side, kind in ((0, 0), (1, 5)):
        private = views.types[side] == kind
        assert ((result.statuses_[side] == "no_counterpart") == private).mean() > 0.98
        gaps = cdist(result.embeddings_[side], result.embeddings_[1 - side]).min(axis=1)
        assert np.median(gaps[private]) > 3 * np.median(gaps[~private])


def test_a_given_mass_is_transported_even_past_the_private_cells():
    views = Views(keep=([1, 1, 1, 1, 0, 1], [1, 0, 1, 1, 1, 1]))
    result = views.align(mass=0.95)
    assert result.mass_ == 0.95
    assert result.coupling_.sum() == 60 + round(0.95 * 690)


def test_few_anchors_raise_few_false_alarms():
    noisy = [Views(1_500, 15, seed=seed) for seed in range(4)]
    for views in noisy:
        views.points = [own + np.random.default_rng(0).normal(0, 0.5, own.shape) for own in views.points]
    assert np.mean([own == "no_counterpart" for views in noisy for own in views.align().statuses_]) < 0.05


def test_false_anchors_are_marked_and_not_forced_to_match():
    gaps, suspect = [], []
    for seed in range(4):
        views = Views(n_anchors=100, seed=seed)
        clean = views.foscttm(views.align())
        views.anchors[:20, 1] = np.roll(views.anchors[:20, 1], 1)
        result = views.align()
        gaps.append(views.foscttm(result) - clean)
        suspect.append(result.suspect_)
        rows, partners = views.anchors[result.suspect_].T
        assert (result.statuses_[0][rows] != "anchor").all()
        assert (result.partners_[0][rows] != partners).mean() > 0.9
    assert np.mean(gaps) < 0.005
    assert np.mean(suspect, axis=0)[:20].mean() >= 0.75
    assert np.mean(suspect, axis=0)[20:].mean() <= 0.03


def test_unrelated_anchors_are_refused_unless_too_few_to_tell():
    views = Views(n_anchors=80)
    views.anchors[:, 1] = np.roll(views.anchors[:, 1], 1)
    with pytest.raises(ValueError, match="80 anchors agree no better than chance"):
        views.align()
    assert views.align(refine=False).coupling_[tuple(views.anchors.T)].all()
    views.anchors = views.anchors[:25]
    # A test at this level passes a few of the shuffles.
    with pytest.warns(UserWarning, match="25 anchors are too few") as caught:
        for seed in range(4):
            shuffled = np.column_stack(
                [views.anchors[:, 0], np.random.default_rng(seed).permutation(views.anchors[:, 1])]
            )
            dta.DTA().fit(*views.points, shuffled)
    assert len(caught) >= 3
    assert caught[0].filename == __file__


def test_a_batch_effect_on_the_anchors_is_undone():
    gaps = []
    for seed in range(4):
        views = Views(seed=seed)
        clean = views.foscttm(views.align())
        for own, rows in zip(views.points, views.anchors.T, strict=True):
            own[rows] += np.random.default_rng(seed).normal(0, 1.5 * own.std(axis=0))
        result = views.align()
        gaps.append(views.foscttm(result) - clean)
        assert result.mass_ > 0.9
    assert np.mean(gaps) < 0.005


def test_a_fit_on_landmarks_serves_as_well():
    gaps = []
    for seed in range(3):
        views = Views(2_000, 100, seed=seed)
        problem = list(map(View, views.points)), [Link((0, 1), views.anchors)], Settings(), np.random.default_rng(0)
        gaps.append(
            views.foscttm(fit.align(*problem, Parameters(landmarks=800)).embeddings) - views.foscttm(views.align())
        )
    assert np.mean(gaps) < 0.004


@pytest.mark.parametrize("seed", range(3))
def test_units_and_origin_do_not_matter(seed):
    views = Views(seed=seed)
    plain = views.foscttm(views.align())
    views.points = [views.points[0] * 1e-12, views.points[1] * 1e9 + 1e12]
    assert views.foscttm(views.align()) == pytest.approx(plain, rel=0.1)


@pytest.mark.parametrize("make", [dta.datasets.swiss_roll, dta.datasets.helices])
def test_curved_data_is_no_worse_than_with_the_published_method(make):
    scores = {False: [], True: []}
    for seed, refine in product(range(3), scores):
        mdata = make(1_000, rng=seed)
        dta.tl.align(mdata, anchors=mdata.obs_names[::33], use_rep="X", refine=refine)
        scores[refine].append(dta.metrics.foscttm(mdata))
    assert np.mean(scores[True]) <= np.mean(scores[False])


@pytest.mark.parametrize("refine", [False, True])
def test_the_unit_of_the_weights_does_not_matter(refine):
    views = Views(300, 30)
    result = dta.DTA(refine=refine, mass=1).fit(*views.points, views.anchors, weights=[np.full(300, 1 / 300)] * 2)
    np.testing.assert_allclose(result.coupling_.sum(axis=1), 1 / 300, rtol=1e-3)
    assert views.foscttm(result) == pytest.approx(views.foscttm(views.align(refine=refine, mass=1)), abs=0.005)


def test_a_type_that_one_side_has_only_among_the_anchors_stays_where_it_is():
    views = Views(1_800, 180)
    anchors = views.anchors[:, 0]
    rows = np.union1d(anchors, np.flatnonzero(views.types[0] != 2))
    points, anchors = views.points[0][rows].astype(np.float32), np.searchsorted(rows, anchors)
    moves = np.linalg.norm(undo_shift(points, anchors) - points, axis=1)
    assert moves[views.types[0][rows] == 2].mean() < 0.25 * np.linalg.norm(points.std(axis=0))


def test_a_population_of_the_bridge_that_lies_far_off_does_not_drag_the_rest_along():
    views = Views(1_800, 180)
    points, anchors = views.points[0].astype(np.float32), views.anchors[:, 0]
    island = anchors[views.types[0][anchors] == 2]
    shifted = np.hstack([points, np.zeros((len(points), 1), np.float32)])
    shifted[anchors, -1] = 1
    shifted[island, -1] = 2 * np.linalg.norm(points.std(axis=0))
    moved = undo_shift(shifted, anchors)
    assert np.abs(moved[np.setdiff1d(anchors, island), -1]).mean() < 0.1
    assert np.abs(moved[island, :-1] - points[island]).mean() < 0.1 * points.std()


def test_a_small_side_beside_a_large_one_is_placed_as_well():
    whole = simulated_views(50_000)
    small = whole["rna"][:2_000].copy()
    mdata, anchors = new_mudata({"rna": small, "atac": whole["atac"]}), small.obs_names[:100]
    dta.tl.align(mdata, anchors=anchors, use_rep="X")
    assert dta.metrics.foscttm(mdata) < 0.008
