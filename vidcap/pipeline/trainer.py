"""The one training loop. It knows a model only by its named loss terms."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from vidcap.configs.schema import TrainConfig
from vidcap.data.batches import Arrays, Batches
from vidcap.errors import VidcapError
from vidcap.models.captioner import Captioner
from vidcap.models.tensors import Batch
from vidcap.pipeline.checkpoint import Checkpoint, Tensors
from vidcap.pipeline.console import progress

_WARM_UP_STEPS = 30


class Trainer:
    def __init__(self, model: Captioner, config: TrainConfig, device: torch.device) -> None:
        self.model, self._config, self._device = model.to(device), config, device
        decoder = model.decoder_parameters()
        groups = [{"params": [p for p in model.parameters() if not any(p is q for q in decoder)]}, {"params": decoder}]
        self._optimizer: torch.optim.Optimizer = (
            torch.optim.Adam(groups, fused=True)
            if config.optimizer == "adam"
            else torch.optim.Adadelta(groups, rho=0.95)
        )

    def state(self) -> dict[str, Tensors]:
        moments = self._optimizer.state_dict()["state"]
        flat = {f"{number}.{name}": value for number, values in moments.items() for name, value in values.items()}
        return {"model": self.model.state_dict(), "optimizer": flat}

    def restore(self, checkpoint: Checkpoint) -> None:
        moments: dict[int, Tensors] = defaultdict(dict)
        for key, value in checkpoint.part("optimizer").items():
            number, _, name = key.partition(".")
            moments[int(number)][name] = value
        self.model.load_state_dict(checkpoint.part("model"))
        self._optimizer.load_state_dict({**self._optimizer.state_dict(), "state": moments})

    def train_epoch(self, epoch: int, batches: Batches) -> dict[str, float]:
        """Returns the mean of each loss term. `epoch` counts from 1.

        Data order, dropout and the rate follow from the seed and the epoch alone, so resuming needs no other state.
        """
        rng = np.random.default_rng([self._config.seed, epoch])
        torch.manual_seed(int(rng.integers(2**62)))
        steps, sums = batches.steps_per_epoch, defaultdict[str, float](float)
        self.model.train()
        with _deterministic(), progress(f"Epoch {epoch}/{self._config.epochs}", steps, "steps") as advance:
            for step, arrays in enumerate(batches.epoch(rng), (epoch - 1) * steps):
                factor = rate_factor(self._config, step, steps)
                rates = self._config.encoder_rate, self._config.decoder_rate
                for group, rate in zip(self._optimizer.param_groups, rates, strict=True):
                    group["lr"] = rate * factor
                for name, value in self._step(self._batch(arrays), epoch).items():
                    sums[name] += value / steps
                advance(1)
        self.model.eval()
        return {**sums, "rate": self._optimizer.param_groups[1]["lr"]}

    @torch.inference_mode()
    def decoder_loss(self, batches: Batches) -> float:
        """The mean over captions, without dropout."""
        total, captions = 0.0, 0
        for batch in map(self._batch, batches.for_validation()):
            memory = self.model.encode(batch.features, batch.mask)
            total += self.model.decoder(memory, batch.captions, batch.owners).loss().item()
            captions += len(batch.captions)
        return total / captions

    def _batch(self, arrays: Arrays) -> Batch:
        return Batch(**{name: torch.from_numpy(array).to(self._device) for name, array in arrays.items()})

    def _step(self, batch: Batch, epoch: int) -> dict[str, float]:
        self._optimizer.zero_grad()
        terms = self.model.losses(batch)
        total = self.model.total(terms)
        total.backward()
        norm = torch.nn.utils.clip_grad_norm_(self.model.parameters(), self._config.clip_norm or math.inf)
        values = {"loss": total.item()} | {f"{name}_loss": term.item() for name, term in terms.items()}
        for name, value in [*reversed(values.items()), ("gradient", norm.item())]:
            if not math.isfinite(value):
                raise VidcapError(
                    f"Training diverged in epoch {epoch}: the {name.replace('_', ' ')} is {value}. Checkpoints of "
                    "earlier epochs are kept. Lower train.encoder_rate and train.decoder_rate."
                )
        self._optimizer.step()
        return values


def rate_factor(config: TrainConfig, step: int, steps_per_epoch: int) -> float:
    """What both learning rates are multiplied by. `step` counts from 0 over the whole run."""
    if config.schedule == "cosine":
        return (
            min(1, (step + 1) / _WARM_UP_STEPS) * (1 + math.cos(math.pi * step / (config.epochs * steps_per_epoch))) / 2
        )
    return 0.2 if config.schedule == "step" and step >= config.cut_after * steps_per_epoch else 1


@contextmanager
def _deterministic() -> Iterator[None]:
    """Even on the CPU, the gradient of indexing is otherwise summed in whatever order the threads finish."""
    before = torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()
    filling = torch.utils.deterministic.fill_uninitialized_memory  # type: ignore[attr-defined]
    torch.use_deterministic_algorithms(True, warn_only=True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(before[0], warn_only=before[1])
        torch.utils.deterministic.fill_uninitialized_memory = filling  # type: ignore[attr-defined]
