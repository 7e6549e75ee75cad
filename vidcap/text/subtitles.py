"""Write one cue as WebVTT or SRT, such that whatever its text holds is shown and not obeyed."""

import html
import re

from vidcap.text.tokens import one_line

JOINER = "\u2060"  # has no width
_WIDE = str.maketrans("<{}", "\uff1c\uff5b\uff5d")


def vtt_cue(start: float, end: float, text: str) -> str:
    return f"{clock(start)} --> {clock(end)}\n{html.escape(one_line(text), quote=False)}\n\n"


def srt_cue(number: int, start: float, end: float, text: str) -> str:
    """SRT has no escapes. Players hide what follows `<` or `{`, so those are widened; other markup is broken up."""
    inert = re.sub(r"[\\&]|--(?=>)", rf"\g<0>{JOINER}", one_line(text)).translate(_WIDE)
    return f"{number}\n{clock(start, ',')} --> {clock(end, ',')}\n{inert}\n\n"


def clock(seconds: float, point: str = ".") -> str:
    whole, thousandths = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{point}{thousandths:03}"
