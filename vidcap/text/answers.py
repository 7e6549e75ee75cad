"""Find the caption in a chat model's answer, which may hold reasoning, control tokens and small talk, or no caption.

A wrong caption is cached, spoken and trained on, while a failed clip is only asked about again. So doubt fails it.
"""

import json
import re

from vidcap.text.english import sentence_ends, split_sentences, whole_sentences, without_preamble, without_repeats
from vidcap.text.tokens import one_line, words


class NoCaption(ValueError):
    """The message says what the model did instead, and can follow its name."""


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{each})" for each in patterns), re.IGNORECASE | re.MULTILINE)


# What a server leaves in if it does not know a model's chat template.
_THOUGHT = r"(?:\w{1,20}[:_])?(?:think|thought|reason|analysis|reflect|scratch|monologue)\w{0,20}"
_THOUGHT_OPENS = _any_of(
    rf"[<\u25c1]{_THOUGHT}[>\u25b7]", r"\[think\]", r"<\|(?:begin_of_thought|start_thinking)\|>",
    r"<\|channel\|?>(?:analysis|thought)", r"<unused94>", r"\A\s*(?-i:analysis(?=[A-Z]))",
)  # fmt: skip
_THOUGHT_CLOSES = _any_of(
    rf"[<\u25c1]/{_THOUGHT}[>\u25b7]", r"\[/think\]", r"<\|(?:end_of_thought|end_thinking)\|>",
    r"<\|channel\|>final", r"<channel\|>", r"<unused95>", r"assistantfinal",
)  # fmt: skip
_TURN_OPENS = re.compile(r"\A\s*(?:<s>|(?:<\|im_start\|>|<start_of_turn>|<\|start_header_id\|>)\w+)")
_TURN_ENDS = _any_of(
    r"<[|\uff5c](?:im_end|eot\w*|eos|end|endoftext|return|user|end.of.(?:text|turn|sentence))[|\uff5c]>",
    r"</s>|<eos>|<end_of_(?:turn|utterance)>|<turn\|>|</answer>|\[/?INST\]",
)
_TOKEN = re.compile(r"<[|\uff5c][^\s<>]{1,40}[|\uff5c]>|<(?:answer|bos|pad|unk|image)>|</?(?:caption|response|output)>")

_FENCE = re.compile(r"```\w*")
_JSON = re.compile(r"""\s*(?:\[\s*)?\{\s*["'}]|\s*\[\s*["\]]|\s*\{\s*$""")
_CAPTION_FIELD = re.compile(r"""\{\s*["']caption["']""")

_LAYOUT = _any_of(r"^ *#+ .*\n(?=\s*\S)", r"^ *(?:#+|[-*\u2022>]|\d\d?[.)]) ", r"^ *---+ *$", r"\*\*|\B`|`\B")
_LABEL = _any_of(r"^ *(?:(?:final|short|video|detailed) )?(?:answer|caption|description|assistant|response) ?:")
_FRAME_LABEL = _any_of(r"(?:^|(?<=\. ))frames? \d+(?:-\d+)?:")
_ITS_WORK = r"(?:description|caption|summary|sentence|breakdown|answer)"
_OPENING = _any_of(
    r"(?:certainly|sure(?: thing)?|of course|absolutely|okay|ok|alright|all right|got it|no problem|hello|hi)"
    r"(?: there)? ?(?:[!.,:\u2014]| [-\u2013] )+",
    r"(?:(?:great|good) question|thank(?:s| you) for)[^.!:]*[.!:]",
    r"(?:(?:I'd be |I would be |I'm )?(?:happy|glad) to|I can) (?:help|assist|describe)[^.!:]*[.!:]",
    r"(?:here|below)(?:'s| is| are| you go)\b[^.!:]*:(?!\d)",
    rf"(?:here|below)(?:'s| is) (?:(?:\w+[ ,-]+){{0,5}}{_ITS_WORK}|what)\b[^.!:]*[.!]",
    r"(?:based on|looking at|from|in) (?:the|these|this) (?:\w+ ){0,3}(?:frame|image|video|clip)s?(?: provided)?[,:]",
    r"in (?:one|a) (?:\w+ )?sentence[,:]",
    # These two hold in any language: a short exclamation, and a line that only announces the next.
    r"(?!yes|no\b)(?:[^\s.!\uff01\"]{1,12} ?){1,2}[!\uff01](?=\s*\w)",
    r"[^\n.!?\u3002]+(?<!reads)(?<!says)[:\uff1a] *\n",
)
_I_SEE = re.compile(r"\AI (?:can )?see (?=(?:an?|the|two|three|some|several) )")
_CLOSING = _any_of(
    r"let me know|(?:I )?hope (?:this|that)|would you like|do you (?:want|need)|is there anything|feel free",
    r"if you(?:'d| would)? (?:like|need|want|have)|\(?note:",
)

