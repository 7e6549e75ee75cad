"""Turn text into speech with a Piper voice. All use of piper."""

import json
import logging
import re
import textwrap
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from vidcap.configs.pretrained import DEFAULT_VOICE, OTHER_VOICES
from vidcap.errors import VidcapError, brief
from vidcap.files import file_digest, key_of
from vidcap.runtime.session import session_of
from vidcap.text.reading import read_in_english, undecorated

log = logging.getLogger(__name__)
_REPOSITORY = "rhasspy/piper-voices"
_NAME = re.compile(r"(([a-z]{2,3})_[A-Z]{2})-(\w+)-(x_low|low|medium|high)")
_REMEDY = f"Give the name of one at huggingface.co/{_REPOSITORY}, such as {DEFAULT_VOICE}, or its .onnx file."
_EXTRAS = {"pinyin": "zh", "japanese": "ja", "thai": "th"}  # Piper's own, by a voice's kind of phonemes
_LONGEST = 300  # characters at once; the model's memory grows with the square of this
_BETWEEN_SENTENCES = 0.2  # seconds


class Voice:
    def __init__(self, name: str) -> None:
        from huggingface_hub import cached_assets_path
        from piper import PiperConfig, PiperVoice, SynthesisConfig  # after `session`, which turns telemetry off

        model, config = (Path(name), Path(f"{name}.json")) if name.endswith(".onnx") else _download(name)
        if missing := [path for path in (model, config) if not path.is_file()]:
            raise VidcapError(
                f"{missing[0]}: there is no such file. A voice is NAME.onnx with NAME.onnx.json beside it."
            )
        try:
            settings = PiperConfig.from_dict(json.loads(config.read_bytes()))
            session = session_of(model.read_bytes(), keep_memory=False)
        except Exception as error:  # ONNX Runtime's own kinds have no common base
            raise VidcapError(f"{model}: this is not a Piper voice ({brief(error)}). {_REMEDY}") from error
        self._piper = PiperVoice(session=session, config=settings, download_dir=cached_assets_path("piper"))
        self._check_language(name)
        self._steady = SynthesisConfig(noise_w_scale=0)  # or a cue's length, and so its place, would vary by chance
        self._name, self._english = name, settings.espeak_voice.startswith("en")
        self.sample_rate: int = settings.sample_rate
        self.key = key_of(file_digest(model), file_digest(config))

    def _check_language(self, name: str) -> None:
        """Piper loads what a language needs only when it first speaks."""
        try:
            self._piper.phonemize("a")
        except ImportError as error:
            extra = _EXTRAS.get(self._piper.config.phoneme_type.value)
            remedy = f"Run `pip install 'piper-tts[{extra}]'`" if extra else "Install it"
            raise VidcapError(f"{name}: this voice needs a missing package ({brief(error)}). {remedy}.") from error
        except Exception as error:  # each language's library raises its own kinds
            raise VidcapError(f"{name}: this voice cannot speak ({brief(error)}). Choose another `--voice`.") from error

    def reading(self, text: str) -> str:
        """The text as it is to be said."""
        return read_in_english(text) if self._english else undecorated(text)

    def can_say(self, text: str) -> bool:
        """An English voice would spell out other alphabets, or say "Chinese letter" for each."""
        latin = [unicodedata.name(char, "").startswith("LATIN") for char in text if char.isalpha()]
        return not self._english or 2 * sum(latin) >= len(latin)

    def check_script(self, texts: Iterable[str]) -> None:
        if not self.can_say("".join(texts)):
            raise VidcapError(
                f"{self._name} is an English voice, and these descriptions are in another alphabet. "
                f"Choose a `--voice` for their language from huggingface.co/{_REPOSITORY}."
            )

    def speak(self, text: str) -> np.ndarray:
        """Mono samples from -1 to 1. There are none for text such as "...". Threads may call this at once."""
        plain = re.sub(r"[\[\]]", " ", text)  # Piper takes [[this]] for phonemes
        gap = np.zeros(round(_BETWEEN_SENTENCES * self.sample_rate), np.float32)
        pieces = textwrap.wrap(plain, _LONGEST)
        sentences = (each for piece in pieces for each in self._piper.synthesize(piece, self._steady))
        parts = [part for sentence in sentences for part in (gap, sentence.audio_float_array)]
        return np.concatenate(parts[1:] or [gap[:0]])


def known_voices() -> list[str]:
    """Those that vidcap offers, and then any others that have been downloaded."""
    from huggingface_hub.constants import HF_HUB_CACHE

    stored = Path(HF_HUB_CACHE, f"models--{_REPOSITORY.replace('/', '--')}").glob("snapshots/*/*/*/*/*/*.onnx")
    return list(dict.fromkeys([DEFAULT_VOICE, *OTHER_VOICES, *sorted(path.stem for path in stored)]))


def _download(name: str) -> tuple[Path, Path]:
    """The model and its settings. What is on disk already is used without asking the network."""
    from huggingface_hub import hf_hub_download

    if not (found := _NAME.fullmatch(name)):
        raise VidcapError(f"'{name}' is not a Piper voice. {_REMEDY}")
    locale, language, speaker, quality = found.groups()

    def fetch(offline: bool) -> tuple[Path, Path]:
        stem = f"{language}/{locale}/{speaker}/{quality}/{name}"
        config = hf_hub_download(_REPOSITORY, f"{stem}.onnx.json", local_files_only=offline)
        return Path(hf_hub_download(_REPOSITORY, f"{stem}.onnx", local_files_only=offline)), Path(config)

    with suppress(FileNotFoundError):
        return fetch(offline=True)
    log.info("Downloading the voice %s.", name)
    try:
        return fetch(offline=False)
    except Exception as error:  # the hub client and its HTTP library each raise their own kinds
        raise VidcapError(f"{name}: this voice could not be downloaded ({brief(error)}). {_REMEDY}") from error
