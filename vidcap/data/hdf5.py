"""Create an HDF5 file that appears whole or not at all."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import h5py

from vidcap.files import replacing


@contextmanager
def new_file(path: Path) -> Iterator[h5py.File]:
    with replacing(path) as temporary:
        # No chunk cache: a write that fails while a dataset is being closed crashes HDF5.
        # The 1.10 layout checksums its metadata.
        file = h5py.File(temporary, "w", libver=("v110", "v110"), rdcc_nbytes=0, locking=False)
        try:
            yield file
        except BaseException:
            with suppress(OSError, RuntimeError):
                file.close()
            raise
        try:
            file.close()
        except RuntimeError as error:
            found = re.search(r"errno = (\d+)", str(error))
            raise (OSError(int(found[1]), os.strerror(int(found[1]))) if found else OSError(str(error))) from error
