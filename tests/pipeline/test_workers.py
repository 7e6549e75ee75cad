from pathlib import Path

import psutil

import vidcap
from tests.support import noise_video


def test_a_worker_outlives_what_python_prints_as_it_starts(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("open('greeted', 'w'); print('Welcome', end='', flush=True)")
    monkeypatch.syspath_prepend(tmp_path)
    assert vidcap.decode(noise_video(Path("a.mp4"))).done == ["a"] and Path("greeted").exists()


def test_the_next_video_gets_the_same_worker_unless_the_limits_have_changed(monkeypatch):
    def workers():
        return [child.pid for child in psutil.Process().children() if "vidcap.media.worker" in child.cmdline()]

    vidcap.decode(noise_video(Path("a.mp4")))
    (first,) = workers()
    vidcap.decode(noise_video(Path("b.mp4"), 1))
    assert workers() == [first]
    monkeypatch.setenv("VIDCAP_MAX_MEGAPIXELS", "0.001")
    assert "VIDCAP_MAX_MEGAPIXELS" in vidcap.decode(noise_video(Path("c.mp4"), 2)).failed[Path("c.mp4")]
    assert first not in workers()
