"""One module a lab, `labNN.py`, with its `TITLE` and its `EXERCISES`. None holds a solution."""
