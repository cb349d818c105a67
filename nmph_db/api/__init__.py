"""The Python interface: a `Database` of `Run`s."""
