from concurrent.futures import ThreadPoolExecutor

import torch
from torch import nn

from vidcap.extractors.int8 import to_int8
from vidcap.extractors.lanes import Lanes
from vidcap.pretrained.token_merging import _targets


@torch.inference_mode()
def test_a_tokens_result_is_close_despite_an_outlier_and_ignores_its_batch():
    torch.manual_seed(0)
    model, tokens = nn.Sequential(nn.Linear(64, 96), nn.GELU(), nn.Linear(96, 8, False)), torch.randn(2, 5, 64)
    tokens[0, 0, 3] = 500
    exact = model(tokens)
    to_int8(model)
    errors = (model(tokens) - exact).norm(dim=-1) / exact.norm(dim=-1)
    assert errors.min() > 0 and errors.max() < 0.05
    torch.testing.assert_close(model(tokens[1:, 2:3]), model(tokens)[1:, 2:3])


def test_lanes_take_one_core_each_and_leave_other_threads_theirs():
    usual = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        assert Lanes(2).map(lambda _: torch.get_num_threads(), range(4)) == [1] * 4
        assert ThreadPoolExecutor(1).submit(torch.get_num_threads).result() == torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(usual)


def test_the_tokens_that_are_merged_are_the_most_alike():
    keys = torch.eye(6)
    keys[4] = keys[1]
    assert _targets(keys, 1).tolist() == [0, 1, 2, 3, 1, 4]
