from dataclasses import replace

import pytest
import torch

from benchmarks.usual import plain_loss
from vidcap.configs.loading import preset_names
from vidcap.text.vocabulary import START


@pytest.mark.parametrize("preset", preset_names())
def test_every_parameter_gets_a_gradient(preset, make, batch):
    model = make(preset).train()
    model.total(model.losses(batch)).backward()
    assert [name for name, p in model.named_parameters() if p.grad is None or not p.grad.any()] == []


@pytest.mark.parametrize("preset", preset_names())
def test_a_clip_gives_the_same_alone_and_in_a_padded_batch(preset, make, batch):
    model = make(preset)
    together = model.encode(batch.features, batch.mask)
    alone = model.encode(batch.features[1:2, :2], batch.mask[1:2, :2])
    torch.testing.assert_close(together.keys[1, :2], alone.keys[0])
    torch.testing.assert_close(model.embed(together)[1], model.embed(alone)[0])
    in_batch = model.decoder(together, batch.captions, batch.owners)
    by_itself = model.decoder(alone, batch.captions[2:3, :2], torch.tensor([0]))
    torch.testing.assert_close(in_batch.logits[in_batch.rows == 2], by_itself.logits)


@pytest.mark.parametrize("preset", ["sibnet", "mtle"])
def test_losses_ignore_padding_and_equal_a_row_for_each_caption(preset, make, batch):
    model, rows = make(preset), batch.owners
    features = batch.features.masked_fill(~batch.mask[..., None], -5)
    plain = replace(batch, features=features[rows], mask=batch.mask[rows], clips=rows, owners=torch.arange(4))
    torch.testing.assert_close(model.losses(batch), model.losses(plain))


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
