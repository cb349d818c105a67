"""The database: schema, connections, writes, queries and the work queue."""
