"""Helpers for tests that train, on any device."""

import json

import vidcap
from tests.support import TINY, zoo


def log_of(run):
    return [json.loads(line) for line in run.checkpoint.with_name("log.jsonl").read_text().splitlines()]


def loss_with_and_without_compiling(folder, device):
    settings = TINY | {"decoder.dropout": 0, "train.epochs": 1}
    captions = zoo(folder, 12)
    runs = (vidcap.train(captions, settings=settings | {"compile": each}, device=device) for each in (True, False))
    return [log_of(run)[0]["loss"] for run in runs]
