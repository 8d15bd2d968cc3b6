"""The errors that nbstream raises on purpose."""


class NBStreamError(ValueError):
    """Something that the caller can mend; the message says what."""


class InputError(NBStreamError):
    """A record, label, weight, option or data file was refused. The model is unchanged."""


class RecordError(InputError):
    """One row of a batch was refused, and so was the batch."""

    def __init__(self, row: int, reason: str) -> None:
        super().__init__(row, reason)
        self.row = row
        self.reason = reason

    def __str__(self) -> str:
        return f"row {self.row}: {self.reason}"


class KafkaError(NBStreamError):
    """The broker cannot be reached, or refused something."""


class ModelFileError(NBStreamError):
    """A file is not a whole nbstream model that this release can read."""
