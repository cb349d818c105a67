"""The findings in words, and the HTML report."""
