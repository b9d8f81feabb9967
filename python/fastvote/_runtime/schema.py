"""The columns that a compiled model reads, for people."""

from typing import Any, NamedTuple

_SHOWN = 6


class SchemaColumn(NamedTuple):
    name: str
    # "float64", "float32", "integer", "number", "boolean", "text" or "unknown".
    kind: str
    # Those of a column of text that the model tells apart.
    categories: tuple[str, ...] = ()

    @classmethod
    def of(cls, spec: dict[str, Any]) -> SchemaColumn:
        kind = spec["kind"] if isinstance(spec["kind"], str) else "integer"
        return cls(spec["name"], "number" if kind == "float" else kind, tuple(spec["categories"]))


class ModelSchema(tuple[SchemaColumn, ...]):
    """One `name`, `kind` and `categories` for each column that the model reads. It prints a line for each."""

    def __repr__(self) -> str:
        width = max((len(repr(column.name)) for column in self), default=0)
        lines = []
        for name, kind, categories in self:
            more = f" and {len(categories) - _SHOWN:,} more" if len(categories) > _SHOWN else ""
            listed = f": {', '.join(map(repr, categories[:_SHOWN]))}{more}" if categories else ""
            lines.append(f"{name!r:{width}}  {kind}{listed}")
        return "\n".join(lines)
