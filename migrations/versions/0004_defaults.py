"""Stored runs spell out what earlier releases did by default. No large table is rewritten."""

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    pass
