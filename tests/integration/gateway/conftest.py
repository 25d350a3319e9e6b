from tests.support.gateway import connect

__all__ = ["connect"]
