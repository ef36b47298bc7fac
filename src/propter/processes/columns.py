"""The names of the derived columns in the table of cases."""

DURATION, OTHER_TIME, HAND_OVERS = "duration (hours)", "other time (hours)", "hand-overs"
LOAD, ARRIVAL = "load at arrival", "arrival day"


def format_occurrence_column(activity: str) -> str:
    return f"{activity} happened"


def format_repeat_column(activity: str) -> str:
    return f"repeats of {activity}"


def format_wait_column(activity: str) -> str:
    return f"wait before {activity} (hours)"


def format_work_column(activity: str) -> str:
    return f"work on {activity} (hours)"


def format_rework_column(activity: str) -> str:
    return f"rework of {activity} (hours)"


def list_time_columns(activity: str) -> list[str]:
    return [format_wait_column(activity), format_work_column(activity), format_rework_column(activity)]
