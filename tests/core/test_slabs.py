"""Reconstruction in slabs. examples/large_scan.py measures its memory."""

import json
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import pyronn_layers as pl
from pyronn_layers._core.slabs import schedule, stores
from pyronn_layers._tensorflow.backend import TensorFlowBackend
from tests.support import circle, least_memory, matrices_of, noise, relative_error, small_geometry

h5py, zarr = pytest.importorskip("h5py"), pytest.importorskip("zarr")
SIZES = {"volume_shape": (24, 30, 32), "detector_shape": (36, 44)}
CONE = pl.ConeBeam(
    **SIZES,
    angles=circle(48),
    detector_spacing=1.4,
    detector_offset=(1.7, 0.4),
    volume_offset=(2, 0, 1),
    source_isocenter_distance=70,
    source_detector_distance=110,
)
# Its sinogram and its volume have one shape, so one array could be both.
CUBE = small_geometry("cone", volume_shape=8, detector_shape=8, angles=circle(8))
SINOGRAM = noise(*CONE.sinogram_shape)
MEMORY = 400_000
SPARE = 50_000  # over the least memory: room for about a quarter of the volume
GEOMETRIES = {
    "cone": CONE,
    "short": CONE.replace(angles=circle(48, -230)),
    "displaced and curved": CONE.replace(detector_offset=(-3, 20), detector="curved"),
    "taller than the beam": CONE.replace(volume_spacing=(5, 1, 1)),
    "source inside": CONE.replace(source_isocenter_distance=15.3),
    "moved": CONE.moved(rotation=0.02 * noise(48, 3), translation=0.3 * noise(48, 3)),
    "on its side": pl.ConeBeam.from_matrices(
        matrices_of(CONE)[:, [1, 0, 2]], volume_shape=(24, 30, 32), detector_shape=(44, 36)
    ),
    "turning about y": pl.ConeBeam.from_vectors(CONE.vectors[..., [0, 2, 1]], **SIZES),
    "parallel": pl.ParallelBeam(**SIZES, angles=circle(48, 180)),
    "parallel, rows between slices": pl.ParallelBeam(
        **SIZES, angles=circle(48, 180), detector_spacing=(0.7, 1)
    ),
    "gapped, displaced and rolled": CONE.replace(
        angles=np.delete(circle(48), 9), detector_offset=(0, 12), detector_roll=0.06
    ),
    "curved and rolled": CONE.replace(detector="curved", detector_roll=0.12),
    "learnable": CONE.replace(detector_offset=tf.Variable([0.5, 1.0])),
}


@pytest.fixture(autouse=True)
def no_reserve(monkeypatch):
    """Lets budgets be as small as these scans."""
    monkeypatch.setattr(schedule, "_RESERVE", 0)


class Watched:
    """An array-like that notes what is read, and may fail at the nth time."""

    def __init__(self, array, fail_at=None):
        self.array, self.shape, self.dtype = array, array.shape, array.dtype
        self.keys, self.fail_at = [], fail_at

    def note(self, key):
        self.keys.append(key)
        if len(self.keys) == self.fail_at:
            raise KeyboardInterrupt

    def __getitem__(self, key):
        self.note(key)
        return self.array[key]


@pytest.mark.parametrize("name", GEOMETRIES)
@pytest.mark.slow
def test_it_equals_fbp(name, written):
    geometry = GEOMETRIES[name]
    sinogram = Watched(noise(*geometry.sinogram_shape))
    out = np.ones(geometry.volume_shape, np.float32)
    memory = least_memory(geometry) + SPARE
    assert pl.fbp_in_slabs(sinogram, geometry, out, memory=memory, filter="hann") is out
    assert relative_error(out, pl.fbp(sinogram.array, geometry, "hann")) < 2e-5
    assert len(written) >= 4
    assert max(sinogram.array[key].nbytes for key in sinogram.keys) < memory / 8


@settings(max_examples=12)
@given(st.integers(0, 2**32), st.sampled_from([0, 3_000, 30_000, 10**9]))
def test_random_scans_and_budgets(seed, spare):
    random = np.random.default_rng(seed)
    geometry = small_geometry(
        "cone",
        volume_spacing=random.uniform(0.4, 2, 3),
        volume_offset=random.normal(0, 1, 3),
        detector_offset=random.normal(0, 2, 2),
        detector=random.choice(["flat", "curved"]).item(),
    )
    sinogram, out = noise(*geometry.sinogram_shape), np.empty(geometry.volume_shape)
    pl.fbp_in_slabs(sinogram, geometry, out, memory=least_memory(geometry) + spare)
    assert relative_error(out, pl.fbp(sinogram, geometry)) < 2e-5


