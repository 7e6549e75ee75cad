from pathlib import Path

import h5py
import numpy as np
import pytest

import vidcap
from tests.support import AWKWARD, TINY, zoo

A, B = np.arange(6.0).reshape(2, 3), np.ones(3)


def hdf5(name, arrays):
    with h5py.File(name, "w") as file:
        file.update(arrays)
    return [name]


def folder(save, arrays):
    Path("in").mkdir()
    for name, array in arrays.items():
        save(f"in/{name}", array)
    return ["in"]


LAYOUTS = {
    "a dataset a clip": lambda: hdf5("f.h5", {"a": A, "-b.1": B}),
    "a group a clip": lambda: hdf5("f.hdf5", {"a/c3d": A, "-b.1/c3d": B}),
    "groups with more in them": lambda: hdf5("f.h5", {"a/features": A, "a/n": 2, "-b.1/features": B, "-b.1/n": 1}),
    "a chosen key": lambda: [*hdf5("f.h5", {"a/rgb": A, "a/flow": B, "-b.1/rgb": B, "-b.1/flow": A}), "--key", "rgb"],
    "npy": lambda: folder(np.save, {"a.avi.npy": A, "-b.1.npy": B}),
    "an npz a clip": lambda: folder(np.savez, {"a.npz": A, "-b.1.npz": B}),
    "one npz": lambda: np.savez("f.npz", **{"a": A, "-b.1": B}) or ["f.npz"],
}


def exported(cli):
    cli("features", "export", "out.h5")
    with h5py.File("out.h5") as file:
        return {name: dataset[()] for name, dataset in file.items()}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_import_then_export(layout, cli):
    arguments = LAYOUTS[layout]()
    assert cli("features", "import", *arguments).stdout == "2 done, 0 cached, 0 failed\n"
    assert cli("features", "import", *arguments).stdout == "0 done, 2 cached, 0 failed\n"
    np.testing.assert_equal(exported(cli), {"a": A, "-b.1": B[None]})
    assert "unknown recipe" in cli("status").stdout


def test_bad_arrays_are_named_and_the_rest_are_kept(cli):
    arrays = {"a.npy": A, "nan.npy": A * np.nan, "pickle.npy": np.array([{}]), "turned.npy": A.T, "cube.npy": A[None]}
    result = cli("features", "import", *folder(np.save, arrays), status=1)
    for message in (
        "nan.npy: its features hold NaN",
        "pickle.npy: not a readable",
        "turned.npy: its features are 2 wide",
        "cube.npy: expected",
    ):
        assert message in result.stderr
    assert list(exported(cli)) == ["a"]
    assert "--key" in cli("features", "import", *LAYOUTS["a chosen key"]()[:1], status=1).stderr


def test_an_id_cannot_lead_outside_the_working_folder(cli, tmp_path, work):
    np.savez("f.npz", **{"../../../escaped": A})
    cli("features", "import", "f.npz", "--name", "../../name")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["f.npz", "work"]
    assert len(list(work.glob("features/*/*.h5"))) == 1


def test_segments_need_a_rate(cli):
    Path("c.csv").write_text("video,start,end,caption\na,0,1,a dog")
    cli("features", "import", *LAYOUTS["one npz"]())
    assert "--fps" in cli("train", status=1).stderr


def test_a_model_on_imported_features_refuses_raw_video(tmp_path):
    vidcap.train(zoo(tmp_path, 4), settings=TINY)
    with pytest.raises(vidcap.VidcapError, match="unknown recipe, so it cannot read raw video"):
        vidcap.load().caption(AWKWARD / "h264.avi")


def test_extracted_features_export_by_id(project, cli):
    assert {name: array.shape for name, array in exported(cli).items()} == dict.fromkeys(project, (6, 512))
