"""Names for the same thing. Each line of `synonyms.txt` is one group."""

from importlib.resources import files

from rs_caption.query.words import Stems, stems_of

GROUPS = [
    tuple(line.split(", "))
    for line in files(__package__).joinpath("synonyms.txt").read_text("utf-8").splitlines()
]
_GROUP_OF = {stems_of(name): group for group in GROUPS for name in group}
LONGEST_NAME = max(map(len, _GROUP_OF))


def is_name(stems: Stems) -> bool:
    return stems in _GROUP_OF


def synonyms_of(stems: Stems) -> tuple[Stems, ...]:
    return tuple(other for other in map(stems_of, _GROUP_OF.get(stems, ())) if other != stems)
