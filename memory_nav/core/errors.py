"""The one exception that reaches users as a message instead of a traceback."""


class UserError(Exception):
    """An error that the user can fix. The message names the cause."""
