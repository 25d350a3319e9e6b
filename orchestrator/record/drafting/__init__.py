"""From the replays of a recording to the task that is written."""
