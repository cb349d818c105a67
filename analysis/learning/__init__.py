"""The course of learning: phases and their boundaries."""
