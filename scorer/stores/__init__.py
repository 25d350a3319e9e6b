"""Reading an app copy's store, wherever the app keeps it."""
