"""Turn speech into timed words with Whisper, on CTranslate2. All use of that and of faster-whisper.

Only preparing a model needs torch.
"""

import logging
import math
import re
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vidcap.cores import usable_cores
from vidcap.errors import UsageError, VidcapError, brief
from vidcap.runtime.devices import captioner_device, is_cpu
from vidcap.runtime.downloads import model_type, version_of, weight_files
from vidcap.runtime.exports import Exports, NotExportable
from vidcap.text.cues import Cue
from vidcap.text.tokens import UNSPACED

log = logging.getLogger(__name__)
SAMPLE_RATE, WINDOW = 16_000, 30  # it hears at most so many seconds at once
_FRAMES_A_SECOND = 100
# A shorter sound is given only this much silence, and this length in all. With less, Whisper starts to repeat itself.
_SILENCE_AFTER, _LEAST_WINDOW = 5, 12
_TOKENS_A_SECOND, _MOST_TOKENS = 20, 448  # some scripts take several for each letter
_SURE_LANGUAGE = 0.85
_REPETITIVE = 2.4  # times, by which text compresses; the threshold of Whisper's authors
_ECHO = 4  # tokens. So many that come twice in a shortened window are checked in a whole one
# The most that the chance of no speech and a token's mean surprise, in nats, may add up to. Noise that passes for
# speech is brief, so a window of under so many seconds is held to the first.
_BRIEF_DOUBT, _DOUBT, _BRIEF = 1.2, 1.7, 4
_SIZES = re.compile(r"(?:tiny|base|small|medium)(?:\.en)?|large(?:-v\d(?:-turbo)?)?")
_OWN_CODES = {"jv": "jw"}
_STARTS_WORD = re.compile(rf" ?[{UNSPACED}]| \S")


@dataclass(frozen=True)
class Heard:
    """What is said in one window."""

    language: str
    words: list[Cue]  # as `text.subtitling` takes them, timed from the window's start
    sounds_like: str | None = None  # another language, if the one that was asked for is clearly not the speaker's


def whisper_name(name: str) -> str:
    """A size, such as "base", stands for OpenAI's model of that size."""
    size = "large-v3-turbo" if name == "turbo" else name
    return f"openai/whisper-{size}" if _SIZES.fullmatch(size) and not Path(name).is_dir() else name


