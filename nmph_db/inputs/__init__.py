"""Files that users bring: pair lists, word lists, configs and studies."""
