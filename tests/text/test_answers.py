import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vidcap.text.answers import NoCaption, caption_in, without_workings

HERON = "A heron wades in a pond."
WORKINGS = [
    "<think>Long legs.</think>{}",
    "Long legs.\n</think>\n\n{}",
    "<reasoning>Long legs.</reasoning>\n<answer>{}</answer>",
    "<seed:think>Long legs.</seed:think>{}",
    "[THINK]Long legs.[/THINK]{}",
    "\u25c1think\u25b7Long legs.\u25c1/think\u25b7{}",
    "<|channel|>analysis<|message|>Long legs.<|end|><|start|>assistant<|channel|>final<|message|>{}<|return|>",
    "<|channel>thought\nLong legs.<channel|>{}<turn|>",
    "<|begin_of_box|>{}<|end_of_box|>",
    "<|im_start|>assistant\n{}<|im_end|>\n<|im_start|>user\nThanks.",
    "<s> {}</s>",
    "{}<end_of_utterance>",
    "{}<\uff5cend\u2581of\u2581sentence\uff5c>",
]
SMALL_TALK = [
    "{}",
    "Sure, here\u2019s one sentence: {}",
    "Of course! I'd be happy to help. {}",
    "Okay. Here is a brief description of the clip. {}",
    "Bien s\u00fbr ! Voici la description :\n\n{}",
    '**Caption:** "{}"',
    "## Summary\n\n- {}",
    "Frame 1: {}",
    "It has long legs and a beak.\n\nFinal answer: {}",
    "{}\n\nLet me know if you want more! Would you like a longer one?",
    "Based on the provided frames, {}",
    "```\n{}\n```",
]


def caption(answer, most=5, finished=True, prompted=False):
    return caption_in(without_workings(answer), most, finished, prompted)


@pytest.mark.parametrize("talk", SMALL_TALK)
def test_only_the_caption_is_kept_however_it_is_wrapped(talk):
    said = talk.format(HERON)
    as_json = json.dumps({"caption": said})
    for answer in (said, as_json, f"Here it is:\n```json\n{as_json}\n```"):
        assert {caption(workings.format(answer)) for workings in ["{}", *WORKINGS]} == {HERON}


@pytest.mark.parametrize(
    "answer",
    [
        "Certainly!",
        "Here is the description:",
        "I\u2019m sorry, but I can\u2019t help with that.",
        "I am unable to view videos.",
        "As an AI language model, pictures are beyond me.",
        "Thanks for asking. There is no image attached.",
        "No image was provided.",
        "It seems the image failed to load.",
        "Which clip do you mean?",
        "This request violates the content policy.",
        "Okay, the user wants one sentence. A heron wades.",
        "Long legs. Hmm, a stork? Let me look again.",
        "<thinking>It has long legs.",
        '{"caption": "A heron wad',
        '{"caption": ""}',
        '{"caption": "string"}',
        '{"objects": ["heron"]}',
        "A her\ufffd\ufffd wades.",
        "!!!!",
    ],
)
def test_what_is_no_caption_is_refused(answer):
    with pytest.raises(NoCaption):
        caption(answer)


@pytest.mark.parametrize("answer", ["A heron catches a fi", "It has legs. It has a beak. It may be", "\u4e00\u53ea"])
def test_a_cut_off_answer_with_no_whole_clause_or_too_many_sentences_is_refused(answer):
    with pytest.raises(NoCaption, match="cut off"):
        caption(answer, 1, finished=False)


@pytest.mark.parametrize(
    "text",
    [
        'A boy holds a sign that says "Sorry, I can\'t come".',
        "The user clicks a button.",
        "Error messages fill a screen.",
        "A crowd marches against the new policy.",
        "Unable to turn over, a beetle kicks its legs.",
        "Happy to be home, a dog wags its tail.",
        "World War I soldiers cross a field.",
        "Hello Kitty waves at 3:30.",
        "A wall has no pictures.",
        "A board shows <b>x < y</b>.",
        "\u4e00\u53ea\u72d7\u5728\u8dd1\u3002",
    ],
)
def test_a_caption_that_only_looks_like_talk_is_kept(text):
    assert caption(text) == text


@pytest.mark.parametrize("text", ["Yes! Two herons.", "None.", "3", "The video shows a heron.", '{"birds": 2}'])
def test_the_answer_to_a_users_own_question_stays_as_it_is(text):
    assert caption(text, prompted=True) == text


PIECES = sorted({piece for each in WORKINGS + SMALL_TALK for piece in each.split("{}")} | {HERON, '{"caption":', '"'})


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=5)).map("".join), st.booleans(), st.booleans())
def test_any_answer_gives_one_clean_line_or_is_refused(answer, finished, prompted):
    try:
        found = caption(answer, 5, finished, prompted)
    except NoCaption:
        return
    assert found == " ".join(found.split()) != "" and "<|" not in found and "think>" not in found


def test_a_caption_is_a_sentence_unless_the_user_asked_for_something_else():
    assert caption("a heron wades in a pond") == HERON
    assert caption("iPhones lie on desk 3") == "iPhones lie on desk 3."
    assert caption("heron, pond", prompted=True) == "heron, pond"
