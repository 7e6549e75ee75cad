from dataclasses import replace

import torch


def test_a_frames_code_is_both_states_and_the_projection(make, batch):
    model = make("mtle")
    code = model.encode(batch.features, batch.mask).values
    assert code.shape[-1] == 300 + 300 + 512
    torch.testing.assert_close(code[..., 600:], model.projection(batch.features))


def test_the_second_decoder_learns_the_complement(make, batch):
    model = make("mtle")
    model.second_decoder.load_state_dict(model.decoder.state_dict())
    same, other = model.losses(replace(batch, complements=batch.captions)), model.losses(batch)
    assert same["complement"] == same["decoder"] == other["decoder"] != other["complement"]


def test_agreement_is_zero_only_for_identical_decoders(make, batch):
    model = make("mtle")
    assert model.losses(batch)["agreement"] > 0.01
    model.second_decoder.load_state_dict(model.decoder.state_dict())
    assert model.losses(batch)["agreement"] == 0


def test_agreement_is_decided_clip_by_clip(make, batch):
    model, paired = make("mtle"), torch.tensor([True, True, False, False])
    some, rest, none = (model.losses(replace(batch, paired=p))["agreement"] for p in (paired, ~paired, paired & False))
    assert none == 0 < some
    torch.testing.assert_close(some + rest, model.losses(batch)["agreement"])


def test_the_parts_of_each_variant(make):
    assert list(make("baseline").parameter_counts()) == ["projection", "decoder"]
    assert list(make("baseline-bilstm").parameter_counts()) == ["projection", "bilstm", "decoder"]
    assert list(make("mtle").parameter_counts()) == ["projection", "bilstm", "decoder", "second_decoder"]
