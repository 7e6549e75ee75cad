from pathlib import Path

import vidcap
from tests.support import noise_video


def test_a_worker_outlives_what_python_prints_as_it_starts(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("open('greeted', 'w'); print('Welcome', end='', flush=True)")
    monkeypatch.syspath_prepend(tmp_path)
    assert vidcap.decode(noise_video(Path("a.mp4"))).done == ["a"] and Path("greeted").exists()
