"""The commands. `--help` imports them all, so none imports a browser or a server up front."""
