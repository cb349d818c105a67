from nmph_db.store.writing.inserts import insert_rows

__all__ = ["insert_rows"]
