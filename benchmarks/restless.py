"""`streamforest run`, but each checkpoint follows the last at once."""

from streamforest.cli.main import main
from streamforest.runtime.replica.schedule import Schedule

if __name__ == "__main__":
    Schedule.is_due = lambda schedule, **reasons: True
    main()