_QUOTED = re.compile(r"""(?<!\w)(?:"[^"]*"|'[^"]*?'|\u201c[^\u201d]*\u201d)(?!\w)""")  # a sign may say anything
_INPUT = r"(?:image|picture|photo|frame|video|attachment)s?"
_REFUSAL = _any_of(
    r"\bI(?:'m| am)? (?:\w+ly )?(?:can't|cannot|can not|can only|couldn't|could not|don't|do not|didn't|won't|will not"
    r"|not|unable|sorry|afraid|apologi[sz]e|must|have no|lack|see no)\b",
    r"(?:^|[.!?] )(?:sorry|unfortunately|(?:my )?apologies|error(?=:))\b",
    r"\b(?:unable to|not able to|cannot|can't) (?:be )?(?:describe|assist|comply|fulfil|identify|analy[sz]e|process)",
    r"\bas an? (?:AI|(?:large |text-based )?language model|text-(?:based|only))\b",
    rf"(?:^|\bthere (?:is|are|was|were) |\bthat )no {_INPUT}(?: (?:\w+ ){{0,2}}"
    r"(?:attached|provided|included|uploaded|shared|received|given|to describe)|[.,])",
    rf"\b{_INPUT} (?:did not|didn't|failed to|could not|cannot|was not|wasn't) (?:be )?(?:load|attach|provid|process)",
    r"\b(?:please|could you|can you) (?:re-?)?(?:provide|upload|attach|share|send|try|describe)\b",
    r"\byour (?:message|request|prompt)\b|\byou (?:haven't|have not|didn't|forgot)\b",
    r"\b(?:my|our|content|usage|safety) (?:polic(?:y|ies)|guidelines)\b",
)
_MUSING = _any_of(
    r"\b(?:let me|let's|I (?:need|should|will|have to)|I'll)\b",
    r"\bthe user (?:wants|asks|asked|is asking|has (?:asked|provided|sent)|provided|requested)\b",
    r"(?:^|[.!?] )(?:hmm+|wait,|we (?:need to|should|must)\b)",
    r"(?:^|[.!?] )(?:thinking|thought|reasoning|analysis)(?: process)?(?::|\.\.\.)",
)
_CAMERA = _any_of(
    r"\b(?:camera|shot|view) (?:\w+ ){0,2}(?:pan|tilt|zoom|mov|track|follow|pull|push|shak|static|station|still|stead)",
    r"\b(?:camera|shot) (?:\w+ ){0,2}(?:fixed|hand-?held)|\b(?:static|hand-?held|tracking|panning) (?:camera|shot)",
)
_PLACEHOLDERS = {"string", "caption", "description", "n/a", "none", "null", "unknown"}


def without_workings(text: str) -> str:
    """What a model said to its user: after any reasoning, and up to the end of its turn."""
    text = _THOUGHT_OPENS.split(_THOUGHT_CLOSES.split(text)[-1], 1)[0]
    return _TOKEN.sub(" ", _TURN_ENDS.split(_TURN_OPENS.sub("", text), 1)[0]).strip()


def caption_in(answer: str, most: int, finished: bool, prompted: bool) -> str:
    """Up to `most` sentences of what `without_workings` left. Raises NoCaption.

    `finished` says that the model was not cut off, and `prompted` that the question was the user's own.
    """
    text = _FENCE.sub("", answer).strip()
    if field := _CAPTION_FIELD.search(text):
        text, finished = without_workings(_caption_field(text[field.start() :])), True
    elif _JSON.match(text) and not prompted:
        text, finished = without_workings(_caption_field(text)), True
    text = _without_small_talk(text)
    _check(text, prompted)
    if not prompted:
        text = without_preamble(without_repeats(_I_SEE.sub("The video shows ", text)))
    # So few words cannot have used up the tokens: more sentences than were asked for are reasoning that never ended.
    if not finished and (len(ends := sentence_ends(text)) > most or not (ends or ", " in text)):
        raise NoCaption("was cut off")
    text = whole_sentences(text, most, finished)
    return text if prompted else _well_formed(text)


def without_camera(caption: str, most: int) -> str:
    """Up to `most` sentences, less any on how the camera moves, which a model cannot tell from a few frames."""
    sentences = map(str.strip, split_sentences(caption))
    return " ".join([each for each in sentences if each and not _CAMERA.search(each)][:most]) or caption


def _well_formed(text: str) -> str:
    """Small models leave out the capital and the full stop. A word such as "iPhone" keeps its own spelling."""
    text = re.sub(r"\A[a-z]+\b", lambda first: first[0].capitalize(), text)
    return re.sub(r"(?<=[a-z\d])\Z", ".", text)


def _caption_field(text: str) -> str:
    try:
        found, _ = json.JSONDecoder(strict=False).raw_decode(text)
    except (ValueError, RecursionError):
        raise NoCaption("gave broken JSON") from None
    if not isinstance(found, dict) or not isinstance(caption := found.get("caption", found.get("description")), str):
        raise NoCaption("gave JSON with no caption")
    return caption


def _without_small_talk(text: str) -> str:
    """On one line."""
    whole = _FRAME_LABEL.sub("", _LABEL.split(_LAYOUT.sub("", text.replace("\r", "")))[-1]).strip()
    text = whole
    while opening := _OPENING.match(_straight(text)):
        text = _LABEL.sub("", text[opening.end() :]).lstrip()
    text = one_line(text if text == whole else text[:1].upper() + text[1:])
    sentences = split_sentences(text)
    text = "".join(each for each in sentences if not _CLOSING.match(_straight(each).lstrip())).strip()
    wrapped = re.fullmatch(r"""["\u201c*_]([^"\u201c\u201d*_]+)["\u201d*_](\.?)""", text)
    return wrapped[1] + wrapped[2] if wrapped else text


def _check(text: str, prompted: bool) -> None:
    own = _QUOTED.sub("", _straight(text))
    if _REFUSAL.search(own) or (own.endswith("?") and not prompted):
        raise NoCaption("refused, or saw no picture")
    if _MUSING.search(own):
        raise NoCaption("gave its reasoning, and not a caption")
    if "\ufffd" in text or "<|" in own:
        raise NoCaption("gave garbled text")
    if not words(text) or (not prompted and text.lower().rstrip(".") in _PLACEHOLDERS):
        raise NoCaption("said nothing")


def _straight(text: str) -> str:
    return text.replace("\u2019", "'")
