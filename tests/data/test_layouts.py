"""Each layout, with its traps. The samples are invented."""

import json
from pathlib import Path

import pytest

from vidcap.data.annotations import read_sheet
from vidcap.data.annotations.manifest import leaks, merge
from vidcap.data.annotations.rows import BadAnnotations, ReadOptions

FILM = "0001_Film_00.00.01.000-00.00.02.500"
TIMES = "\t00.00.01.000\t00.00.02.500" * 2
MSVD_CSV = (
    "VideoID,Start,End,WorkerID,Source,AnnotationTime,Language,Description\n"
    "-a_cdefghij,5,8,1,clean,9,English,A dog barks.\n"
    "-a_cdefghij,5,8,2,clean,9,German,Ein Hund bellt.\n"
    "-a_cdefghij,5,8,3,clean,9,English,A dog barks.\n"
)
MSRVTT_VIDEO = {"video_id": "video1", "split": "validate", "start time": 9, "end time": 20, "category": 3, "url": "u"}
VATEX = [{"videoID": "-bcdefghijk_000012_000022", "enCap": ["Bread."], "chCap": ["面包。"]}]


def read(files, **options):
    """Write the files, and read those that have content. Returns {id: (captions, split)}."""
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes | None) else json.dumps(content)
        Path(name).write_bytes(text if isinstance(text, bytes) else (text or "").encode())
    sheets = [read_sheet(Path(name), ReadOptions(**options)) for name, content in files.items() if content is not None]
    return {clip.id: (clip.captions, clip.split) for clip in merge(sheets)}


