import numpy as np
import pytest
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont

from vidcap.pretrained.ocr import Ocr


@pytest.fixture(scope="module")
def read():
    ocr, font = Ocr(1), ImageFont.truetype(font_manager.findfont("DejaVu Sans"), 32)

    def read(text):
        ImageDraw.Draw(picture := Image.new("RGB", (640, 120))).text((30, 40), text, font=font)
        return [ocr.read(np.asarray(picture), box)[0] for box in ocr.find(np.asarray(picture))]

    return read


@pytest.mark.parametrize("text", ["Zoë Müller, São Paulo", "The β version"])
def test_accents_and_symbols_are_read(read, text):
    assert read(text) == [text]


@pytest.mark.parametrize("text", ["Καλώς ήρθατε στην Αθήνα", "Κρήτης".upper(), "Добро пожаловать"])
def test_words_in_a_script_that_the_model_cannot_spell_are_not_guessed(read, text):
    assert read(text) == [""]
