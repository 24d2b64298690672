import numpy as np
import pytest
from sklearn.linear_model import RidgeCV

from dta._core.predict.regression import ridge


@pytest.mark.parametrize("n_cells", [8, 100])
def test_it_agrees_with_scikit_learn(n_cells):
    rng = np.random.default_rng(0)
    inputs, queries = rng.normal(3, 1, (n_cells, 12)), rng.normal(3, 1, (20, 12))
    outputs = inputs @ rng.normal(size=(12, 4)) + rng.normal(0, 3, (n_cells, 4))
    penalties = np.geomspace(1e-4, 1e2, 19) * np.linalg.norm(inputs - inputs.mean(axis=0), 2) ** 2
    expected = RidgeCV(penalties).fit(inputs, outputs).predict(queries)
    np.testing.assert_allclose(ridge(inputs, outputs, queries), expected, atol=1e-3)
