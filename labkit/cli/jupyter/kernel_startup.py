# `labkit lab` has each notebook run this first, so that advice on accidents comes even before the first cell.
# It leaves no name behind, and a notebook that works here works elsewhere.
__import__("labkit")
