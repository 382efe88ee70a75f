"""The one error that users are meant to see."""


class UserError(Exception):
    """A mistake that the user can mend. The message names the cause; commands print it and exit with 2."""
