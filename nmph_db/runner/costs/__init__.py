"""What a run will cost in tokens, memory, storage and time, found before it starts."""
