"""What a kernel returns to say whether it has dealt with a record, and what Python must do.

After DONE and MAINTENANCE the record has been dealt with. After any other status nothing has been
counted, and the record is sent again once Python has acted. A step that otherwise returns a count
returns its status negated.
"""

DONE = 0
MAINTENANCE = 1  # Eviction, selection or other periodic work is due.
NO_ROOM = 2  # The model's arrays must grow.
TOO_WIDE = 3  # The record has more items than the workspace holds.
UNUSUAL = 4  # The kernel cannot read this dict, so Python must convert its values first.
TOO_LARGE = 5  # The record needs a larger chunk.
NEW_CLASS = 6  # The label is of a class that does not exist yet.
