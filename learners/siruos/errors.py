"""The error that users see."""


class SiruosError(ValueError):
    """A mistake that the user can mend. Its text says what is wrong, where, and what to do."""
