import re
import tomllib

import pytest

from vidcap.configs.loading import load_config, preset_names, preset_text
from vidcap.errors import UsageError


@pytest.mark.parametrize("name", preset_names())
def test_a_printed_preset_names_its_table_and_loads_as_itself(name, tmp_path):
    (tmp_path / "mine.toml").write_text(preset_text(name))
    assert load_config(tmp_path / "mine.toml") == load_config(name)
    assert name.startswith("vlm") or "Table" in tomllib.loads(preset_text(name))["description"]


def test_all_presets_differ():
    assert len({load_config(name) for name in preset_names()}) == len(preset_names()) == 24


def test_settings_go_over_the_file_which_goes_over_its_base(tmp_path):
    (tmp_path / "mine.toml").write_text('base = "sibnet-msrvtt"\n[train]\nepochs = 7\nseed = 1\n')
    config = load_config(tmp_path / "mine.toml", {"seed": "2", "sibnet.bottleneck": "false", "decoder_rate": "1e-4"})
    assert (config.decoder.hidden, config.train.batch_clips, config.train.epochs, config.train.seed) == (1024, 64, 7, 2)
    assert (config.sibnet.bottleneck, config.train.decoder_rate) == (False, 1e-4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"train.epoch": 1}, "Did you mean 'train.epochs'?"),
        ({"epohcs": 1}, "Did you mean 'epochs'?"),
        ({"model.hidden": 1}, "Did you mean 'decoder.hidden'?"),
        ({"sibnet.block": "residul"}, "Did you mean 'residual'?"),
        ({"dropout": 0.1}, "sibnet.dropout or decoder.dropout"),
        ({"train.epochs": "0"}, ">= 1"),
        ({"train.epochs": "2.5"}, "Expected `int`"),
        ({"decoder_rate": "nan"}, "cannot be 'nan'"),
        ({"mtle.bilstm": 0}, "no effect when the model is sibnet"),
        ({"folds": 3, "fold": 3}, "data.fold must be below"),
    ],
)
def test_a_mistake_gets_a_hint(settings, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        load_config("sibnet", settings)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[trian]\nepochs = 1", "train.epochs"),
        ('base = "mine.toml"', "its own base"),
        ("epochs = ", "TOML"),
        ("mtle.bilstm = 5", "no effect"),
    ],
)
def test_a_mistake_in_a_file_names_the_file(text, message, tmp_path):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(UsageError, match=rf"mine\.toml.*{message}"):
        load_config(tmp_path / "mine.toml")
