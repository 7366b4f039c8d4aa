"""The two ways in which grading can stop short."""


class GradingError(Exception):
    """The whole run cannot go on; the message says why."""


class NeedsReview(Exception):
    """A person must look at one submission; the message says why."""
