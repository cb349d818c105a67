"""Layer numbers and bands."""

from numbers import Integral

from nmph_db.errors import InputError

BANDS = ("early", "mid", "late")


def resolve_layer(layer: object, last: int) -> int:
    """The index from 0 to `last` that a Python-style index, `"mid"` or `"mid+1"` names."""
    if layer in ("mid", "mid+1"):
        return last // 2 + (layer == "mid+1")
    if isinstance(layer, bool) or not isinstance(layer, Integral):
        raise InputError(f"A layer is a whole number, 'mid' or 'mid+1', not {layer!r}.")
    index = int(layer)
    if not -last - 1 <= index <= last:
        raise InputError(
            f"Layer {index} is beyond this model, which has layers 0 to {last} "
            f"(or {-last - 1} to -1 from the end)."
        )
    return index % (last + 1)


def band_layers(band: str, last: int) -> tuple[int, ...]:
    """The layers of a band (section D.2 of the paper). Bands overlap in very shallow models."""
    layers = {"early": (1, 2), "mid": (last // 2, last // 2 + 1), "late": (last - 2, last - 1)}
    return tuple(layer for layer in layers[band] if 0 <= layer <= last)
