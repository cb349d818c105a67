"""The pages of the viewer. An address holds all that is needed to show its page again."""
