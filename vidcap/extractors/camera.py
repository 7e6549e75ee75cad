"""Measure how the camera moves, from the frames' global motion. All use of OpenCV.

One point in each cell of a grid is tracked by Lucas-Kanade, so that a thing counts by its area and not by its detail.
RANSAC sorts the points into layers that move as one, and the layer that clearly spans the most is the background. Its
movements add up to a path for each shot, and the path's shape chooses the words.

A point is a complex number, x + iy in pixels.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from vidcap.configs.recipe import Preprocessing
from vidcap.extractors.keyframes import without_bars

cv2.setNumThreads(0)  # the pictures are too small to share out, and idle workers spin

_SIDE = 320  # lengths in pixels are those of a picture whose longer side is this
FORM = Preprocessing((_SIDE, _SIDE), 1.0, "within", "bilinear", (0, 0, 0), (1, 1, 1))

_CELL, _PATCH = 16, 13  # pixels
_FAINTEST = 0.1  # (levels / pixel) squared, in a patch's weaker direction
_LEAST_MATCH = 0.8  # the correlation of a patch with the place that it was tracked to
_STILL = 0.6  # pixels; a point that moves less may not have moved at all
_FEWEST_POINTS = 6  # of a layer
_LEAST_AREA, _LEAST_SPAN = 0.1, 0.6  # of the picture for a background, and of its width for one that moves
_CLEAR_LEAD = 1.4  # of the background's merit over that of any layer that moves otherwise
_SLIGHT = 0.003  # a share of the picture that is within the error of one measurement
_KEY_REACH, _KEY_SECONDS = 4.0, 3.0  # for how many pixels and how long frames are measured against the same one
_MOST_LOST = 3  # frames in a row, as in a flash or behind a passer-by; more end a shot

_LEAST_MEASURED = 0.6  # of the frames that are not blank
_MOST_STATIC, _LEAST_MOVE = 0.01, 0.05  # shares of the picture; a camera between the two is neither still nor moving
_LEAST_SHAKE = 0.0006  # likewise, from frame to frame
_LONGEST_STEP = 1.1  # seconds; between frames that are further apart, a shake looks like any other movement
_VERBS = (("pans", "left", "right"), ("tilts", "up", "down"), ("zooms", "out", "in"))


class _View(NamedTuple):
    time: float
    grey: np.ndarray  # (height, width) uint8
    detail: np.ndarray  # the same, of even brightness and contrast
    points: np.ndarray  # those that can be tracked


class _Layer(NamedTuple):
    """Points that move as one, each to `turn * point + shift`."""

    turn: complex
    shift: complex
    area: float  # a share of the picture
    span: float  # a share of its width

    def flow(self, points: np.ndarray) -> np.ndarray:
        return (self.turn - 1) * points + self.shift

    def reach(self, points: np.ndarray) -> float:
        return float(np.abs(self.flow(points)).mean())


class _Pose(NamedTuple):
    view: _View
    place: np.ndarray  # the camera's pan in widths, tilt in heights, zoom as a logarithm and roll in radians
    background: _Layer


def camera_movement(frames: Sequence[np.ndarray], times: Sequence[float]) -> str | None:
    """A sentence such as "The camera pans left.", or None if the measurement is unsure or the shots disagree.

    `frames` are RGB, in order and of one size, and `times` are theirs in seconds.
    """
    views = [view for view in map(_view, times, _pictures(frames)) if len(view.points) >= _FEWEST_POINTS]
    if len(views) < max(3, len(frames) / 2):
        return None
    shots = [shot for shot in _shots(views) if len(shot) >= 3]
    if sum(map(len, shots)) <= _LEAST_MEASURED * len(views):
        return None
    verdicts = {_verdict(shot) for shot in shots}
    words = verdicts.pop() if len(verdicts) == 1 else None
    return words and f"The camera {words}."


def _pictures(frames: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Grey, without their bars, and of the working size. There are none if too little is left."""
    if not len(frames):
        return []
    greys = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in without_bars(frames)]
    height, width = greys[0].shape
    if min(width, height) < max(_CELL, max(width, height) / 8):
        return []
    scale = _SIDE / max(width, height)
    size, how = (round(width * scale), round(height * scale)), cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    return [cv2.resize(grey, size, interpolation=how) for grey in greys]


def _view(time: float, grey: np.ndarray) -> _View:
    """Contrast is evened out, so that a fade is no movement and a bold subject does not drag its surroundings along."""
    smooth: np.ndarray = cv2.GaussianBlur(grey.astype(np.float32), (5, 5), 1)
    smooth *= 255 / max(float(smooth.max()), 64)
    detail = smooth - cv2.blur(smooth, (21, 21))
    detail /= cv2.blur(np.abs(detail), (21, 21)) + 2
    return _View(time, grey, np.clip(128 + 40 * detail, 0, 255).astype(np.uint8), _corners(smooth))


