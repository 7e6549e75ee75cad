import av
import numpy as np


def decoded_frames(path):
    """Every frame of a video and their rate, as a user's own code would get them."""
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(stream)]), float(
            stream.base_rate
        )
