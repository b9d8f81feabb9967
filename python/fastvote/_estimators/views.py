"""`estimators_` and `named_estimators_`: a list and a Bunch that note which members are taken out of them.

Looking at one, as a notebook or `hasattr` does, takes none.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from sklearn.utils import Bunch

# By address. Whoever has taken a member may change it at any time.
Taken = dict[int, object]


def _taking_all(method: Any) -> Any:
    def call(self: Listed | Named, *arguments: object, **options: object) -> Any:
        self._taken.update(
            (id(each), each) for each in (peek_list(self) if isinstance(self, list) else dict.values(self))
        )
        return method(self, *arguments, **options)

    return call


class Listed(list[Any]):
    def __init__(self, members: list[Any], taken: Taken) -> None:
        super().__init__(members)
        self._taken = taken

    def __getitem__(self, at: Any) -> Any:
        found = super().__getitem__(at)
        self._taken.update((id(each), each) for each in (found if isinstance(at, slice) else [found]))
        return found

    def __iter__(self) -> Iterator[Any]:
        return (self._taken.setdefault(id(each), each) for each in super().__iter__())

    def __repr__(self) -> str:
        # Without its own, pretty printers would go through the items.
        return super().__repr__()

    def __radd__(self, other: list[Any]) -> list[Any]:
        return other + self[:]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self[:],)

    copy, pop, sort, __reversed__ = map(_taking_all, (list.copy, list.pop, list.sort, list.__reversed__))
    __add__, __mul__, __rmul__ = map(_taking_all, (list.__add__, list.__mul__, list.__rmul__))


class Named(Bunch):
    def __init__(self, members: dict[str, Any], taken: Taken) -> None:
        super().__init__(**members)
        # A Bunch would make an item of it.
        object.__setattr__(self, "_taken", taken)

    def __getitem__(self, name: str) -> Any:
        found = super().__getitem__(name)
        return self._taken.setdefault(id(found), found)

    def __iter__(self) -> Iterator[str]:
        # With its own, Python copies a dict through `__getitem__`.
        return super().__iter__()

    def __repr__(self) -> str:
        return dict.__repr__(self)

    def get(self, name: str, default: object = None) -> Any:
        found = super().get(name, default)
        return self._taken.setdefault(id(found), found)

    def __reduce__(self) -> tuple[Any, ...]:
        return Bunch, (), None, None, iter(self.items())

    values, items, pop, popitem = map(_taking_all, (dict.values, dict.items, dict.pop, dict.popitem))
    copy, setdefault = map(_taking_all, (dict.copy, dict.setdefault))


class Views(NamedTuple):
    """The two, once the user has them. Edits to them are taken in later."""

    listed: list[Any]
    named: Bunch

    def peek(self) -> Views:
        """Plain copies, with no member taken."""
        named = dict.items(self.named) if isinstance(self.named, dict) else self.named.items()
        return Views(peek_list(self.listed), Bunch(**dict(named)))


def peek_list(listed: list[Any]) -> list[Any]:
    return list.copy(listed) if isinstance(listed, list) else list(listed)
