"""What the values are called, and what is true of each."""

from nmph_db.config.values import OF_LAYERS, VALUES

# These compare a repetition with the first.
CHANGES = ("delta", "x_drift", "y_drift", "x_toward_y", "y_toward_x")
_OF_MEASURES = {
    "x_drift": "drift of x",
    "y_drift": "drift of y",
    "x_toward_y": "approach of x to y",
    "y_toward_x": "approach of y to x",
    "x_norm": "length of x's state",
    "y_norm": "length of y's state",
    "correlation": "correlation of the two states",
    "prediction_overlap": "overlap of the predictions",
}


def called(value: str) -> str:
    """A value in words. That of a user's own measure keeps its name."""
    return (VALUES | _OF_MEASURES).get(value, value)


def has_layer(value: str) -> bool:
    """Similarity and every measure differ by layer."""
    return value in OF_LAYERS or value not in VALUES
