"""Know a backbone's weights by their values, whichever file they came from and whatever a library calls them."""

import hashlib
from collections.abc import Mapping

from torch import Tensor

Tensors = Mapping[str, Tensor]


def weights_digests(state: Tensors, saved: Tensors) -> tuple[str, ...]:
    """The digest of a model's tensors, then those that older recipes may hold for them.

    The older digest covers the names too. If the library has changed them since, the `saved` file still has them.
    """
    state = _floats(state)
    values = [_hash(tensor) for tensor in state.values()]
    digests = [hashlib.sha256(b"".join(sorted(values))).hexdigest()[:32], _with_names(state)]
    if saved and state.keys() - saved.keys():
        hashes = {name: _hash(tensor) for name, tensor in _floats(saved).items()}
        if set(hashes.values()) >= set(values):  # a digest of only some would pass for that of other weights
            digests.append(_with_names({name: saved[name] for name in hashes if hashes[name] in values}))
    return tuple(dict.fromkeys(digests))


def _floats(tensors: Tensors) -> Tensors:
    """Step counters are in some files and not in others."""
    return {name: tensor for name, tensor in tensors.items() if tensor.is_floating_point()}


def _hash(tensor: Tensor) -> bytes:
    return hashlib.sha256(_bytes(tensor)).digest()


def _with_names(tensors: Tensors) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(name.encode())
        digest.update(_bytes(tensors[name]))
    return digest.hexdigest()[:32]


def _bytes(tensor: Tensor) -> memoryview:
    return tensor.float().contiguous().numpy().data