CASES = {
    "id and caption": (
        {"a.txt": "# id, then a description\n\n-a_b 2 men, running\n7\ta video, text\nmy clip.mp4 a cat"},
        {"-a_b": (["2 men, running"], None), "7": (["a video, text"], None), "my clip": (["a cat"], None)},
    ),
    "MSVD corpus": ({"corpus.csv": MSVD_CSV}, {"-a_cdefghij_5_8": (["A dog barks."] * 2, None)}),
    "MSVD labels": ({"l.json": [{"id": "-a_5_8.avi", "caption": ["x", "y"]}]}, {"-a_5_8": (["x", "y"], None)}),
    "MSVD lists and mapping": (
        {"s.txt": "vid1 a dog\nvid2 a cat", "map.txt": "-a_5_8 vid1\nb_1_2 vid2", "val_list.txt": "-a_5_8\n"},
        {"-a_5_8": (["a dog"], "val"), "b_1_2": (["a cat"], None)},
    ),
    "MSR-VTT, whose times are not a segment": (
        {"m.json": {"videos": [MSRVTT_VIDEO], "sentences": [{"video_id": "video1", "caption": "x"}]}},
        {"video1": (["x"], "val")},
    ),
    "MSR-VTT without sentences": ({"m.json": {"info": {}, "videos": [MSRVTT_VIDEO]}}, {"video1": ([], "val")}),
    "MSR-VTT as a list": ({"m.json": [MSRVTT_VIDEO | {"caption": ["x"]}]}, {"video1": (["x"], "val")}),
    "VATEX": ({"vatex_validation_v1.0.json": VATEX}, {"-bcdefghijk_000012_000022": (["Bread."], "val")}),
    "LSMDC": (
        {"annos_training.csv": f'{FILM}{TIMES}\t"Shut," says a 6" sign.\n'},
        {FILM: (['"Shut," says a 6" sign.'], "train")},
    ),
    "MPII-MD": ({"annotations.csv": f"{FILM}\tHe waits, smiling.\n"}, {FILM: (["He waits, smiling."], None)}),
    "M-VAD": ({"annos.csv": "FILM_DVS1\tHe waits, smiling.\n"}, {"FILM_DVS1": (["He waits, smiling."], None)}),
    "TRECVID 2016": (
        {
            "vtt.gt": "1 20 7\n2 10 8\n",
            "text.A.set": "10    a cat\n20    a dog\n",
            "text.B.set": "7    a puppy\n8    2 cats\n",
        },
        {"1": (["a dog", "a puppy"], None), "2": (["a cat", "2 cats"], None)},
    ),
    "ActivityNet": (
        {
            "val_1.json": {
                "v_a": {"duration": 9, "timestamps": [[0, 2.5], [3, 3.1]], "sentences": [" One\nthing.", "Two."]}
            }
        },
        {"v_a@0-2.5": (["One thing."], "val"), "v_a@3-3.1": (["Two."], "val")},
    ),
    "YouCook2": (
        {
            "y.json": {
                "database": {"a": {"subset": "training", "annotations": [{"segment": [9, 12], "sentence": "stir"}]}}
            }
        },
        {"a@9-12": (["stir"], "train")},
    ),
    "COCO": (
        {
            "c.json": {
                "images": [{"id": 0, "file_name": "a.b.avi"}],
                "annotations": [{"image_id": "0", "id": 9, "caption": "x"}],
            }
        },
        {"a.b": (["x"], None)},
    ),
    "videofolder": (
        {
            "train/metadata.csv": "file_name,words\na.mp4,x",
            "test/metadata.jsonl": '{"file_name": "a.mp4", "words": "y"}',
        },
        {"train/a": (["x"], "train"), "test/a": (["y"], "test")},
    ),
    "one name in two folders": (
        {"x/a.mp4": None, "y/a.mp4": None, "x/c.txt": "a one dog", "y/c.txt": "a two cats"},
        {"x/a": (["one dog"], None), "y/a": (["two cats"], None)},
    ),
    "sidecar": (
        {"a.v2.mp4": None, "a.v2.txt": b"\xef\xbb\xbfA dog runs\r\nIt barks\r\n"},
        {"a.v2": (["A dog runs", "It barks"], None)},
    ),
    "SRT": (
        {
            "a.en.srt": "1\n00:00:01,000 --> 00:01:02,500\n<i>A dog</i>\n{\\an8}runs\n\n"
            "2\n00:01:03,000 --> 00:01:04,000\n1984\n"
        },
        {"a@1-62.5": (["A dog runs"], None), "a@63-64": (["1984"], None)},
    ),
    "WebVTT": (
        {"a.vtt": "WEBVTT\n\nintro\n00:01.000 --> 00:02.000 line:0\n<v Ann>salt &amp; oil\n\nNOTE not\na cue\n"},
        {"a@1-2": (["salt & oil"], None)},
    ),
    "JSON Lines": (
        {"c.jsonl": '{"video": "a.mp4", "captions": ["x", "y"]}\n\n{"Video": "b", "caption": "z", "split": "dev"}\n'},
        {"a": (["x", "y"], None), "b": (["z"], "val")},
    ),
    "a map": ({"c.json": {"a.mp4": ["x"], "b": "y"}}, {"a": (["x"], None), "b": (["y"], None)}),
    "a.mp4 beside a.mov": (
        {"c.csv": "video,caption\na.mp4,x\na.mov,y"},
        {"a.mp4": (["x"], None), "a.mov": (["y"], None)},
    ),
    "segments": ({"c.csv": "video;start;end;caption\na;1,5;1:02;x"}, {"a@1.5-62": (["x"], None)}),
    "decorations": (
        {"c.csv": "```csv\nvideo,caption,start,end\n---,---\na,x,5E-01,2\n# done\nTotal,,0.5,2\n```"},
        {"a@0.5-2": (["x"], None)},
    ),
    "no header": ({"c.csv": "a.mp4,a dog\nb.mp4,cats"}, {"a": (["a dog"], None), "b": (["cats"], None)}),
    "a foreign header": ({"c.csv": "Fichier;Légende\na.mp4;un chien"}, {"a": (["un chien"], None)}),
    "numbered columns": ({"c.csv": "id,video,caption 1,caption 2\n0,a,x,y"}, {"a": (["x", "y"], None)}),
    "a list in a cell": ({"c.csv": "video,captions\na,\"['x', 'y']\""}, {"a": (["x", "y"], None)}),
    "a spacer column": ({"c.csv": "video,,what happens\na,,a dog"}, {"a": (["a dog"], None)}),
    "terminal colours": ({"c.txt": "a \x1b[1;32ma dog\x1b[0m"}, {"a": (["a dog"], None)}),
    "our own CSV": ({"c.csv": "id,path,caption\n'-a,videos/-a.mp4,'=x"}, {"-a": (["=x"], None)}),
}


@pytest.mark.parametrize("case", CASES)
def test_layout(case):
    files, expected = CASES[case]
    assert read(files) == expected


