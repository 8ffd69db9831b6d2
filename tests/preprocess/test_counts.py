"""`line_integrals`, against the Beer-Lambert law."""

import numpy as np
import pytest

from pyronn_layers.preprocess import line_integrals

pytestmark = pytest.mark.filterwarnings("error")

# Linear along every axis, so that interpolation must give a lost pixel its very value.
VIEW, V, U = np.indices((5, 12, 20))
TRUTH = 0.2 + 0.1 * VIEW + 0.03 * V + 0.05 * U
GAIN = np.random.default_rng(0).uniform(30_000, 40_000, (12, 20))


def scan(dtype=np.uint16):
    """Counts, a flat and a dark."""
    arrays = GAIN * np.exp(-TRUTH) + 100, GAIN + 100, np.full_like(GAIN, 100)
    return [array.round().astype(dtype) for array in arrays]


def assert_close(actual, expected):
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, expected, atol=5e-4)


@pytest.mark.parametrize("dtype", [np.uint16, np.int32, np.uint64, np.float32, ">u2"])
def test_images_and_stacks_of_flats_and_darks(dtype):
    counts, flat, dark = scan(dtype)
    assert_close(line_integrals(counts, flat, dark), TRUTH)
    assert_close(line_integrals(counts, [flat - 50, flat + 50], [dark + 9, dark, dark - 9]), TRUTH)
    assert_close(line_integrals(counts[:, 3], flat[None, 3], 100), TRUTH[:, 3])
    assert_close(line_integrals([counts, counts], flat, dark), [TRUTH, TRUTH])


@pytest.mark.parametrize("flat", [1.0, 1e6])
def test_single_values_at_any_scale(flat):
    assert_close(line_integrals(flat * np.exp(-4 * TRUTH), flat), 4 * TRUTH)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16, np.uint16, np.uint32, np.int64])