def test_a_parallel_scan_is_read_once_and_progress_reaches_its_end(capsys):
    geometry = GEOMETRIES["parallel"].replace(detector_shape=(24, 44))
    sinogram, out = Watched(SINOGRAM[:, :24]), np.zeros(geometry.volume_shape)
    pl.fbp_in_slabs(sinogram, geometry, out, memory=4e5, progress=True)
    blocks = sinogram.keys[3:]  # The checks read a corner, and the first view twice.
    assert sum(sinogram.array[key].size for key in blocks) == sinogram.array.size
    assert "{0}/{0}".format(len(blocks)) in capsys.readouterr().err


def create(kind, path, values):
    if kind == "memmap":
        array = np.lib.format.open_memmap(path, "w+", values.dtype, values.shape)
    elif kind == "hdf5":
        array = h5py.File(path, "w").create_dataset("a", values.shape, values.dtype)
    else:
        array = zarr.open(
            path, mode="w", shape=values.shape, dtype=values.dtype, chunks=(4, 64, 64)
        )
    array[:] = values
    return array


def reopen(kind, path, mode):
    if kind == "memmap":
        return np.load(path, mmap_mode=mode)
    return h5py.File(path, mode)["a"] if kind == "hdf5" else zarr.open(path, mode=mode)


each_store = pytest.mark.parametrize("kind", ["memmap", "hdf5", "zarr"])


@each_store
def test_from_and_into_files(kind, tmp_path):
    counts = (1000 * abs(SINOGRAM)).astype(np.uint16)
    sinogram = create(kind, tmp_path / "in", counts)
    out = create(kind, tmp_path / "out", np.ones(CONE.volume_shape, np.float32))
    pl.fbp_in_slabs(sinogram, CONE, out, memory=2 * MEMORY)
    result = reopen(kind, tmp_path / "out", "r")
    assert relative_error(result[:], pl.fbp(counts, CONE)) < 2e-5
    np.testing.assert_array_equal(sinogram[:], counts)
    assert kind == "memmap" or result.attrs["pyronn_layers_complete"]


def test_a_copy_on_write_map_keeps_its_changes(tmp_path):
    create("memmap", tmp_path / "in", SINOGRAM)
    sinogram = reopen("memmap", tmp_path / "in", "c")
    sinogram *= 2
    out = pl.fbp_in_slabs(sinogram, CONE, np.empty(CONE.volume_shape), memory=2 * MEMORY)
    assert relative_error(out, 2 * pl.fbp(SINOGRAM, CONE)) < 2e-5


@pytest.mark.slow
@each_store
def test_an_interrupted_run_does_not_look_finished_even_over_an_old_result(kind, tmp_path):
    out = create(kind, tmp_path / "out", np.ones(CONE.volume_shape))
    memory = least_memory(CONE) + SPARE
    pl.fbp_in_slabs(SINOGRAM, CONE, out, memory=memory)

    class Failing(Watched):
        def note(self, key):
            if np.isnan(out[-1]).all() and np.isfinite(out[0]).all() == is_late:
                raise KeyboardInterrupt

    for is_late in (False, True):
        with pytest.raises(KeyboardInterrupt):
            pl.fbp_in_slabs(Failing(2 * SINOGRAM), CONE, out, memory=memory)
        left = reopen(kind, tmp_path / "out", "r")
        done = ~np.isnan(left[:])
        assert not done[-1].any() and done.any() == is_late
        np.testing.assert_allclose(left[:][done], 2 * pl.fbp(SINOGRAM, CONE)[done], atol=1e-4)
        assert kind == "memmap" or not left.attrs["pyronn_layers_complete"]


def interrupt(out, geometry=CONE, **options):
    """Stops a run once it has written two slabs. Returns how many slices are done."""

    class Failing(Watched):
        def note(self, key):
            if len(json.loads(out.attrs.get("pyronn_layers_progress", "{}")).get("slabs", ())) > 1:
                raise KeyboardInterrupt

    sinogram, memory = Failing(noise(*geometry.sinogram_shape)), least_memory(geometry) + SPARE
    with pytest.raises(KeyboardInterrupt):
        pl.fbp_in_slabs(sinogram, geometry, out, memory=memory, **options)
    done = int(np.isfinite(out[:]).all((1, 2)).sum())
    assert 0 < done < len(out[:])
    return done


