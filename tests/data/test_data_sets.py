"""Public data sets read as they come, bad rows and all. The samples are invented, in the real files' layouts."""

import sys
from pathlib import Path

import pytest

from tests.data.test_layouts import read
from vidcap.data.annotations import read_sheet
from vidcap.data.annotations.rows import BadAnnotations

PANDA = "videoID,url,timestamp,caption,matching_score,shot_boundary_detection\n"
SHAREGPT = {
    "video_id": "a",
    "video_path": "lake/a.mp4",
    "timestamp": {"start_time": "0:01:00.000", "end_time": "0:01:09.000"},
    "keyframe": [0.0, 2.0],
    "captions": [{"idx": "1", "content": "A frame."}, {"idx": "-1", "content": "A boat drifts."}],
    "zip_folder": "1.zip",
}


def chat(video, *texts):
    turns = [{"from": ("human", "gpt")[number % 2], "value": text} for number, text in enumerate(texts)]
    return {"id": 1, "video": video, "conversations": turns}


CASES = {
    "Charades-STA": (
        {"sta_test.txt": "A1 0.0 6.9##person sits, smiling.\nA1 0.0 6.9##he sits.\nB2 3 14##2 men wave.\n"},
        {"A1@0-6.9": (["person sits, smiling.", "he sits."], "test"), "B2@3-14": (["2 men wave."], "test")},
    ),
    "Charades": (
        {"c.csv": "id,script,objects,descriptions,actions,length\nA1,Sit.,a;b,He sits;She nods; he too.; Both go,,9\n"},
        {"A1": (["He sits", "She nods; he too.", "Both go"], None)},
    ),
    "WebVid": (
        {"w.csv": 'videoid,page_dir,duration,name\n7,1_50,PT00H00M17S,"Waves\n4k,aerial"\n8,1_50,PT9S,Fog\n'},
        {"7": (["Waves 4k,aerial"], None), "8": (["Fog"], None)},
    ),
    "WebVid, captioned again": (
        {"w.csv": "videoid,name,page_dir,caption\n7,Waves 4k,1_50,Waves break.\n"},
        {"7": (["Waves break."], None)},
    ),
    "a name beside an id": ({"w.csv": "videoid,name\n7,Waves break\n"}, {"7": (["Waves break"], None)}),
    "Panda-70M": (
        {
            "p.csv": f"{PANDA}a,u,\"[['0:00:01.5', '0:00:06'], ['1:00:00', '1:00:02']]\","
            '"[\'A ""big"" ""red"" bus.\', \'A gull.\']",[],[]\n'
            "b,v,\"[['0:00:00', '0:00:02']]\",['A cat.'],[0.4],[]\n"
        },
        {"a@1.5-6": (['A "big" "red" bus.'], None), "a@3600-3602": (["A gull."], None), "b@0-2": (["A cat."], None)},
    ),
    "DiDeMo": (
        {"d.json": [{"video": "a.mp4", "description": "x", "times": [[0, 0], [1, 2], [1, 2]], "num_segments": 6}]},
        {"a@5-15": (["x"], None)},
    ),
    "LTX": (
        {"dataset.jsonl": '{"caption": "x", "media_path": "s/a.mp4", "reference_path": "r/a.mp4"}\n'},
        {"s/a": (["x"], None)},
    ),
    "LLaVA": (
        {
            "l.json": [
                chat("a.mp4", "<video>\nWhat is happening in this video?", "A tram turns.", "Is it red?", "Yes."),
                chat("b.mp4", "<video>\nHow many dogs are there?", "Two.", "Describe it.", "Dogs play."),
                chat("c.mp4", "Which best describes it?\nA. A dog\nB. A cat", "A"),
                chat("d.mp4", "<video>", "Rain falls."),
                chat(None, "Tell me a joke.", "No."),
            ]
        },
        {"a": (["A tram turns."], None), "b": (["Dogs play."], None), "c": ([], None), "d": (["Rain falls."], None)},
    ),
    "chat messages": (
        {
            "m.json": [
                {
                    "videos": ["a.mp4"],
                    "messages": [
                        {"role": "system", "content": "Be brief."},
                        {"role": "user", "content": [{"type": "video"}, {"type": "text", "text": "Caption this."}]},
                        {"role": "assistant", "content": [{"type": "text", "text": "A tram turns."}]},
                    ],
                }
            ]
        },
        {"a": (["A tram turns."], None)},
    ),
    "ShareGPT4Video, whose times are not a segment": ({"s.jsonl": SHAREGPT}, {"lake/a": (["A boat drifts."], None)}),
}


