import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modescope.core import POD, Cancelled, ModescopeError
from modescope.core.models.pod.blocks import Unread

SPECTRA = {
    "slow": lambda k: k**-0.5,
    "power": lambda k: k**-1.5,
    "steep": lambda k: 10 ** (-k / 8),
}
# Shapes and ranks that reach LAPACK, the Gram matrix in double and single precision, and iteration.
ROUTES = [(60, 500, 30), (300, 9000, 30), (700, 12000, 40), (1300, 4000, 20), (6000, 300, 20)]


def snapshots(count, width, spectrum, offset=0.0, dtype=np.float32, seed=0):
    random, side = np.random.default_rng(seed), min(count, width, 200)
    left = np.linalg.qr(random.normal(size=(count, side)))[0]
    values = np.sqrt(count) * SPECTRA[spectrum](np.arange(1.0, side + 1))
    return ((left * values) @ random.normal(size=(side, width)) + offset).astype(dtype)


def exact_values(rows, centre=True):
    rows = rows.astype(float)
    rows = rows - rows.mean(axis=0) * centre
    tall = rows if rows.shape[0] > rows.shape[1] else rows.T
    return np.linalg.svd(np.linalg.qr(tall, mode="r"), compute_uv=False)


@pytest.mark.parametrize(("count", "width", "rank"), ROUTES)
@pytest.mark.parametrize(("spectrum", "offset"), [("slow", 1e5), ("power", 600), ("steep", 0)])
def test_matches_lapack(count, width, rank, spectrum, offset):
    rows = snapshots(count, width, spectrum, offset)
    before, pod, exact = rows.copy(), POD(rank).fit(rows), exact_values(rows)
    assert np.array_equal(rows, before)
    assert pod.resolved_.all()
    np.testing.assert_allclose(pod.singular_values_, exact[:rank], rtol=0.01)
    np.testing.assert_allclose(pod.modes_ @ pod.modes_.T, np.eye(rank), atol=2e-5)
    np.testing.assert_allclose(pod.mean_, rows.mean(axis=0, dtype=float), rtol=2e-7, atol=1e-6)
    assert pod.energy_ == pytest.approx(exact @ exact, rel=1e-4)
    centred = rows.astype(float) - pod.mean_
    missed = np.linalg.norm(centred - centred @ pod.modes_.T @ pod.modes_)
    assert missed <= 1.01 * np.linalg.norm(exact[rank:])


@pytest.mark.parametrize(("count", "width", "rank"), ROUTES[:4])
def test_values_lost_in_rounding_are_marked(count, width, rank):
    rows = snapshots(count, width, "steep", offset=1e5)
    pod = POD(rank + 20).fit(rows)
    assert 10 < pod.resolved_.sum() < 30
    exact = exact_values(rows)[: rank + 20]
    np.testing.assert_allclose(pod.singular_values_[pod.resolved_], exact[pod.resolved_], rtol=0.01)


@pytest.mark.parametrize(("count", "width", "rank"), ROUTES[:4])
@pytest.mark.parametrize("true_rank", [0, 3])
def test_constant_and_rank_deficient(count, width, rank, true_rank):
    random = np.random.default_rng(1)
    rows = 600 + random.normal(size=(count, true_rank)) @ random.normal(size=(true_rank, width))
    pod = POD(rank).fit(rows.astype(np.float32))
    assert pod.resolved_.tolist() == [True] * true_rank + [False] * (rank - true_rank)
    np.testing.assert_allclose(pod.modes_ @ pod.modes_.T, np.eye(rank), atol=1e-4)
    np.testing.assert_allclose(pod.inverse_transform(pod.transform(rows)), rows, atol=1e-3)


@pytest.mark.parametrize("scale", [1e19, 1e-19])
def test_extreme_units(scale):
    rows = snapshots(700, 12000, "power", 5) * np.float32(scale)
    np.testing.assert_allclose(
        POD(30).fit(rows).singular_values_, exact_values(rows)[:30], rtol=0.01
    )