@pytest.fixture
def written(monkeypatch):
    """The first slice of each write."""
    starts, write = [], stores.write
    monkeypatch.setattr(stores, "write", lambda *x: (starts.append(x[1].start), write(*x)))
    return starts


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "dtype", "name", "spare"),
    [
        ("hdf5", ">f2", "cone", 35_000),
        ("hdf5", "f4", "gapped, displaced and rolled", 10**9),
        ("zarr", "f8", "on its side", 3 * SPARE),
    ],
)
def test_an_interrupted_run_resumes_under_any_budget(kind, dtype, name, spare, tmp_path, written):
    geometry = GEOMETRIES[name]
    done = interrupt(create(kind, tmp_path / "out", np.ones(CONE.volume_shape, dtype)), geometry)
    sinogram, out = noise(*geometry.sinogram_shape), reopen(kind, tmp_path / "out", "r+")
    expected = pl.fbp(sinogram, geometry)
    # The second time it is finished, and so is computed again.
    for first, memory in ((done, least_memory(geometry) + spare), (0, 10**9)):
        written.clear()
        pl.fbp_in_slabs(sinogram, geometry, out, memory=memory)
        assert min(written) == first
        assert relative_error(out[:], expected) < max(2e-5, np.finfo(dtype).eps)
        assert dict(out.attrs) == {"pyronn_layers_complete": True}


def with_one_pixel_changed(sinogram):
    sinogram = sinogram.copy()
    sinogram[31, 8, 20] += 50
    return sinogram


RESPONSE = pl.filter_response("ram-lak", CONE)


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        {"geometry": CONE.replace(detector_offset=(1.7, 0.5))},
        {"geometry": CONE.replace(detector_shape=(36, 40)), "sinogram": SINOGRAM[..., :40]},
        {"sinogram": with_one_pixel_changed(SINOGRAM)},
        {"filter": "hann"},
        {"filter": RESPONSE * (np.arange(len(RESPONSE)) != 30)},
        {"weighting": "parker"},
        {"cutoff": 0.5},
        {"extrapolate": True},
        {},  # the output is changed
    ],
    ids="+".join,
)
def test_it_never_resumes_another_reconstruction(change, tmp_path):
    out = create("hdf5", tmp_path / "out", np.ones(CONE.volume_shape, np.float32))
    interrupt(out, filter=RESPONSE)
    if not change:
        out[1, 2, 3] = 50
    given = {"sinogram": SINOGRAM, "geometry": CONE, "filter": RESPONSE} | change
    pl.fbp_in_slabs(**given, out=out, memory=10**7)
    assert relative_error(out[:], pl.fbp(**given)) < 2e-5


def test_a_small_device_gets_small_blocks_or_a_refusal_before_any_write(monkeypatch, written):
    sinogram, out = Watched(SINOGRAM), np.ones(CONE.volume_shape)
    least = least_memory(CONE)
    monkeypatch.setattr(TensorFlowBackend, "free_device_bytes", lambda self: least)
    with pytest.raises(MemoryError, match=f"must have {2 * least} bytes free, .* got {least}$"):
        pl.fbp_in_slabs(sinogram, CONE, out, memory=2**30)
    assert not written
    monkeypatch.setattr(TensorFlowBackend, "free_device_bytes", lambda self: 2 * (least + SPARE))
    pl.fbp_in_slabs(sinogram, CONE, out, memory=2**30)
    assert relative_error(out, pl.fbp(SINOGRAM, CONE)) < 2e-5
    assert len(written) >= 4


