import pytest
import torch

from benchmarks.usual import plain_loss
from tests.support.training import EXAMPLE
from vidcap.configs.loading import load_config, preset_names
from vidcap.models.contract import CONTRACT, Subject, run_check
from vidcap.pipeline.plugins import available, own_settings, using
from vidcap.text.vocabulary import START


@pytest.mark.parametrize("preset", sorted({*preset_names(), "example"} - {"vlm", "vlm-still"}))
def test_every_model_keeps_the_contract(preset):
    with using(EXAMPLE):
        config = load_config(
            preset, {"decoder.hidden": 24, "decoder.words": 16, "decoder.attention": 8}, own_settings()
        )
        subject = Subject(config, available()[preset].kind if preset == "example" else None)
    for check in CONTRACT.values():
        run_check(check, subject)


def test_the_decoder_is_a_standard_lstm_over_word_and_attended_value(make, batch):
    model = make(word_gain=16, value_gain=0.25)
    decoder, memory = model.decoder, model.encode(batch.features, batch.mask)
    context, state = decoder.begin(memory, torch.arange(3))
    words = torch.tensor([START, 5, 5])
    ours, attention = decoder.step(decoder.read(words), state, context)

    inputs = torch.cat([16 * decoder.words(words), (attention[..., None] * memory.values).sum(1) / 4], -1)
    cell = torch.nn.LSTMCell(inputs.shape[1], 24)
    cell.load_state_dict({
        "weight_ih": torch.cat([decoder.word_gates.weight, decoder.value_gates.weight], 1),
        "weight_hh": decoder.state_gates.weight,
        "bias_ih": decoder.word_gates.bias,
        "bias_hh": torch.zeros(96),
    })  # fmt: skip
    torch.testing.assert_close(ours, cell(inputs, state))


def test_loss_and_gradients_equal_the_plain_loops(make, batch):
    model = make()
    losses = model.total(model.losses(batch)), plain_loss(model, batch)
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(
        *(torch.autograd.grad(loss, list(model.parameters())) for loss in losses), atol=1e-4, rtol=1e-4
    )