def _corners(picture: np.ndarray) -> np.ndarray:
    """The best point of each cell that has one. A straight edge has none, since it seems still as it slides along."""
    dx, dy = cv2.Sobel(picture, -1, 1, 0, scale=1 / 8), cv2.Sobel(picture, -1, 0, 1, scale=1 / 8)
    xx, xy, yy = (cv2.blur(each, (9, 9)) for each in (dx * dx, dx * dy, dy * dy))
    weaker = (xx + yy) / 2 - cv2.magnitude((xx - yy) / 2, xy)  # the structure tensor's smaller eigenvalue
    strength = weaker - 0.03 * (xx + yy)
    rows, columns = ((side - _PATCH) // _CELL for side in picture.shape)
    top, left = (picture.shape[0] - rows * _CELL) // 2, (picture.shape[1] - columns * _CELL) // 2
    grid = strength[top : top + rows * _CELL, left : left + columns * _CELL]
    cells = grid.reshape(rows, _CELL, columns, _CELL).swapaxes(1, 2).reshape(rows, columns, -1)
    row, column = np.nonzero(cells.max(2) > _FAINTEST)
    y, x = np.divmod(cells.argmax(2)[row, column], _CELL)
    return (left + column * _CELL + x) + 1j * (top + row * _CELL + y)


def _shots(views: list[_View]) -> Iterator[list[_Pose]]:
    """The camera's path through each run of frames that can be followed.

    Frames are measured against a key frame, so that a slow move grows large enough to tell from a fixed logo.
    """
    last = -1
    while (last := last + 1) < len(views):
        shot = [key := _Pose(views[last], np.zeros(4), _Layer(1, 0, 1, 1))]
        number = last + 1
        # Across a gap a solid subject matches better than what it hides, so a shot cannot begin with one.
        while number < min(len(views), last + 2 + (_MOST_LOST if len(shot) > 1 else 0)):
            view = views[number]
            layer = _background(key.view, view, _expected(shot, view.time) - key.place)
            if key is not shot[-1] and (not layer or layer.reach(view.points) > 1.5 * _KEY_REACH):
                key = shot[-1]  # the old one may share more with a subject than with the background
                continue
            if layer:
                shot.append(_Pose(view, key.place + _move(layer, view.detail.shape), layer))
                last = number
                if layer.reach(view.points) > _KEY_REACH or view.time - key.view.time > _KEY_SECONDS:
                    key = shot[-1]
            number += 1
        yield shot


def _move(background: _Layer, shape: tuple[int, ...]) -> np.ndarray:
    """What the camera did, as in a _Pose."""
    height, width = shape
    shift = -background.flow(np.array(complex(width, height) / 2)) / np.sqrt(background.turn)
    return np.array([shift.real / width, shift.imag / height, np.log(abs(background.turn)), np.angle(background.turn)])


def _expected(shot: list[_Pose], time: float) -> np.ndarray:
    """Where the camera will be if it keeps its pace. NaN if it has none yet."""
    earlier, latest = shot[-min(3, len(shot))], shot[-1]
    seconds = latest.view.time - earlier.view.time or np.nan
    return latest.place + (latest.place - earlier.place) * (time - latest.view.time) / seconds


def _background(before: _View, after: _View, expected: np.ndarray) -> _Layer | None:
    """None at a cut, or if it cannot be told from a subject or a title."""
    shape = before.detail.shape
    points, places = _tracks(before, after, -complex(*np.nan_to_num(expected[:2]) * shape[::-1]))
    still = np.abs(places - points) < _STILL
    scene = ~(still & _marginal(points, shape))
    fixed = _fixed_layer(points[still], shape)
    moving = [layer for layer in _layers(points[scene], places[scene], shape) if layer.reach(points) > _STILL / 2]
    merits = {layer: _merit(layer, _move(layer, shape), expected) for layer in [fixed, *moving]}
    best = max(merits, key=merits.__getitem__)
    if merits[best] < _LEAST_AREA or (best is fixed and _only_titles(points[still & scene], before, after)):
        return None
    if best is not fixed and best.span < _LEAST_SPAN and np.isnan(expected).all():
        return None  # a subject that set the pace would be favoured from then on
    alike = max(2 * _STILL, best.reach(points) / 2)  # near and far things move a little differently
    rivals = (layer for layer in merits if np.abs(layer.flow(points) - best.flow(points)).mean() > alike)
    return None if any(merits[rival] * _CLEAR_LEAD > merits[best] for rival in rivals) else best


def _merit(layer: _Layer, move: np.ndarray, expected: np.ndarray) -> float:
    """A background tends to keep its pace. Failing that, it is wider than a head or a hand, and it rolls less."""
    if np.abs(move - expected).max() < _SLIGHT + 0.15 * np.abs(expected).max():
        return 2 * layer.area
    rolls = abs(move[3]) > max(_SLIGHT, np.abs(move[:3]).max() / 2)
    return layer.area * min(1, layer.span / 0.8) * (0.5 if rolls else 1)


def _only_titles(still: np.ndarray, before: _View, after: _View) -> bool:
    """Whether these points may be mere writing: they span very little, or little while most of the picture changes."""
    unchanged = np.mean(cv2.absdiff(before.grey, after.grey) < 6)
    return _area(still, before.detail.shape) < _LEAST_AREA * (0.5 if unchanged > 0.3 else 2)


def _tracks(before: _View, after: _View, expected: complex = 0) -> tuple[np.ndarray, np.ndarray]:
    """The points that are found again, and where: as expected, in place, further off, or with the whole picture."""
    points, patches = before.points, _patches(before.detail, before.points)
    places, matches = points.copy(), np.zeros(len(points))
    for guess, levels in ((expected, 0), (0, 0), (0, 3), (_overall_shift(before.detail, after.detail), 1)):
        if len(unsure := np.flatnonzero(matches < 0.97)):
            found = _lucas_kanade(before.detail, after.detail, points[unsure], guess, levels)
            match = (patches[unsure] * _patches(after.detail, found)).sum(1)
            better = match > matches[unsure]
            places[unsure[better]], matches[unsure[better]] = found[better], match[better]
    return points[matches > _LEAST_MATCH], places[matches > _LEAST_MATCH]


def _overall_shift(before: np.ndarray, after: np.ndarray) -> complex:
    """By cross-correlation with the frames' difference, in which bars and titles cancel out."""
    first, second = (cv2.pyrDown(each).astype(np.float32) - 128 for each in (before, after))
    margin = _SIDE // 8
    _, _, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(np.pad(second, margin), first - second, cv2.TM_CCORR))
    return 2 * complex(x - margin, y - margin)


