from nmph_db.store.queue.status import work_summary

__all__ = ["work_summary"]
