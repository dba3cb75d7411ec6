"""The exceptions, and the aclnn status codes that they carry."""

MISSING = 161001
INVALID = 161002
RUNTIME = 361001

INSTALL_NATIVE = (
    "pip install the scatterd_native wheel that deploy/wheels.sh builds, "
    "or the repository's folder clients/python-native"
)


class Error(Exception):
    """A call failed.

    Attributes:
        code: The aclnn status. It is 361001 when the daemon gave no answer.
        status: The HTTP status, or None without an answer.
        field: The operand or attribute at fault, if there is one.
        call: The position in a batch of the call that was refused, or None.
        in_doubt: The call may have taken effect, so making it again may apply it twice.
    """

    def __init__(
        self,
        message: str,
        *,
        code: int = RUNTIME,
        status: int | None = None,
        field: str | None = None,
        call: int | None = None,
        in_doubt: bool = False,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.status = status
        self.field = field
        self.call = call
        self.in_doubt = in_doubt


class RestartError(Error):
    """The daemon has restarted, so it has only what its last snapshot had."""


class Transient(Exception):
    """A failure that is worth a retry. The caller never sees it, but only its `error`."""

    def __init__(self, error: Error, pause: float | None = None) -> None:
        super().__init__(error)
        self.error, self.pause = error, pause


def invalid(field: str | None, message: str) -> Error:
    """A refusal before anything is sent, with the code that the daemon would give."""
    return Error(message, code=INVALID, field=field)