class Whisper:
    """`lanes` threads may call it at once, and they share the cores."""

    def __init__(self, name: str, device: str, exports: Exports, lanes: int) -> None:
        self.name, folder = name, prepared(name, exports)
        self._engine = _on_gpu(folder, device) or _engine(
            folder, device="cpu", compute_type="int8", cpu_threads=max(1, usable_cores() // lanes), num_workers=lanes
        )

    def check_language(self, language: str) -> None:
        if self._engine.model.is_multilingual:
            known = self._engine.hf_tokenizer.token_to_id(f"<|{_OWN_CODES.get(language, language)}|>") is not None
        else:
            known = language == "en"
        if not known:
            raise UsageError(f"{self.name} does not know the language '{language}'. Leave out `--language`.")

    def languages_of(self, window: np.ndarray) -> dict[str, float]:
        """The probability of each."""
        return self._languages(self._encoded(window, _length(window)))[0]

    def transcribe(self, windows: Sequence[np.ndarray], language: str | None, check: Callable[[], None]) -> list[Heard]:
        """The windows are of one recording. `check` is called between steps, and may raise to end the work.

        Without a `language`, a window is taken to be in that of the others, unless it is clearly in another.
        """
        seconds, parts = max(map(_length, windows)), []
        for window in windows:  # one at a time, as a batch would be no faster here, and much larger
            check()
            parts.append(self._encoded(window, seconds))
        encoded = np.concatenate(parts)
        chances = self._languages(encoded)
        languages = [language] * len(windows) if language else _chosen(chances, windows)
        tokenizers = [self._tokenizer(each) for each in languages]
        check()
        heard = []
        for number, result in enumerate(self._generated(encoded, tokenizers, seconds)):
            check()
            window, part, tokenizer, own = windows[number], parts[number], tokenizers[number], languages[number]
            if seconds < WINDOW and _echoes(result.sequences_ids[0]):
                (result,) = self._generated(part := self._encoded(window, WINDOW), [tokenizer], WINDOW)
            if _loops(tokenizer.decode(result.sequences_ids[0])):
                (result,) = self._generated(part, [tokenizer], WINDOW, beam_size=3, no_repeat_ngram_size=6)
            words = (
                [] if _is_invented(result, window) else self._words(result.sequences_ids[0], part, tokenizer, window)
            )
            heard.append(Heard(own, words, None if (sure := _sure(chances[number])) == own else sure))
        return heard

    def _encoded(self, window: np.ndarray, seconds: int) -> np.ndarray:
        """(1, steps, width). The sound is brought to full level, as Whisper mishears a faint one."""
        padded = np.pad(window / max(float(np.abs(window).max()), 1e-3), (0, seconds * SAMPLE_RATE - len(window)))
        features = self._engine.feature_extractor(padded)[None, :, : seconds * _FRAMES_A_SECOND]
        return np.array(self._engine.model.encode(_tensor(features.astype(np.float32)), to_cpu=True))

    def _languages(self, encoded: np.ndarray) -> list[dict[str, float]]:
        if not self._engine.model.is_multilingual:
            return [{"en": 1.0}] * len(encoded)
        codes = {own: code for code, own in _OWN_CODES.items()}
        found = self._engine.model.detect_language(_tensor(encoded))
        return [{codes.get(token[2:-2], token[2:-2]): chance for token, chance in each} for each in found]

    def _tokenizer(self, language: str) -> Any:
        from faster_whisper.tokenizer import Tokenizer

        engine = self._engine
        return Tokenizer(
            engine.hf_tokenizer, engine.model.is_multilingual, "transcribe", _OWN_CODES.get(language, language)
        )

    def _generated(self, encoded: np.ndarray, tokenizers: list[Any], seconds: int, **search: int) -> list[Any]:
        """Each result's score is the mean log probability of its tokens."""
        return self._engine.model.generate(
            _tensor(encoded),
            [[*each.sot_sequence, each.no_timestamps] for each in tokenizers],
            max_length=min(_MOST_TOKENS, 2 * _TOKENS_A_SECOND * seconds),
            return_scores=True,
            return_no_speech_prob=True,
            **{"beam_size": 1} | search,
        )

    def _words(self, tokens: list[int], encoded: np.ndarray, tokenizer: Any, window: np.ndarray) -> list[Cue]:
        """Timed by where the decoder attends. Punctuation joins its word, but not the pause that it is timed in."""
        if not (tokens := [token for token in tokens if token < tokenizer.eot]):
            return []
        frames = len(window) * _FRAMES_A_SECOND // SAMPLE_RATE
        (pieces,) = self._engine.find_alignment(tokenizer, [tokens], _tensor(encoded), frames)
        words: list[Cue] = []
        for piece in pieces:
            text, start, end = piece["word"].replace("\ufffd", ""), float(piece["start"]), float(piece["end"])
            if words and (not _STARTS_WORD.match(text) or not _has_letters(words[-1].caption)):
                last = words.pop()
                start, end, text = last.start, end if _has_letters(text) else last.end, last.caption + text
            words.append(Cue(start, end, text))
        return [word for word in words if _has_letters(word.caption)]


def prepared(name: str, exports: Exports) -> Path:
    """The folder of the model in CTranslate2's form."""

    def make(folder: Path) -> list[Path]:
        from ctranslate2.converters.transformers import WhisperLoader  # these are slow to import
        from transformers import AutoFeatureExtractor, AutoTokenizer, WhisperForConditionalGeneration

        from vidcap.runtime.hub import pretrained, whole_model

        model, tokenizer = whole_model(WhisperForConditionalGeneration, name), pretrained(AutoTokenizer, name)
        spec = WhisperLoader()(model.requires_grad_(False), tokenizer)
        spec.validate()
        spec.optimize(quantization="int8")
        spec.save(str(folder))
        tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"))
        pretrained(AutoFeatureExtractor, name).to_json_file(folder / "preprocessor_config.json")
        return weight_files(name)

    if model_type(name) != "whisper":
        raise UsageError(f"{name} is not a Whisper model. Give a size, such as small, or a hub id or folder.")
    try:
        return exports.prepared(name, "for CTranslate2, in 8 bits", version_of(name), make)
    except NotExportable as refusal:
        raise VidcapError(f"{name} could not be prepared ({refusal}).") from refusal


def _engine(folder: Path, **options: Any) -> Any:
    from faster_whisper import WhisperModel  # not above, since most videos are cached or silent

    return WhisperModel(str(folder), **options)


def _on_gpu(folder: Path, device: str) -> Any | None:
    """CTranslate2 needs CUDA libraries of its own, and shows that they are missing only when it runs."""
    if is_cpu(device, captioner_device):
        return None
    chosen = captioner_device(device)
    try:
        engine = _engine(folder, device=chosen.type, device_index=chosen.index or 0, compute_type="auto")
        engine.encode(engine.feature_extractor(np.zeros(SAMPLE_RATE, np.float32)))
    except (RuntimeError, ValueError) as error:
        if device != "auto":
            raise VidcapError(f"Whisper cannot run on {chosen} ({brief(error)}). Use `--device cpu`.") from error
        log.warning("Whisper cannot run on %s (%s), so it runs on the CPU.", chosen, brief(error))
        return None
    return engine


def _tensor(array: np.ndarray) -> Any:
    from ctranslate2 import StorageView

    return StorageView.from_array(np.ascontiguousarray(array))


def _length(window: np.ndarray) -> int:
    """The seconds that the encoder is given. Its time grows with them, so a short clip is not padded to all 30."""
    return min(WINDOW, max(_LEAST_WINDOW, math.ceil(len(window) / SAMPLE_RATE) + _SILENCE_AFTER))


def _chosen(chances: list[dict[str, float]], windows: Sequence[np.ndarray]) -> list[str]:
    votes = Counter[str]()
    for own, window in zip(chances, windows, strict=True):
        votes.update({language: round(chance * len(window)) for language, chance in own.items()})
    return [_sure(own) or votes.most_common(1)[0][0] for own in chances]


def _sure(chances: dict[str, float]) -> str | None:
    return next((language for language, chance in chances.items() if chance >= _SURE_LANGUAGE), None)


def _is_invented(result: Any, window: np.ndarray) -> bool:
    return result.no_speech_prob - result.scores[0] > (_BRIEF_DOUBT if len(window) < _BRIEF * SAMPLE_RATE else _DOUBT)


def _echoes(tokens: list[int]) -> bool:
    runs = [tuple(tokens[at : at + _ECHO]) for at in range(len(tokens) - _ECHO + 1)]
    return len(set(runs)) < len(runs)


def _loops(text: str) -> bool:
    return len(text.encode()) > _REPETITIVE * len(zlib.compress(text.encode()))


def _has_letters(text: str) -> bool:
    return any(map(str.isalnum, text))