@pytest.mark.parametrize("case", CASES)
def test_data_set(case):
    files, expected = CASES[case]
    assert read(files) == expected


def test_data_sets_that_models_captioned_say_so():
    read({"s.jsonl": SHAREGPT} | CASES["Panda-70M"][0])
    assert "ShareGPT4Video" in read_sheet(Path("s.jsonl")).labelled_by[0]
    assert "Panda-70M" in read_sheet(Path("p.csv")).labelled_by[0]


@pytest.mark.parametrize(
    ("name", "content", "named"),
    [
        ("a.json", {"a": {"timestamps": [[6, 5], [0, 2]], "sentences": ["x", "y"]}}, "video a: the segment ends at 5"),
        ("a.txt", "a 4.9 4.9##x\na 0.0 2.0##y", "line 1: the segment ends at 4.9"),
        ("a.csv", "video,start,end,caption\na,0,2,y\na,-1,2,x", "line 3: the segment starts at -1"),
        ("a.vtt", "WEBVTT\n\n00:03.000 --> 00:01.000\nx\n\n00:00.000 --> 00:02.000\ny", "line 3: the segment"),
        ("a.csv", f"{PANDA}a,u,\"[[0, 2]]\",['y'],,\nb,u,\"[[0, 2], [2, 3]]\",['x'],,", "line 3: its times and"),
    ],
)
def test_a_few_bad_rows_are_left_out_and_named(name, content, named):
    assert read({name: content}) == {"a@0-2": (["y"], None)}
    assert f"left out 1 row: ({named}" in read_sheet(Path(name)).notes[0]


def test_mostly_bad_rows_are_the_files_fault():
    with pytest.raises(BadAnnotations, match=r"line 2.*before its start"):
        read({"a.csv": "video,start,end,caption\na,5,2,x\na,9,5,y\na,0,2,z"})


def write_parquet(name, rows):
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    parquet.write_table(pyarrow.Table.from_pylist(rows), name)
    return Path(name)


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"video": "a.mp4", "captions": ["x", "y"], "start": 1.5, "end": 2}, ("a.mp4", ("x", "y"), 1.5)),
        ({"video": {"bytes": b"\xff" * 20_000, "path": "a.mp4"}, "text": "x"}, ("a.mp4", ("x",), None)),
        (chat("a.mp4", "Describe it.", "x"), ("a.mp4", ("x",), None)),
        (SHAREGPT, ("lake/a.mp4", ("A boat drifts.",), None)),
    ],
)
def test_parquet_reads_like_json(row, expected, monkeypatch):
    monkeypatch.setenv("VIDCAP_MAX_ANNOTATION_MB", "0.01")
    (found,) = read_sheet(write_parquet("a.parquet", [row])).rows
    assert (found.video, found.captions, found.start) == expected


def test_parquet_refusals(monkeypatch):
    path = write_parquet("a.parquet", [{"video": "a", "caption": "a dog runs " * 9}] * 1000)
    monkeypatch.setenv("VIDCAP_MAX_ANNOTATION_MB", "0.05")
    with pytest.raises(BadAnnotations, match="VIDCAP_MAX_ANNOTATION_MB"):
        read_sheet(path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(BadAnnotations, match="not a readable Parquet"):
        read_sheet(path)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(BadAnnotations, match="`parquet` extra"):
        read_sheet(path)
