"""Tests of representational change."""
