"""Compares a model's transcription with what is printed on the page. Nothing here does any I/O.

`comparison` gives the verdict. It matches `words` against a PDF's real text, and `samples` against the lines that the
detector saw. `parts` cuts a page for another attempt, and `doctags` puts the parts' answers together again.
"""
