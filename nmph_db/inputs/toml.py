from nmph_db.inputs.files import read_toml

__all__ = ["read_toml"]