LAYOUTS = {
    "C order": lambda path, values, mode: (np.save(path, values), np.load(path, mode))[1],
    "Fortran order": lambda path, values, mode: LAYOUTS["C order"](path, values.T.copy(), mode).T,
    "swapped and reversed": lambda path, values, mode: LAYOUTS["C order"](
        path, values.swapaxes(0, 1)[::-1].copy(), mode
    )[::-1].swapaxes(0, 1),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_memory_maps_of_any_layout(layout, tmp_path, monkeypatch):
    monkeypatch.setattr(stores, "PIECE_BYTES", 3000)
    sinogram = LAYOUTS[layout](tmp_path / "in.npy", SINOGRAM, "c")
    sinogram[5:30:7, 3:20] *= 2  # some pages are now the only copy
    changed = np.array(sinogram)
    out = LAYOUTS[layout](tmp_path / "out.npy", np.ones(CONE.volume_shape), "r+")
    pl.fbp_in_slabs(sinogram, CONE, out, memory=2 * MEMORY)
    assert relative_error(out, pl.fbp(changed, CONE)) < 2e-5
    np.testing.assert_array_equal(sinogram, changed)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("mode", ["r", "c"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_few_pages_of_a_memory_map_are_held_at_once(layout, mode, tmp_path, monkeypatch):
    sinogram = LAYOUTS[layout](tmp_path / "in.npy", np.ones((200, 200, 200), np.float32), mode)
    held, release = [], stores.pages.release

    def measure_and_release(*arguments):
        entry = Path("/proc/self/smaps").read_text().split(str(tmp_path / "in.npy"))[1]
        held.append(int(re.search(r"Rss: +(\d+)", entry)[1]) * 1024)
        release(*arguments)

    monkeypatch.setattr(stores.pages, "release", measure_and_release)
    stores.read(sinogram, slice(0, 200), slice(20, 180), slice(0, 200))
    assert 0 < max(held) < sinogram.nbytes / 4


@pytest.mark.skipif(zarr.__version__ < "3", reason="shards came with Zarr 3")
def test_a_sharded_output_and_one_whose_shards_exceed_the_budget():
    layout = {"shape": CONE.volume_shape, "dtype": "f4", "chunks": (8, 16, 8)}
    expected, memory = pl.fbp(SINOGRAM, CONE), 2 * MEMORY
    out = zarr.create_array({}, shards=(8, 16, 16), **layout)
    assert relative_error(pl.fbp_in_slabs(SINOGRAM, CONE, out, memory=memory)[:], expected) < 2e-5
    out = zarr.create_array({}, shards=(32, 64, 64), **layout)
    with pytest.warns(UserWarning, match=r"shards of shape \[32, 64, 64\], .* exceeds memory"):
        pl.fbp_in_slabs(SINOGRAM, CONE, out, memory=memory)
    assert relative_error(out[:], expected) < 2e-5


def refuses(sinogram, out):
    before = np.array(sinogram[:]), np.array(out[:])
    with pytest.raises(ValueError, match="out must be apart from the sinogram"):
        pl.fbp_in_slabs(sinogram, CUBE, out, memory=MEMORY)
    np.testing.assert_array_equal((sinogram[:], out[:]), before)


@each_store
def test_the_input_is_not_overwritten_under_another_name(kind, tmp_path):
    sinogram = create(kind, tmp_path / "in", noise(8, 8, 8))
    (tmp_path / "folder").mkdir()
    refuses(sinogram, sinogram)
    refuses(sinogram, reopen(kind, tmp_path / "folder" / ".." / "in", "r+"))


def test_nor_through_a_view_a_link_or_a_virtual_dataset(tmp_path):
    array = noise(12, 8, 8)
    refuses(array[:8], array[4:])
    mapped = create("memmap", tmp_path / "map", array)
    refuses(np.asarray(mapped[:8]), reopen("memmap", tmp_path / "map", "r+")[4:])
    store = zarr.storage.MemoryStore()
    refuses(zarr.open(store, shape=(8, 8, 8), dtype="f4"), zarr.open(store, mode="r+"))
    refuses(zarr.open(store, mode="r"), zarr.open(store, mode="r+"))

    dataset = create("hdf5", tmp_path / "h5", array[:8])
    dataset.file["link"] = dataset
    refuses(dataset, dataset.file["link"])
    layout = h5py.VirtualLayout((8, 8, 8), "f4")
    layout[:] = h5py.VirtualSource(".", "a", (8, 8, 8))
    refuses(dataset.file.create_virtual_dataset("virtual", layout), dataset)


class Wrapped(Watched):
    """A reader that passes what it reads through a function."""

    def __init__(self, array, function):
        super().__init__(array)
        self.function = function

    def __getitem__(self, key):
        return self.function(self.array[key])


def with_new_noise(values, random=np.random.default_rng(0)):  # noqa: B008
    return values + 1e-6 * random.normal(size=values.shape)


@each_store
@pytest.mark.parametrize("function", [np.exp, np.nan_to_num])
def test_nor_through_any_wrapper(kind, function, tmp_path):
    out = create(kind, tmp_path / "in", noise(8, 8, 8))
    refuses(Wrapped(reopen(kind, tmp_path / "in", "r"), function), out)


@pytest.mark.parametrize("shift", [-511, -100, 37, 511])
def test_nor_if_the_two_share_only_some_values(shift):
    storage = noise(3 * 512)
    sinogram, out = (storage[k : k + 512].reshape(8, 8, 8) for k in (512, 512 + shift))
    refuses(Watched(sinogram), out)


def test_nor_if_two_maps_of_one_file_overlap_in_rows_of_air(tmp_path):
    np.zeros(2 * 512, "f4").tofile(tmp_path / "raw")
    out, sinogram = (np.memmap(tmp_path / "raw", "f4", "r+", k, (8, 8, 8)) for k in (0, 1024))
    sinogram[:, 2:6] = 1
    refuses(sinogram, out)


def test_a_reader_that_adds_noise_is_refused_only_if_it_reads_the_output():
    values = noise(8, 8, 8)
    out = values.copy()
    with pytest.raises(ValueError, match="out must be apart"):
        pl.fbp_in_slabs(Wrapped(out, with_new_noise), CUBE, out, memory=MEMORY)
    pl.fbp_in_slabs(Wrapped(values, with_new_noise), CUBE, out, memory=MEMORY)
    assert relative_error(out, pl.fbp(values, CUBE)) < 2e-5


def test_an_interrupted_check_puts_the_values_back():
    values = noise(8, 8, 8)
    out = values.copy()
    with pytest.raises(KeyboardInterrupt):
        pl.fbp_in_slabs(Watched(out, fail_at=3), CUBE, out, memory=MEMORY)
    np.testing.assert_array_equal(out, values)


def test_dask_and_xarray_serve_as_input_only(tmp_path):
    dask, xarray = pytest.importorskip("dask.array"), pytest.importorskip("xarray")
    stored = create("zarr", tmp_path / "in", noise(8, 8, 8))
    for view in (dask.from_zarr(stored).T, xarray.DataArray(dask.from_zarr(stored))):
        refuses(view, stored)
        out = pl.fbp_in_slabs(view, CUBE, np.zeros((8, 8, 8)), memory=MEMORY)
        assert relative_error(out, pl.fbp(np.asarray(view), CUBE)) < 2e-5
        with pytest.raises(TypeError, match=r"out must be a NumPy .* got (dask|xarray)\."):
            pl.fbp_in_slabs(out, CUBE, view, memory=MEMORY)


@pytest.mark.filterwarnings("ignore::UserWarning:zarr", "ignore::UserWarning:zipfile")
def test_an_output_that_would_lose_the_result_is_refused_by_name(tmp_path):
    values, layout = noise(8, 8, 8), {"shape": (8, 8, 8), "dtype": "f4"}
    create("memmap", tmp_path / "map", values)
    file = h5py.File(tmp_path / "h5", "w")
    with zarr.storage.ZipStore(tmp_path / "zip", mode="w") as archive:
        for name, out in {
            "copy-on-write": np.asarray(reopen("memmap", tmp_path / "map", "c")),
            "virtual": file.create_virtual_dataset("a", h5py.VirtualLayout(**layout)),
            "scaleoffset": file.create_dataset("b", **layout, scaleoffset=3),
            "ZipStore": zarr.create(store=archive, **layout),
            "MaskedArray": np.ma.zeros((8, 8, 8)),
            "Watched": Watched(values.copy()),
        }.items():
            with pytest.raises((TypeError, ValueError), match=f"out must be .* got .*{name}"):
                pl.fbp_in_slabs(values, CUBE, out, memory=MEMORY)


def test_rectilinear_chunks():
    if not hasattr(zarr.Array, "read_chunk_sizes"):
        pytest.skip("this Zarr has regular chunks only")
    with zarr.config.set({"array.rectilinear_chunks": True}):
        sinogram, out = (
            zarr.create_array({}, data=noise(8, 8, 8), chunks=[[2, 6], [8], [8]]) for _ in range(2)
        )
        pl.fbp_in_slabs(sinogram, CUBE, out, memory=MEMORY)
        assert relative_error(out[:], pl.fbp(sinogram[:], CUBE)) < 2e-5


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux reports a page without room")
def test_a_page_that_the_file_cannot_hold_raises_instead_of_sigbus(tmp_path):
    out = create("memmap", tmp_path / "out", np.ones(CONE.volume_shape))
    os.truncate(tmp_path / "out", 8192)  # A write beyond the end faults as on a full disk.
    with pytest.raises(OSError, match="disk or the quota may be full"):
        pl.fbp_in_slabs(SINOGRAM, CONE, out, memory=2 * MEMORY)


def test_pixels_that_are_not_finite_get_one_warning_that_counts_them():
    sinogram = SINOGRAM.copy()
    sinogram[5, 12, 20], sinogram[40, 25, 20] = np.nan, -np.inf
    with pytest.warns(UserWarning, match="sinogram has 2 NaN or infinite pixels") as warnings:
        pl.fbp_in_slabs(sinogram, CONE, np.zeros(CONE.volume_shape), memory=2 * MEMORY)
    assert len(warnings) == 1


def test_one_file_may_hold_both(tmp_path):
    values = noise(8, 8, 8)
    dataset, group = create("hdf5", tmp_path / "h5", values), zarr.open_group(tmp_path / "zarr")
    group["in"], group["out"] = values, values
    mapped = create("memmap", tmp_path / "map", np.stack([values, values]))
    for sinogram, out in [
        (dataset, dataset.file.create_dataset("b", (8, 8, 8), "f4")),
        (group["in"], group["out"]),
        (mapped[0], mapped[1]),
        (zarr.array(values), zarr.array(values)),
    ]:
        pl.fbp_in_slabs(sinogram, CUBE, out, memory=MEMORY)
        assert relative_error(out[:], pl.fbp(values, CUBE)) < 2e-5


@each_store
def test_a_read_only_output(kind, tmp_path):
    create(kind, tmp_path / "out", np.ones(CONE.volume_shape))
    with pytest.raises(ValueError, match="out must be writable"):
        pl.fbp_in_slabs(SINOGRAM, CONE, reopen(kind, tmp_path / "out", "r"), memory=MEMORY)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"sinogram": "scan.h5"}, TypeError, "sinogram must be an array-like .* got str"),
        ({"sinogram": SINOGRAM[1:]}, ValueError, r"shape \[48, 36, 44\], got \[47, 36, 44\]"),
        ({"sinogram": SINOGRAM * 1j}, TypeError, "sinogram must hold real numbers, got complex"),
        ({"out": np.ones((3, 3, 3))}, ValueError, r"out must have shape \[24, 30, 32\]"),
        ({"out": np.ones((24, 30, 32), "i2")}, TypeError, "floating-point numbers, .* got int16"),
        ({"geometry": small_geometry("fan")}, ValueError, "single 3D scan, got a 2D one"),
        ({"geometry": CONE.replace(pitch=[0, 0])}, ValueError, "got one that differs per item"),
        ({"geometry": CONE.replace(pitch=500)}, ValueError, "too steep.*sirt, cgls"),
        ({"memory": "1 GB"}, TypeError, "memory must be a number of bytes, got '1 GB'"),
        ({"memory": 1000}, ValueError, "memory must be at least"),
        ({"filter": "sharp"}, ValueError, "filter must be one of"),
        ({"progress": 1}, TypeError, "progress must be True or False"),
    ],
)
def test_bad_arguments_leave_the_output_alone(change, error, message):
    given = {"sinogram": SINOGRAM, "geometry": CONE, "out": np.ones(CONE.volume_shape)} | change
    with pytest.raises(error, match=message):
        pl.fbp_in_slabs(**{"memory": MEMORY, **given})
    np.testing.assert_array_equal(given["out"], 1)


def test_a_reader_that_gives_the_wrong_shape_is_refused():
    class OneRow(Watched):
        def __getitem__(self, key):
            return self.array[key][:, :1]

    out = np.ones(CONE.volume_shape)
    with pytest.raises(ValueError, match=r"sinogram must give an array of shape .* got shape"):
        pl.fbp_in_slabs(OneRow(SINOGRAM), CONE, out, memory=MEMORY)
    assert (out == 1).all()


def test_memory_may_be_a_fraction():
    out = pl.fbp_in_slabs(SINOGRAM, CONE, np.empty(CONE.volume_shape), memory=0.1 * 2**30)
    assert relative_error(out, pl.fbp(SINOGRAM, CONE)) < 2e-5
