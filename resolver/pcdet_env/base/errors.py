"""The one kind of exception that reaches users as a message instead of a traceback."""


class UserError(Exception):
    """Names the cause and the next step."""