@given(st.integers(2, 20), st.integers(1, 30), st.booleans(), st.integers(0, 99))
def test_weighted_modes_are_orthonormal_and_complete(count, width, centre, seed):
    random = np.random.default_rng(seed)
    rows, weights = random.normal(3, 1, (count, width, 2)), random.uniform(0.1, 10, width)
    pod = POD(100, centre).fit(rows, weights)
    flat, each = rows.reshape(count, -1), np.repeat(weights, 2)
    exact = exact_values(flat * np.sqrt(each), centre)
    np.testing.assert_allclose(pod.singular_values_, exact, atol=1e-9)
    np.testing.assert_allclose(pod.modes_ * each @ pod.modes_.T, np.eye(len(exact)), atol=1e-9)
    np.testing.assert_allclose(pod.inverse_transform(pod.transform(flat)), flat, atol=1e-9)
    assert (pod.modes_.max(axis=1) >= -pod.modes_.min(axis=1)).all()


@pytest.mark.parametrize("centre", [True, False])
def test_streaming_finds_a_structure_that_the_sample_misses(centre):
    rows, weights = snapshots(900, 5000, "power", 600), np.linspace(0.2, 2, 5000)
    rows[1, :50] += 300
    blocks = [Unread(30, lambda part=part: part) for part in np.split(rows, 30)]
    pod = POD(15, centre).fit_blocks(blocks, weights)
    exact = exact_values(rows * np.sqrt(weights), centre)
    np.testing.assert_allclose(pod.singular_values_, exact[:15], rtol=0.01)


@pytest.mark.parametrize("size", [1.03, 1.06, 1.1])
def test_streaming_finds_a_burst_that_only_just_makes_the_rank(size):
    random = np.random.default_rng(0)
    mixtures = random.normal(size=(1200, 400)) * np.arange(1, 401) ** -1.3
    rows = (600 + mixtures @ random.normal(size=(400, 12000))).astype(np.float32)
    rows[:, :100] = 600

    def values():
        centred = rows - rows.mean(axis=0, dtype=float)
        return np.sqrt(np.linalg.eigvalsh(centred @ centred.T)[:-21:-1])

    rows[541, :100] += size * values()[-1] / 10
    blocks = [Unread(20, lambda part=part: part) for part in np.split(rows, 60)]
    np.testing.assert_allclose(POD(20).fit_blocks(blocks).singular_values_, values(), rtol=0.01)


def test_update_is_as_good_as_a_refit():
    rows = snapshots(400, 3000, "power", 600)
    rows[360:] += np.linspace(0, 1, 3000)
    pod, exact = POD(60).fit(rows[:360]).updated(rows[360:]), exact_values(rows)
    assert pod.resolved_[:8].all() and not pod.resolved_[-1]
    np.testing.assert_allclose(
        pod.singular_values_[pod.resolved_], exact[:60][pod.resolved_], rtol=0.01
    )
    np.testing.assert_allclose(pod.mean_, rows.mean(axis=0, dtype=float), rtol=1e-6)
    assert pod.energy_ == pytest.approx(exact @ exact, rel=1e-4)
    missed = np.linalg.norm(rows - pod.inverse_transform(pod.transform(rows)))
    assert missed < 1.02 * np.linalg.norm(exact[60:])


@pytest.mark.parametrize(("count", "width", "rank"), ROUTES[:4])
def test_nan_is_refused(count, width, rank):
    rows = np.ones((count, width), np.float32)
    rows[7, 9] = np.nan
    with pytest.raises(ModescopeError, match="NaN"):
        POD(rank).fit(rows)


@pytest.mark.parametrize(
    ("rank", "rows", "weights"),
    [(0, np.eye(3), None), (2, np.ones(3), None), (2, np.eye(3), [1, 0, 1]), (2, [["a"]], None)],
)
def test_bad_input(rank, rows, weights):
    with pytest.raises(ModescopeError):
        POD(rank).fit(rows, weights)


def test_cancel():
    def cancel(_):
        raise Cancelled

    with pytest.raises(Cancelled):
        POD(30).fit(snapshots(300, 9000, "slow"), progress=cancel)
