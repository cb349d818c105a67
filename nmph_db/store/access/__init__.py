"""Reach a database: its address, connections, format and roles."""
