import numpy as np
import pytest

from sdrformula.data.lazy.partitions import merge_in_order


@pytest.mark.parametrize("count", [1, 2, 7, 16, 37])
def test_results_merge_in_order_and_to_the_same_bits_however_they_arrive(count):
    rng = np.random.default_rng(count)
    values = rng.normal(size=count) * 10.0 ** rng.integers(-8, 8, count)
    merged = [
        merge_in_order((i, ([i], values[i])) for i in rng.permutation(count).tolist())
        for _ in range(10)
    ]
    assert merged[0] == (list(range(count)), pytest.approx(values.sum()))
    assert all(other == merged[0] for other in merged)
