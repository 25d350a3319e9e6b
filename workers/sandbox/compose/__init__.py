"""The app that is a Docker Compose project."""