def test_flags_settle_what_is_ambiguous():
    assert read({"a.csv": MSVD_CSV}, language="german") == {"-a_cdefghij_5_8": (["Ein Hund bellt."], None)}
    assert read({"v.json": VATEX}, language="zh") == {"-bcdefghijk_000012_000022": (["面包。"], None)}
    assert read({"a.csv": "take,alt,note\na,x,y"}, video_column="Take", caption_column="alt") == {"a": (["x"], None)}
    assert read({"a.csv": "video,caption\na,кошка".encode("cp1251")}, encoding="cp1251") == {"a": (["кошка"], None)}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "video,alt,note\na,x,y", "--caption-column"),
        ("a.csv", "take,alt,note\na,x,y", "--video-column"),
        ("a.csv", "video,caption\na,x".encode("utf-16-le"), "--encoding"),
        ("a.csv", "video,caption\na,a dog, running", "line 2.*more cells"),
        ("a.csv", 'video,caption\na,"a dog\nb,a cat', "line 2.*quote"),
        ("a.csv", 'video,caption\na,"a dog\nb,a cat"', "line 2.*quote"),
        ("a.csv", "video,caption\n,a dog", "line 2: no video"),
        ("a.csv", "video,caption\n#NAME?,a dog", "line 2.*spreadsheet"),
        ("a.csv", "video,caption,split\na,x,tran", "line 2: 'tran' is not a split"),
        ("a.csv", "video,caption,start,end\na,x,5,2", "before its start"),
        ("a.csv", "video,caption,start,end\na,x,soon,2", "cannot read the time"),
        ("a.csv", "video,caption\na," + "x" * 10_001, "VIDCAP_MAX_CAPTION_CHARACTERS"),
        ("a.csv", "video,caption\n", "names no clips"),
        ("a.csv", "", "empty"),
        ("a.json", '{"a": "x", "a": "y"}', "comes twice"),
        ("a.json", '{"video": {"0": "a"}, "caption": {"0": "x"}}', "by column"),
        ("a.json", "[" * 5000, "VIDCAP_MAX_NESTING"),
        ("a.json", {"images": [{"id": 1}], "annotations": [{"image_id": 2, "caption": "x"}]}, "not among the images"),
        ("a.jsonl", '{"video": "a", "caption": "x"}\n{"video": "b",', "line 2"),
        ("a.jsonl", '{"video": "a", "caption": "x"}\n{"video": "b", "caption": 3}', "line 2: a caption must be text"),
        ("a.srt", "1\n00:00:01,000 -> 00:00:02,000\nx", "line 2"),
        ("a.xlsx", b"PK\x03\x04 cut", "not a readable xlsx"),
        ("names.txt", "a\nb", "split list needs"),
    ],
)
def test_a_refusal_names_the_file_and_the_cause(name, content, message):
    with pytest.raises(BadAnnotations, match=f"^{name}: .*{message}"):
        read({name: content})


def test_a_large_file_is_refused_until_the_limit_is_raised(monkeypatch):
    monkeypatch.setenv("VIDCAP_MAX_ANNOTATION_MB", "0.00001")
    with pytest.raises(BadAnnotations, match="VIDCAP_MAX_ANNOTATION_MB"):
        read({"a.csv": "video,caption\na,x"})


def test_leaks():
    Path("a.csv").write_text("video,caption,split\na,x,train\na,y,test\nabcdefghijk_1_2,x,train\nabcdefghijk_5_9,x,val")
    assert leaks(merge([read_sheet(Path("a.csv"))])) == (["a"], ["abcdefghijk"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("caption", ["a ½ cup × 2", "“crème brûlée” costs 5 €", "é"])  # noqa: RUF001
def test_the_usual_encodings_read_however_short_the_text(caption, encoding):
    assert read({"a.txt": f"a {caption}".encode(encoding)}) == {"a": ([caption], None)}


@pytest.mark.parametrize(("caption", "encoding"), [("кошка", "cp1251"), ("男人唱歌", "gbk"), ("łąka", "cp1250")])
def test_an_assumed_encoding_is_shown(caption, encoding):
    Path("a.csv").write_bytes(f"video,caption\na,{caption}".encode(encoding))
    sheet = read_sheet(Path("a.csv"))
    assert sheet.rows[0].captions[0] in sheet.notes[0] and "--encoding" in sheet.notes[0]
