"""What the user wrote: settings, and the app and tasks of an experiment file."""