def test_integers_do_not_wrap_around(dtype):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    counts, dark = np.array([[least] * 9, [most // 2] * 9], dtype), least + 5
    with pytest.warns(UserWarning, match=": 9 starved$"):
        result = line_integrals(counts, dtype(most), dtype(dark))
    assert_close(result[:, 0], np.log([(most - dark) / x for x in (0.5, most // 2 - dark)]))


@pytest.mark.parametrize("response", [0, 3])
def test_dead_pixels_rows_and_columns_are_filled(response):
    counts, flat, dark = scan()
    dead = np.zeros(GAIN.shape, bool)
    dead[4], dead[:, 7:9], dead[9, 15] = True, True, True
    counts[:, dead], flat[dead] = 99, 100 + response
    with pytest.warns(UserWarning, match=f"repaired {5 * 43} of 1200 values: {5 * 43} dead$"):
        result = line_integrals(counts, flat, dark)
    assert_close(result[:, :, 1:-1], TRUTH[:, :, 1:-1])
    np.testing.assert_allclose(result, TRUTH, atol=0.051)  # at the edge, the nearest value


def test_the_caller_may_mark_dead_pixels():
    counts = 1e4 * np.exp(-TRUTH)
    counts[:, 5, 5] = 2
    for dead in (counts == 2, counts[0] == 2):
        with pytest.warns(UserWarning, match=": 5 dead$"):
            assert_close(line_integrals(counts, 1e4, dead=dead), TRUTH)


@pytest.mark.parametrize("flat", [6e4, np.full(20, 6e4), GAIN])
def test_a_thin_pin_on_the_axis_is_kept(flat):
    truth = TRUTH + 7 * (U == 9)
    assert_close(line_integrals(flat * np.exp(-truth), flat), truth)


def test_a_batch_of_sinograms_equals_one_at_a_time():
    counts, flat = (
        1e4 * np.exp(-TRUTH - np.random.default_rng(0).random(TRUTH.shape)),
        1e4 + U[0, 0],
    )
    counts[0, 4], counts[1, 2:4, 3:9], counts[2, :, 5], flat[11] = np.nan, np.inf, 0, 0
    forms = np.s_[:], np.s_[:1], np.s_[:, None]
    with pytest.warns(UserWarning, match="repaired"):
        alone = np.stack([line_integrals(each, flat, air=[0, 1]) for each in counts])
        batches = [line_integrals(counts[form], flat, air=[0, 1]) for form in forms]
    for form, batch in zip(forms, batches, strict=True):
        np.testing.assert_array_equal(batch, alone[form])


@pytest.mark.parametrize("rows", [1, 3])
def test_a_beam_that_is_collimated_to_a_few_rows(rows):
    random, beam = np.random.default_rng(0), GAIN * ((V[0] >= 5) & (V[0] < 5 + rows))
    flat = 100 + beam + random.normal(0, 3, GAIN.shape) * (beam == 0)
    with pytest.warns(UserWarning, match=f": {100 * (12 - rows)} dead$"):
        result = line_integrals(100 + beam * np.exp(-TRUTH), flat, 100)
    assert_close(result, TRUTH[:, V[0, :, 0].clip(5, 4 + rows)])


def test_hot_pixels_do_not_make_a_dim_flat_look_dead():
    flat = GAIN / 200
    flat[3, 4:7] = flat[:, 12] = 60_000
    assert_close(line_integrals(flat * np.exp(-TRUTH), flat), TRUTH)


@pytest.mark.parametrize("gain", [3e4, GAIN], ids=["monitor", "images"])
def test_a_flat_and_a_dark_for_each_view(gain):
    flat, dark = gain * np.reshape([1, 0.9, 0.05, 0.8, 0.7], (5, 1, 1)), 100 + 9 * VIEW[:, :1, :1]
    counts = flat * np.exp(-TRUTH) + dark
    assert_close(line_integrals(counts, flat + dark, dark), TRUTH)
    assert_close(line_integrals([counts] * 2, flat + dark, dark), [TRUTH] * 2)
    assert_close(line_integrals(counts[:, 0], (flat + dark)[:, 0], dark[:, 0]), TRUTH[:, 0])


@pytest.mark.parametrize("air", [slice(17, None), [0, -1], U[0, 0] < 2])
def test_columns_of_air_correct_a_drifting_source(air):
    truth = TRUTH * ((U > 2) & (U < 17))
    assert_close(line_integrals(GAIN * (1 - VIEW / 20) * np.exp(-truth), GAIN, air=air), truth)


def test_values_and_views_that_are_not_finite_are_filled():
    counts, flat, dark = scan(np.float32)
    counts[1:3], counts[0, 3, 3], flat[6, 6] = np.nan, np.inf, np.nan
    with pytest.warns(UserWarning, match=f": {480 + 1 + 3} dead$"):
        assert_close(line_integrals(counts, flat, dark), TRUTH)


@pytest.mark.parametrize(("value", "options"), [(65535, {}), (50_000, {"saturation": 50_000})])
def test_saturated_and_starved_counts_keep_their_bound(value, options):
    counts, flat, dark = scan()
    expected = TRUTH.copy()
    counts[0, 3, 3], counts[1, 3, 3] = value, 0
    expected[:2, 3, 3] = np.log(GAIN[3, 3] / [value - 100, 0.5])
    counts[2, :, :6], expected[2, :, :6] = value, np.log(GAIN / (value - 100))[:, :6]
    counts[3, 2:9, 8:14], expected[3, 2:9, 8:14] = 90, np.log(GAIN / 0.5)[2:9, 8:14]
    with pytest.warns(UserWarning, match=": 73 saturated, 43 starved$"):
        assert_close(line_integrals(counts, flat, dark, **options), expected)


def test_a_saturated_flat_is_counted():
    counts, flat, dark = scan()
    flat[2, 2] = 65535
    with pytest.warns(UserWarning, match=": 5 saturated$"):
        line_integrals(counts, flat, dark)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"flat": 100, "dark": GAIN}, "flat must be finite and above dark, got means of 100"),
        (
            {"flat": GAIN.T},
            r"flat must broadcast to the shape of counts, \[5, 12, 20\], got \[20, 12",
        ),
        ({"dark": np.zeros((0, 12, 20))}, "dark must hold an image"),
        ({"counts": [1, 2]}, r"counts must be \[view, u\]"),
        ({"counts": TRUTH * np.nan}, "counts must hold a finite value"),
        ({"dead": np.ones(19, bool)}, "dead must broadcast to the shape of counts"),
        ({"air": [20]}, r"air must select some of the 20 columns .* got \[20\]"),
        ({"air": slice(0)}, "air must select some"),
        ({"air": 5}, "air must select some"),
        ({"saturation": -1}, "saturation must be positive"),
    ],
)
def test_bad_arguments(changes, message):
    with pytest.raises(ValueError, match=message):
        line_integrals(**{"counts": scan()[0], "flat": GAIN, **changes})