def _lucas_kanade(before: np.ndarray, after: np.ndarray, points: np.ndarray, guess: complex, levels: int) -> np.ndarray:
    stop, flags = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03), cv2.OPTFLOW_USE_INITIAL_FLOW
    found, _, _ = cv2.calcOpticalFlowPyrLK(
        before, after, _pairs(points), _pairs(points + guess), None, None, (_CELL, _CELL), levels, stop, flags
    )
    return found.view(np.complex64).ravel()


def _patches(picture: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(points, pixels), scaled so that the dot product of two is their correlation."""
    offsets = np.arange(_PATCH) - _PATCH // 2
    around = points[:, None] + (offsets + 1j * offsets[:, None]).ravel()
    patches = cv2.remap(picture, around.real.astype(np.float32), around.imag.astype(np.float32), cv2.INTER_LINEAR)
    centred = patches - patches.mean(1, np.float32, keepdims=True)
    return centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-6)


def _layers(points: np.ndarray, places: np.ndarray, shape: tuple[int, ...]) -> Iterator[_Layer]:
    """Up to three, of those with the most points."""
    for _ in range(3):
        if len(points) < _FEWEST_POINTS:
            return
        slack = _STILL + 0.1 * float(np.quantile(np.abs(places - points), 0.25))  # a lens bends a large move
        matrix, inliers = cv2.estimateAffinePartial2D(
            _pairs(points), _pairs(places), ransacReprojThreshold=slack, maxIters=300
        )
        if matrix is None or (inside := inliers.ravel() > 0).sum() < _FEWEST_POINTS:
            return
        turn, shift = complex(*matrix[:, 0]), complex(*matrix[:, 2])
        if 0.5 < abs(turn) < 2:
            yield _Layer(turn, shift, _area(points[inside], shape), np.ptp(points[inside].real) / shape[1])
        points, places = points[~inside], places[~inside]


def _fixed_layer(still: np.ndarray, shape: tuple[int, ...]) -> _Layer:
    """Of the points that have not moved. Those that may be a logo or a subtitle count for less."""
    whole, middle = _area(still, shape), _area(still[~_marginal(still, shape)], shape)
    return _Layer(1, 0, (whole + min(whole, 2 * middle)) / 2, np.ptp(still.real) / shape[1] if whole else 0)


def _marginal(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Which of them are near the top or the bottom, where logos and subtitles go."""
    return (points.imag < 0.17 * shape[0]) | (points.imag > 0.75 * shape[0])


def _area(points: np.ndarray, shape: tuple[int, ...]) -> float:
    """Between what the points cover and what they surround, since a background lies around its subject."""
    if len(points) < _FEWEST_POINTS:
        return 0.0
    covered, surrounded = len(points) * _CELL**2, cv2.contourArea(cv2.convexHull(_pairs(points)))
    return float(covered ** (1 / 3) * surrounded ** (2 / 3) / np.prod(shape))


def _pairs(points: np.ndarray) -> np.ndarray:
    return points.astype(np.complex64).view(np.float32).reshape(-1, 2)


def _verdict(shot: list[_Pose]) -> str | None:
    """What follows "The camera"."""
    times, path = np.array([pose.view.time for pose in shot]), np.array([pose.place for pose in shot])
    extents = np.ptp(path, axis=0)
    shake = _shake(times, path)
    if extents.max() < _MOST_STATIC * min(1, times[-1] - times[0]):
        return "is static"
    if _only_a_subject(shot):
        return None
    # A zoom on something off the centre shifts the picture too, and a hand drifts.
    least = max(_LEAST_MOVE, 0.4 * extents.max(), min(0.3, 25 * shake))
    limits = (max(least, 0.6 * extents[2]), max(least, 0.6 * extents[2]), least)
    moves = [_words(path[:, axis], limit, *_VERBS[axis]) for axis, limit in enumerate(limits) if extents[axis] > limit]
    named = [move for move in moves if move]
    if moves and named == moves and (len(named) == 1 or (len(named) == 2 and "then" not in "".join(named))):
        return " and ".join(named)
    return "is hand-held" if shake > _LEAST_SHAKE and _wanders(path) else None


def _only_a_subject(shot: list[_Pose]) -> bool:
    """Whether what moved is too narrow for a background, or much else is in its first place when it is furthest off."""
    area, span = np.median([(pose.background.area, pose.background.span) for pose in shot[1:]], axis=0)
    first, furthest = shot[0].view, max(shot, key=lambda pose: np.abs(pose.place).max()).view
    points, places = _tracks(first, furthest)
    fixed = _fixed_layer(points[np.abs(places - points) < _STILL], first.detail.shape)
    return span < _LEAST_SPAN or 2 * fixed.area > area


def _shake(times: np.ndarray, path: np.ndarray) -> float:
    """How far the camera usually is from midway between its last and next place, in the steadier of pan and tilt."""
    steps = np.diff(times)[:, None]
    if np.median(steps) > _LONGEST_STEP:
        return 0.0
    midway = (path[:-2] * steps[1:] + path[2:] * steps[:-1]) / np.maximum(steps[1:] + steps[:-1], 1e-9)
    return float(np.median(np.abs(path[1:-1] - midway), axis=0)[:2].min())


def _wanders(path: np.ndarray) -> bool:
    """Whether it keeps turning back, both sideways and up and down."""
    turns = [len(_legs(path[:, axis], 0.002)) - 1 for axis in (0, 1)]
    return min(turns) >= 1 and sum(turns) >= max(3, len(path) / 8)


def _words(track: np.ndarray, least: float, verb: str, back: str, forth: str) -> str | None:
    """For one axis, if it goes one way, or there and back."""
    legs = _legs(track, max(_LEAST_MOVE, np.ptp(track) / 4))
    if not 1 <= len(legs) <= 2 or min(np.abs(legs)) < max(least, 3 * _LEAST_MOVE * (len(legs) - 1)):
        return None
    steps, length = np.abs(np.diff(track)), np.abs(legs).sum()
    if steps.sum() > 1.5 * length or steps.max() > 0.7 * length:  # it dithers, or it is a jump cut
        return None
    return f"{verb} " + ", then ".join(forth if leg > 0 else back for leg in legs)


def _legs(track: np.ndarray, least: float) -> list[float]:
    """The signed lengths between its turning points, overlooking any turn of less than `least`."""
    legs: list[float] = []
    low = high = track[0]
    for place in track:
        low, high = min(low, place), max(high, place)
        rising, falling = bool(legs) and legs[-1] > 0, bool(legs) and legs[-1] < 0
        if not rising and place - low > least:
            legs.append(place - low)
            high = place
        elif not falling and high - place > least:
            legs.append(place - high)
            low = place
        elif legs:
            legs[-1] = high - low if rising else low - high
    return legs
