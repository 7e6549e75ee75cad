"""English function words, for MTLE's keyword caption (section 3.3.1 of its paper)."""

from collections.abc import Sequence

_STOP_WORDS = frozenset(
    """
    a an the this that these those some any each every another other such no all both i me my we us our you your
    he him his she her it its they them their who whom whose which what myself himself herself itself themselves
    there here am is are was were be been being has have had having do does did will would can could may might
    should 's 're 'm 've 'd 'll n't not and or but nor so if as than then because while when where how why also
    just very too of in on at to for from by with about into onto over under up down out off through between
    during before after against around
    """.split()
)


def keywords(words: Sequence[str]) -> list[str]:
    """The caption less its stop words; the whole caption if nothing else would be left."""
    return [word for word in words if word not in _STOP_WORDS] or list(words)
